// Package live opens the clients that check a config against its servers, or read as its connector would.
package live

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"millrace/connectors"
	"millrace/connectors/clickhouse"
	"millrace/connectors/column"
	"millrace/connectors/kafka"
	"millrace/connectors/mapping"
	"millrace/internal/dbname"
)

const (
	// serverTimeout limits how long Validate waits for Kafka, and for each table.
	serverTimeout = 10 * time.Second
	// maxConcurrentChecks is how many tables Validate checks at once.
	maxConcurrentChecks = 8
)

// Validate parses a config and checks it against the live topics and tables. It changes nothing.
func Validate(
	ctx context.Context, env connectors.Environment, config map[string]string,
) (*connectors.Config, connectors.Problems) {
	return env.ParseAndCheck(config, func(c *connectors.Config, known connectors.Problems) connectors.Problems {
		return checkServers(ctx, c, known)
	})
}

// ReadOnly returns a mapper and a client that decode as the connector does, but create and alter nothing.
// The client also accepts a table that cannot deduplicate.
func ReadOnly(c *connectors.Config) (*mapping.Mapper, *clickhouse.Client, error) {
	mapperOptions := c.Mapping
	// With table.evolve the connector would add a column for an unknown field, and not reject the record.
	mapperOptions.RejectUnknown = c.Mapping.RejectUnknown && !c.Mapping.Evolve
	mapperOptions.Create = false
	mapperOptions.Evolve = false
	mapper, err := mapping.New(mapperOptions)
	if err != nil {
		return nil, nil, err
	}
	clientOptions := c.ClickHouse
	clientOptions.Prepare = false
	clientOptions.AtLeastOnce = true
	return mapper, clickhouse.Open(clientOptions), nil
}

// checkServers returns the problems that parsing does not find. It skips a server whose keys have a known problem.
func checkServers(ctx context.Context, c *connectors.Config, known connectors.Problems) (problems connectors.Problems) {
	if c.Mapper != nil {
		for _, err := range c.Mapper.CheckReshape() {
			problems.AddKeyed("format", err)
		}
	}
	canCheckTopics := !known.HasUnder("kafka.") && !known.HasUnder("topics")
	canCheckTables := !known.HasUnder("clickhouse.") && c.Mapper != nil

	client := clickhouse.Open(c.ClickHouse)
	defer client.Close()
	// The ping runs beside the check of the topics, so that two unreachable servers cost only one timeout.
	var ping errgroup.Group
	if canCheckTables {
		ping.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, serverTimeout)
			defer cancel()
			return client.Ping(ctx)
		})
	}
	topics := c.Topics
	if canCheckTopics {
		topics = checkTopics(ctx, c, &problems)
	}
	if err := ping.Wait(); err != nil {
		problems.Add("clickhouse.url", err)
	} else if canCheckTables {
		checkTables(ctx, c, client, topics, &problems)
	}
	return problems
}

// checkTopics checks that the connector's topics exist. It returns those whose tables should be checked.
func checkTopics(ctx context.Context, c *connectors.Config, problems *connectors.Problems) []string {
	ctx, cancel := context.WithTimeout(ctx, serverTimeout)
	defer cancel()
	client := kafka.Open(c.Kafka)
	defer client.Close()
	topics, err := c.FindTopics(ctx, client)
	if err != nil {
		problems.Add("kafka.brokers", err)
		return c.Topics
	}
	var names []string
	partitions := 0
	for _, topic := range topics {
		names = append(names, topic.Name)
		partitions += int(topic.Partitions)
	}
	for _, name := range c.Topics {
		if !slices.Contains(names, name) {
			problems.Add("topics", fmt.Errorf("topic %s does not exist; create it, or correct the name", name))
			names = append(names, name)
		}
	}
	problems.Add("topics", connectors.CheckPartitions(partitions))
	return names
}

// checkTables checks the table of each topic whose messages do not choose their own.
func checkTables(
	ctx context.Context, c *connectors.Config, client *clickhouse.Client, topics []string, problems *connectors.Problems,
) {
	tables := map[string]dbname.Table{}
	for _, topic := range topics {
		if table, ok := c.Mapper.Target(topic); ok {
			tables[table.String()] = table
		}
	}
	if len(tables) > connectors.MaxTables {
		problems.Add("clickhouse.table", fmt.Errorf("%d tables are more than one connector's limit of %d; "+
			"use several connectors", len(tables), connectors.MaxTables))
		return
	}
	names := slices.Sorted(maps.Keys(tables))
	errs := make([][]error, len(names))
	var checks errgroup.Group
	checks.SetLimit(maxConcurrentChecks)
	for i, name := range names {
		checks.Go(func() error {
			errs[i] = checkTable(ctx, c, client, tables[name])
			return nil
		})
	}
	_ = checks.Wait()
	for i, name := range names {
		// ClickHouse may allow the user fewer queries at once than were sent. Such a table is checked again, alone.
		if slices.ContainsFunc(errs[i], clickhouse.IsTooManyQueries) {
			errs[i] = checkTable(ctx, c, client, tables[name])
		}
		for _, err := range errs[i] {
			addTableProblem(c, tables[name], err, problems)
		}
	}
}

func checkTable(
	ctx context.Context, c *connectors.Config, client *clickhouse.Client, name dbname.Table,
) []error {
	ctx, cancel := context.WithTimeout(ctx, serverTimeout)
	defer cancel()
	table, errs := client.Preflight(ctx, name)
	if table != nil {
		errs = append(errs, c.Mapper.Check(table)...)
	}
	return errs
}

// addTableProblem adds an error of a table's check, unless it is about a missing table that the connector will create.
func addTableProblem(c *connectors.Config, table dbname.Table, err error, problems *connectors.Problems) {
	toBeCreated := c.Mapping.Create && errors.Is(err, column.ErrNoTable)
	switch {
	case !toBeCreated:
		problems.AddKeyed("clickhouse.table", err)
	case !c.Mapper.Creates():
		problems.Add("table.create", fmt.Errorf("%s messages have no schema to make %s from; "+
			"create it, starting from the statement that `millrace preview -f FILE` suggests", c.Mapping.Format, table))
	}
}
