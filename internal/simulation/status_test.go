package simulation

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"millrace/connectors"
	"millrace/connectors/clickhouse"
	"millrace/connectors/column"
	"millrace/connectors/kafka"
	"millrace/coordinator"
	"millrace/internal/dbname"
	"millrace/internal/topic"
	"millrace/worker/metrics"
	"millrace/worker/task"
)

// maxUnexplained is how long lag may stand still before the status must have a cause.
const maxUnexplained = 15 * time.Second

// standstill is the time since which a task has held a partition at one offset, with records waiting.
type standstill struct {
	runner *runner
	offset int64
	since  time.Time
	// unexplained is set if the last check found no cause. That alone is no violation, since a task knows of a commit a
	// moment before etcd does.
	unexplained bool
}

// watchStatus checks every second that each partition whose lag stands still has a cause in its task's report. It goes
// by what Kafka and etcd have, and not by what the task believes.
func (w *world) watchStatus(before map[topic.Partition]standstill) {
	current := map[topic.Partition]standstill{}
	for _, r := range w.liveRunners() {
		report := r.task.Report()
		for _, p := range report.Partitions {
			id := p.Partition
			if id == deadLetterPartition || w.offset(id) >= int64(len(w.logs[id])) {
				continue
			}
			s := before[id]
			if s.runner != r || s.offset != w.offset(id) {
				s = standstill{runner: r, offset: w.offset(id), since: time.Now()}
			}
			wasUnexplained := s.unexplained
			s.unexplained = report.Problem.Text == ""
			current[id] = s
			if time.Since(s.since) >= maxUnexplained && s.unexplained && wasUnexplained {
				w.violate("status", "%s has stood still for %s, and %s gives no cause", id, time.Since(s.since), r.name)
			}
		}
	}
	w.after(time.Second+time.Nanosecond, func() { w.watchStatus(current) })
}

// liveRunners returns the tasks that own their journals, on workers that would answer a request.
func (w *world) liveRunners() (runners []*runner) {
	for _, k := range w.workers {
		for _, r := range k.runners {
			if !k.dead && !k.frozen() && r.owns() {
				runners = append(runners, r)
			}
		}
	}
	return runners
}

var errDiskFull = errors.New("the disk is full")

func hang(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

// hangingInserts hangs, except that it fails at once for one table.
type hangingInserts struct {
	task.Sink
	failing string
}

func (s hangingInserts) Insert(ctx context.Context, insert clickhouse.Insert) (clickhouse.Outcome, error) {
	if insert.State.Table.Name.Name == s.failing {
		return clickhouse.Failed, errDiskFull
	}
	return clickhouse.Unanswered, hang(ctx)
}

type failingInserts struct{ task.Sink }

func (failingInserts) Insert(context.Context, clickhouse.Insert) (clickhouse.Outcome, error) {
	return clickhouse.Failed, errDiskFull
}

type hangingCatalog struct{ task.Sink }

func (hangingCatalog) Table(ctx context.Context, _ dbname.Table) (*column.Table, error) {
	return nil, hang(ctx)
}

// everChanging finds another table at each inspection, which makes the task retry without reporting an error.
type everChanging struct{ task.Sink }

func (s everChanging) Inspect(ctx context.Context, name dbname.Table, since time.Time) (clickhouse.TableState, error) {
	state, err := s.Sink.Inspect(ctx, name, since)
	state.Table = nil
	return state, err
}

type hangingJournal struct{ task.Store }

func (s hangingJournal) Save(ctx context.Context, journal coordinator.Journal) error {
	if len(journal.Batches) > 0 {
		return hang(ctx)
	}
	return s.Store.Save(ctx, journal)
}

type hangingGroup struct{ task.Source }

func (hangingGroup) Group(context.Context, []topic.Partition) (kafka.Group, error) {
	time.Sleep(time.Minute)
	return kafka.Group{}, errBroker
}

func wrapSink(wrap func(task.Sink) task.Sink) func(*task.Options) {
	return func(o *task.Options) {
		open := o.OpenSink
		o.OpenSink = func(c *connectors.Config) task.Sink { return wrap(open(c)) }
	}
}

func TestEveryStandstillHasItsCause(t *testing.T) {
	for name, c := range map[string]struct {
		sabotage func(*task.Options)
		config   map[string]string
		after    time.Duration
		cause    metrics.Cause
		words    []string
	}{
		"an insert hangs": {
			sabotage: wrapSink(func(s task.Sink) task.Sink { return hangingInserts{Sink: s} }),
			after:    12 * time.Second, cause: metrics.CauseClickHouse, words: []string{"an insert into", "under way for 11 s"},
		},
		"one insert fails while another hangs": {
			sabotage: wrapSink(func(s task.Sink) task.Sink { return hangingInserts{Sink: s, failing: "b"} }),
			after:    time.Second, cause: metrics.CauseError, words: []string{"the disk is full"},
		},
		"the one that hangs is named too": {
			sabotage: wrapSink(func(s task.Sink) task.Sink { return hangingInserts{Sink: s, failing: "b"} }),
			after:    12 * time.Second, cause: metrics.CauseError, words: []string{"the disk is full", ".a has been under way"},
		},
		"the catalog hangs": {
			sabotage: wrapSink(func(s task.Sink) task.Sink { return hangingCatalog{s} }),
			after:    12 * time.Second, cause: metrics.CauseClickHouse, words: []string{"the definition of"},
		},
		"retries never end": {
			sabotage: wrapSink(func(s task.Sink) task.Sink { return everChanging{s} }),
			after:    12 * time.Second, cause: metrics.CauseError, words: []string{"has been retried", "a table has changed"},
		},
		"etcd hangs": {
			sabotage: func(o *task.Options) { o.Store = hangingJournal{o.Store} },
			after:    12 * time.Second, cause: metrics.CauseEtcd, words: []string{"journal"},
		},
		"the consumer group hangs": {
			sabotage: func(o *task.Options) { o.Source = hangingGroup{o.Source} },
			after:    12 * time.Second, cause: metrics.CauseKafka, words: []string{"consumer group"},
		},
		"a resend waits for memory": {
			sabotage: func(o *task.Options) {
				wrapSink(func(s task.Sink) task.Sink { return failingInserts{s} })(o)
				o.Budget.Open().Add(o.Budget.Limit())
			},
			after: 12 * time.Second, cause: metrics.CauseError, words: []string{"the disk is full", "raise --memory"},
		},
		"batch.max.ms is long": {
			config: map[string]string{"batch.max.ms": "30000"},
			after:  12 * time.Second, cause: metrics.CauseBatchWait, words: []string{"batch.max.ms=30000"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var problem metrics.Problem
			var events []metrics.Event
			simulate(t, 1, func(w *world) {
				w.route = byField
				w.lowMemory = false
				w.moved = true
				w.sabotage = c.sabotage
				w.setConfig(map[string]string{"clickhouse.table": byField, "batch.max.rows": "1000", "batch.max.ms": "70"})
				w.setConfig(c.config)
				w.repair()
				w.startWorker()
				w.send(a0, valid, "a", "b")
				w.runFor(c.after)
				problem = w.liveRunners()[0].task.Report().Problem
				events = w.workers[0].metrics.Events()
				w.workers[0].halt()
				w.runFor(time.Minute)
			})
			lacks := func(word string) bool { return !strings.Contains(problem.Text, word) }
			if problem.Cause() != c.cause || problem.Failed || slices.ContainsFunc(c.words, lacks) {
				t.Errorf("got %+v, want the cause %s and the words %q", problem, c.cause, c.words)
			}
			// The leader logs waits, but an error is the task's to log.
			isLogged := func(e metrics.Event) bool { return strings.Contains(e.Message, c.words[0]) }
			if problem.Wait == "" && !slices.ContainsFunc(events, isLogged) {
				t.Errorf("the log has only %+v", events)
			}
		})
	}
}
