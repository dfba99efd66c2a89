package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/fault"
	"millrace/internal/dbname"
)

// ErrKafkaEngineRunning is wrapped by the error that names a Kafka engine table which loads what a connector would.
var ErrKafkaEngineRunning = errors.New("the old pipeline still runs")

// A Kafka engine table consumes only while it has a view. The server lists just the tables that the
// user may see, and reads the definitions of only those that have this engine.
const kafkaTablesSQL = "SELECT [database, name, create_table_query] FROM system.tables WHERE engine = 'Kafka' AND notEmpty(dependencies_table)"

// CheckKafkaEngines looks for a Kafka engine table that reads one of the topics, in whichever group, and whose
// rows reach a table that those of the topic's target do. It costs one query for each address, unless some
// Kafka engine table reads such a topic. It fails to look only if no address answers.
func (c *Client) CheckKafkaEngines(ctx context.Context, targets map[string]dbname.Table) error {
	var unanswered error
	answered := len(targets) == 0
	for i := 0; i < len(c.endpoints) && len(targets) > 0; i++ {
		switch err := c.endpoints[i].checkRivals(ctx, targets); {
		case errors.Is(err, ErrKafkaEngineRunning):
			return err
		case err == nil || hasCode(err, codeAccessDenied):
			answered = true
		default:
			unanswered = err
		}
	}
	if answered {
		return nil
	}
	return unanswered
}

func (e *endpoint) checkRivals(ctx context.Context, targets map[string]dbname.Table) error {
	queues, err := e.query(ctx, kafkaTablesSQL)
	if err != nil {
		return err
	}
	reach := downstream{endpoint: e, next: map[dbname.Table][]dbname.Table{}}
	for _, row := range queues {
		if len(row) != 3 {
			return errBadReply
		}
		queue := dbname.Table{Database: row[0], Name: row[1]}
		subscribed, err := e.topicsOf(ctx, queue, parseDefinition(row[2]))
		if err != nil {
			return err
		}
		for _, topic := range slices.Sorted(maps.Keys(targets)) {
			if !slices.ContainsFunc(subscribed, func(s string) bool { return subscribes(s, topic) }) {
				continue
			}
			if table, shared, err := reach.meet(ctx, queue, targets[topic]); err != nil {
				return err
			} else if shared {
				return fault.Setupf("%w: the Kafka engine table %s loads topic %s into %s too, so rows would come twice. Run DETACH TABLE %s "+
					"PERMANENTLY SYNC; loading then goes on by itself. To start where that table ended, first set kafka.group to its group",
					ErrKafkaEngineRunning, queue, topic, table, sqltext.TableSQL(queue))
			}
		}
	}
	return nil
}

// subscribes reads an entry of kafka_topic_list as librdkafka does.
func subscribes(entry, topic string) bool {
	if entry = strings.TrimSpace(entry); !strings.HasPrefix(entry, "^") {
		return entry == topic
	}
	matches, _ := regexp.MatchString(entry, topic)
	return matches
}

func (e *endpoint) topicsOf(ctx context.Context, queue dbname.Table, d *definition) ([]string, error) {
	const setting = "kafka_topic_list"
	list := d.settings[setting]
	for i, arg := range d.engineArgs {
		if list == "" && i == 1 && len(arg) == 1 || arg.At(0).Is(setting) {
			list = arg.At(len(arg) - 1).Text
		}
	}
	if list != "" && !strings.Contains(list, "{") {
		return strings.Split(list, ","), nil
	}
	// A named collection or a macro hides the topics, so ask which it reads now.
	rows, err := e.query(ctx, fmt.Sprintf("SELECT `assignments.topic` FROM system.kafka_consumers WHERE database = %s AND table = %s",
		sqltext.Literal(queue.Database), sqltext.Literal(queue.Name)))
	if hasCode(err, codeAccessDenied, codeUnknownTable) {
		err = nil
	}
	return slices.Concat(rows...), err
}

// downstream follows rows through views and Distributed tables, by name, on one server.
type downstream struct {
	endpoint *endpoint
	next     map[dbname.Table][]dbname.Table
}

// meet returns the first table that the rows of both a and b reach.
func (d downstream) meet(ctx context.Context, a, b dbname.Table) (dbname.Table, bool, error) {
	fromA, errA := d.from(ctx, a)
	fromB, errB := d.from(ctx, b)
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

func (d downstream) from(ctx context.Context, start dbname.Table) ([]dbname.Table, error) {
	reached := []dbname.Table{start}
	for i := 0; i < len(reached); i++ {
		next, err := d.after(ctx, reached[i])
		if err != nil {
			return nil, err
		}
		for _, name := range next {
			if !slices.Contains(reached, name) {
				reached = append(reached, name)
			}
		}
	}
	return reached, nil
}

func (d downstream) after(ctx context.Context, name dbname.Table) ([]dbname.Table, error) {
	if next, known := d.next[name]; known {
		return next, nil
	}
	s, err := d.endpoint.readSnapshot(ctx, questions{{topic: &aboutTable, name: name}: true})
	if err != nil {
		return nil, err
	}
	var next []dbname.Table
	if n := follow(s, name, nil, true).root; n.definition != nil {
		next = n.dependents
		if n.isView() {
			next = append(next, n.target())
		} else if n.isDistributed() {
			_, remote := n.remote()
			next = append(next, remote)
		}
	}
	d.next[name] = next
	return next, nil
}
