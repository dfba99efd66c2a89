package task_test

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/hashicorp/go-hclog"

	"millrace/connectors"
	"millrace/connectors/clickhouse"
	"millrace/connectors/format"
	"millrace/connectors/format/json"
	"millrace/connectors/kafka"
	"millrace/connectors/record"
	"millrace/coordinator"
	"millrace/coordinator/assign"
	"millrace/internal/dbname"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/kafkatest"
	"millrace/internal/topic"
	"millrace/worker/budget"
	"millrace/worker/metrics"
	"millrace/worker/task"
)

// panicking decodes JSON, but panics at a message with a secret, after it has emitted that message's rows.
type panicking struct{ json.Decoder }

func (*panicking) NewDecoder() format.Decoder { return new(panicking) }

func (p *panicking) Decode(ctx context.Context, rec *record.Record, out *format.Builder) error {
	err := p.Decoder.Decode(ctx, rec, out)
	if bytes.Contains(rec.Value, []byte("secret")) {
		panic(string(rec.Value))
	}
	return err
}

// nopStore stores nothing, which is enough for a task that nobody takes over.
type nopStore struct{ task.Store }

func (nopStore) Save(context.Context, coordinator.Journal) error { return nil }
func (nopStore) Fence(context.Context) error                     { return nil }

func (nopStore) AddGroupCommits(context.Context, string, assign.Set) error { return nil }

func (nopStore) Runs(context.Context) (map[int]coordinator.Runs, error) { return nil, nil }

type lockedBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func TestAPanicStopsOnlyItsPartitionUntilItIsSkipped(t *testing.T) {
	db, broker := chtest.NewDB(t), kafkatest.Shared(t)
	db.Exec("CREATE TABLE t (id UInt64) ENGINE MergeTree ORDER BY id " + chtest.Window)
	topicName := broker.Topic(t, 2)
	broker.Send(t, topicName, 0, `{"id": 1}`, `{"id": 2}`, `{"id": 3, "secret": 1}`, `{"id": 4}`)
	broker.Send(t, topicName, 1, `{"id": 5}`)
	config, problems := connectors.Environment{}.Parse(map[string]string{
		"name": topicName, "topics": topicName, "kafka.brokers": broker.Brokers(),
		"errors.tolerance": "all", "batch.max.ms": "20",
		"clickhouse.url": db.URL, "clickhouse.database": db.Name, "clickhouse.table": "t",
	})
	if len(problems) > 0 {
		t.Fatal(problems)
	}
	config.Mapper.UseFormat(new(panicking))
	var log lockedBuffer
	logger := hclog.New(&hclog.LoggerOptions{Output: &log})
	defer hclog.SetDefault(hclog.SetDefault(logger))

	client := kafka.Open(config.Kafka)
	defer client.Close()
	first, second := topic.Partition{Topic: topicName}, topic.Partition{Topic: topicName, Number: 1}
	both := assign.NewSet(first, second)
	memory := budget.New(64 << 20)
	counters := metrics.New(logger)
	start := coordinator.Checkpoint{Position: topic.Position{Epoch: topic.NoEpoch}}
	running := task.New(task.Options{
		Config:        config,
		Cluster:       "cluster",
		Store:         nopStore{},
		Source:        task.KafkaSource(client),
		Budget:        memory,
		Metrics:       counters,
		Journal:       coordinator.Journal{Checkpoints: coordinator.Checkpoints{first: start, second: start}},
		OtherFeeders:  func(string, dbname.Table) []coordinator.Feeder { return nil },
		CheckUnloaded: func(context.Context, coordinator.Checkpoints) error { return nil },
		OpenSink:      func(c *connectors.Config) task.Sink { return clickhouse.Open(c.ClickHouse) },
	}, task.Assignment{Partitions: both, Ledger: coordinator.Ledger{Active: both}})
	ctx, stop := context.WithCancel(t.Context())
	var ended sync.WaitGroup
	ended.Go(func() { _ = running.Run(ctx) })
	defer ended.Wait()
	defer stop()

	await := func(want string) {
		t.Helper()
		testbed.EventuallyNil(t, "the rows "+want, func() error {
			if got := db.Text("SELECT arraySort(groupArray(id)) FROM t"); got != want {
				return fmt.Errorf("got %s, and %+v", got, running.Report())
			}
			return nil
		})
	}
	await("[1,2,5]")
	broker.Send(t, topicName, 1, `{"id": 6}`)
	await("[1,2,5,6]")
	problem := running.Report().Problem
	namesRecord := strings.Contains(problem.Public, "partition 0 offset 2")
	if !problem.Failed || !namesRecord || !strings.Contains(problem.Public, "panic") {
		t.Errorf("the problem is %+v", problem)
	}
	if n := counters.Counts().DeadLetters; n != 0 {
		t.Errorf("%d dead letters without a skip", n)
	}

	testbed.Must(t, running.Skip(ctx, first))
	await("[1,2,4,5,6]")
	if dead := broker.Read(t, config.DeadLetterTopic, 1)[0]; !bytes.Contains(dead.Value, []byte(`"id": 3`)) {
		t.Errorf("the dead letter is %s", dead.Value)
	}
	text := log.String()
	if strings.Count(text, "(*panicking).Decode") != 1 || strings.Contains(text+problem.Text, "secret") {
		t.Errorf("the log must have the stack once, and not the message:\n%s", text)
	}
	testbed.Eventually(t, "all memory is given back", func() bool { return memory.Used() == 0 })
}
