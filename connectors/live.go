package connectors

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"millrace/connectors/clickhouse"
	"millrace/connectors/column"
	"millrace/connectors/kafka"
	"millrace/internal/dbname"
)

const (
	// serverPatience bounds how long Validate waits for Kafka, and for each table.
	serverPatience = 10 * time.Second
	tablesAtOnce   = 8
)

// Validate parses a config and checks it against the live topics and tables. It changes nothing.
func (env Environment) Validate(ctx context.Context, config map[string]string) (*Config, Problems) {
	c, problems := env.parse(config)
	var live Problems
	if c.Mapper != nil {
		for _, err := range c.Mapper.CheckReshape() {
			live.addNamed("format", err)
		}
	}
	client := clickhouse.Open(c.ClickHouse)
	defer client.Close()
	asksTables := !problems.has("clickhouse.") && c.Mapper != nil
	var ping errgroup.Group
	if asksTables {
		ping.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, serverPatience)
			defer cancel()
			return client.Ping(ctx)
		})
	}
	topics := c.Topics
	if !problems.has("kafka.") && !problems.has("topics") {
		topics = c.checkTopics(ctx, &live)
	}
	if err := ping.Wait(); err != nil {
		live.add("clickhouse.url", err)
	} else if asksTables {
		c.checkTables(ctx, client, topics, &live)
	}
	return c, c.report(append(problems, live...))
}

// FindTopics returns the existing topics that the connector loads.
func (c *Config) FindTopics(ctx context.Context, client *kafka.Client) ([]kafka.Topic, error) {
	topics, err := client.Topics(ctx, c.Topics)
	return slices.DeleteFunc(topics, func(t kafka.Topic) bool { return !c.Subscribes(t.Name) }), err
}

// checkTopics returns the topics whose tables need a check.
func (c *Config) checkTopics(ctx context.Context, problems *Problems) []string {
	ctx, cancel := context.WithTimeout(ctx, serverPatience)
	defer cancel()
	client := kafka.Open(c.Kafka)
	defer client.Close()
	topics, err := c.FindTopics(ctx, client)
	if err != nil {
		problems.add("kafka.brokers", err)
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
			problems.add("topics", fmt.Errorf("topic %s does not exist; create it, or correct the name", name))
			names = append(names, name)
		}
	}
	problems.add("topics", CheckPartitions(partitions))
	return names
}

// CheckPartitions refuses more partitions than one connector may have.
func CheckPartitions(n int) error {
	if n > MaxPartitions {
		return fmt.Errorf("%d partitions are more than one connector's limit of %d; share the topics among several connectors", n, MaxPartitions)
	}
	return nil
}

func (c *Config) checkTables(ctx context.Context, client *clickhouse.Client, topics []string, problems *Problems) {
	tables := map[string]dbname.Table{}
	for _, topic := range topics {
		if name, ok := c.Mapper.Target(topic); ok {
			tables[name.String()] = name
		}
	}
	if len(tables) > MaxTables {
		problems.add("clickhouse.table", fmt.Errorf("%d tables are more than one connector's limit of %d; use several connectors", len(tables), MaxTables))
		return
	}
	names, found := slices.Sorted(maps.Keys(tables)), make([][]error, len(tables))
	var checks errgroup.Group
	checks.SetLimit(tablesAtOnce)
	for i, name := range names {
		checks.Go(func() error {
			found[i] = c.checkTable(ctx, client, tables[name])
			return nil
		})
	}
	_ = checks.Wait()
	for i, name := range names {
		// The user may be allowed fewer queries at once.
		if slices.ContainsFunc(found[i], clickhouse.IsTooManyQueries) {
			found[i] = c.checkTable(ctx, client, tables[name])
		}
		c.addTableProblems(tables[name], found[i], problems)
	}
}

func (c *Config) checkTable(ctx context.Context, client *clickhouse.Client, name dbname.Table) []error {
	ctx, cancel := context.WithTimeout(ctx, serverPatience)
	defer cancel()
	table, errs := client.Preflight(ctx, name)
	if table != nil {
		errs = append(errs, c.Mapper.Check(table)...)
	}
	return errs
}

func (c *Config) addTableProblems(name dbname.Table, errs []error, problems *Problems) {
	for _, err := range errs {
		if c.Mapping.Create && !c.Mapper.Creates() && errors.Is(err, column.ErrNoTable) {
			problems.add("table.create", fmt.Errorf("%s messages have no schema to make %s from; "+
				"create it, starting from the statement that `millrace preview -f FILE` suggests", c.Mapping.Format, name))
		} else if !c.Mapping.Create || !errors.Is(err, column.ErrNoTable) {
			problems.addNamed("clickhouse.table", err)
		}
	}
}
