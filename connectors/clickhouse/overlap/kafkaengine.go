package overlap

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"millrace/connectors/clickhouse/catalog"
	"millrace/connectors/clickhouse/schema"
	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/clickhouse/transport"
	"millrace/connectors/fault"
	"millrace/internal/dbname"
)

// ErrKafkaEngineRunning is wrapped by the error that names a Kafka engine table which loads what a connector would.
var ErrKafkaEngineRunning = errors.New("the old pipeline still runs")

// kafkaTablesSQL selects the Kafka engine tables that have a view, because only those consume. The server lists just
// the tables that the user may see, and reads the definitions of only those that have this engine.
const kafkaTablesSQL = "SELECT [database, name, create_table_query] FROM system.tables " +
	"WHERE engine = 'Kafka' AND notEmpty(dependencies_table)"

// CheckKafkaEngines looks for a Kafka engine table that reads one of the topics, in any consumer group, and whose rows
// reach a table that the rows of the topic's target reach too. targets holds each topic's target.
//
// It costs one query for each address, unless a Kafka engine table reads one of the topics. It returns the error of
// a query only if no address answers.
func CheckKafkaEngines(ctx context.Context, endpoints []*transport.Endpoint, targets map[string]dbname.Table) error {
	if len(targets) == 0 {
		return nil
	}
	var queryErr error
	answered := false
	for _, e := range endpoints {
		switch err := checkKafkaEnginesAt(ctx, e, targets); {
		case errors.Is(err, ErrKafkaEngineRunning):
			return err
		case err == nil || transport.HasCode(err, transport.CodeAccessDenied):
			answered = true
		default:
			queryErr = err
		}
	}
	if answered {
		return nil
	}
	return queryErr
}

func checkKafkaEnginesAt(ctx context.Context, e *transport.Endpoint, targets map[string]dbname.Table) error {
	rows, err := e.Query(ctx, kafkaTablesSQL)
	if err := cmp.Or(err, transport.CheckWidth(rows, 3)); err != nil {
		return err
	}
	flow := rowFlow{endpoint: e, next: map[dbname.Table][]dbname.Table{}}
	for _, row := range rows {
		kafkaTable := dbname.Table{Database: row[0], Name: row[1]}
		subscriptions, err := readSubscriptions(ctx, e, kafkaTable, schema.Parse(row[2]))
		if err != nil {
			return err
		}
		for _, name := range slices.Sorted(maps.Keys(targets)) {
			if !slices.ContainsFunc(subscriptions, func(s string) bool { return subscribesTo(s, name) }) {
				continue
			}
			common, found, err := flow.firstCommon(ctx, kafkaTable, targets[name])
			if err != nil {
				return err
			}
			if found {
				return fault.Setupf("%w: the Kafka engine table %s loads topic %s into %s too, so rows would come twice. "+
					"Run DETACH TABLE %s PERMANENTLY SYNC; loading then goes on by itself. "+
					"To start where that table ended, first set kafka.group to its group",
					ErrKafkaEngineRunning, kafkaTable, name, common, sqltext.TableName(kafkaTable))
			}
		}
	}
	return nil
}

// subscribesTo reads an entry of kafka_topic_list as librdkafka does: one that starts with "^" is a pattern.
func subscribesTo(entry, topicName string) bool {
	entry = strings.TrimSpace(entry)
	if !strings.HasPrefix(entry, "^") {
		return entry == topicName
	}
	matches, _ := regexp.MatchString(entry, topicName)
	return matches
}

// readSubscriptions returns the entries of a Kafka engine table's topic list.
func readSubscriptions(
	ctx context.Context, e *transport.Endpoint, name dbname.Table, d *schema.Definition,
) ([]string, error) {
	const setting = "kafka_topic_list"
	list := d.Settings[setting]
	for i, arg := range d.EngineArgs {
		isPositional := list == "" && i == 1 && len(arg) == 1
		if isPositional || arg.At(0).Is(setting) {
			list = arg.At(len(arg) - 1).Text
		}
	}
	if list != "" && !strings.Contains(list, "{") {
		return strings.Split(list, ","), nil
	}
	// A named collection or a macro hides the topics, so use those that the table is reading at the moment.
	rows, err := e.Query(ctx, "SELECT `assignments.topic` FROM system.kafka_consumers WHERE "+catalog.WhereTable(name))
	if transport.HasCode(err, transport.CodeAccessDenied, transport.CodeUnknownTable) {
		return nil, nil
	}
	return slices.Concat(rows...), err
}

// rowFlow follows rows through views and Distributed tables, by name, on one server.
type rowFlow struct {
	endpoint *transport.Endpoint
	// next caches the results of children.
	next map[dbname.Table][]dbname.Table
}

// firstCommon returns the first table that the rows of both a and b reach.
func (f rowFlow) firstCommon(ctx context.Context, a, b dbname.Table) (dbname.Table, bool, error) {
	fromA, errA := f.reachable(ctx, a)
	fromB, errB := f.reachable(ctx, b)
	if err := errors.Join(errA, errB); err != nil {
		return dbname.Table{}, false, err
	}
	for _, name := range fromB {
		if slices.Contains(fromA, name) {
			return name, true, nil
		}
	}
	return dbname.Table{}, false, nil
}

// reachable returns start and every table that its rows reach, nearest first.
func (f rowFlow) reachable(ctx context.Context, start dbname.Table) ([]dbname.Table, error) {
	reached := []dbname.Table{start}
	for i := 0; i < len(reached); i++ {
		children, err := f.children(ctx, reached[i])
		if err != nil {
			return nil, err
		}
		for _, name := range children {
			if !slices.Contains(reached, name) {
				reached = append(reached, name)
			}
		}
	}
	return reached, nil
}

// children returns the tables and views to which a table passes its rows directly.
func (f rowFlow) children(ctx context.Context, name dbname.Table) ([]dbname.Table, error) {
	if children, known := f.next[name]; known {
		return children, nil
	}
	n, err := catalog.ReadTable(ctx, f.endpoint, name, nil)
	if err != nil {
		return nil, err
	}
	children := n.Dependents
	if n.IsView() {
		children = append(children, n.ViewTarget())
	} else if n.IsDistributed() {
		_, remote := n.Remote()
		children = append(children, remote)
	}
	f.next[name] = children
	return children, nil
}
