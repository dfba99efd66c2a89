package ingest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/klauspost/compress/gzip"

	"millrace/connectors"
	"millrace/coordinator"
	"millrace/internal/testbed"
	"millrace/internal/testbed/etcdtest"
	"millrace/internal/testbed/kafkatest"
	"millrace/internal/topic"
	"millrace/worker/api"
	"millrace/worker/budget"
)

const (
	budgetBytes = 16 << 20
	bodyLimit   = budgetBytes / 2
)

// fixture is a Worker with one connector, "c", whose topic has one partition. Nothing loads the topic.
type fixture struct {
	t       *testing.T
	kafka   *kafkatest.Cluster
	topic   string
	config  *connectors.Config
	target  coordinator.Target
	cluster *coordinator.Cluster
	budget  *budget.Budget
	handler *Handler
	// deadLetters is the sum of what CountDeadLetters was given.
	deadLetters int
}

func newFixture(t *testing.T, keys map[string]string, topicConfigs ...string) *fixture {
	t.Helper()
	f := &fixture{t: t, kafka: kafkatest.Shared(t), target: coordinator.Running, budget: budget.New(budgetBytes)}
	f.topic = f.kafka.Topic(t, 1, topicConfigs...)
	unusedAddr, err := testbed.FreeAddr()
	testbed.Must(t, err)
	config := map[string]string{
		"name":                              "c",
		"topics":                            f.topic,
		"kafka.brokers":                     f.kafka.Brokers(),
		"clickhouse.url":                    "http://" + unusedAddr,
		"errors.deadletterqueue.topic.name": f.kafka.Topic(t, 1),
	}
	maps.Copy(config, keys)
	var problems connectors.Problems
	f.config, problems = connectors.Environment{}.Parse(config)
	testbed.Must(t, problems.Err())
	f.handler = New(f)
	t.Cleanup(func() {
		f.handler.producers.evict(f.handler.producers.get(f.config))
		if used := f.budget.Used(); used != 0 {
			t.Errorf("%d bytes were not given back", used)
		}
	})
	return f
}

func (f *fixture) SeenConfig(_ context.Context, name string) (*connectors.Config, *coordinator.State, error) {
	if name != "c" {
		return nil, nil, api.NoConnector(name)
	}
	return f.config, &coordinator.State{Connectors: map[string]coordinator.Connector{"c": {Target: f.target}}}, nil
}

func (f *fixture) CountDeadLetters(_ string, n int, _ string) { f.deadLetters += n }
func (f *fixture) Cluster() *coordinator.Cluster              { return f.cluster }
func (f *fixture) Memory() *budget.Budget                     { return f.budget }

func (f *fixture) post(r Request) (Receipt, error) { return f.handler.Post(f.t.Context(), r) }

func (f *fixture) wantMessages(topicName string, want ...string) {
	f.t.Helper()
	var got []string
	for _, r := range f.kafka.Read(f.t, topicName, len(want)) {
		got = append(got, string(r.Value))
	}
	if !slices.Equal(got, want) {
		f.t.Errorf("topic %s has %d messages, %.200v; want %d, %.200v",
			topicName, len(got), fmt.Sprint(got), len(want), fmt.Sprint(want))
	}
}

func request(body string) Request {
	return Request{Connector: "c", Body: strings.NewReader(body), Length: int64(len(body))}
}

func compress(t *testing.T, text string) string {
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	_, err := writer.Write([]byte(text))
	testbed.Must(t, errors.Join(err, writer.Close()))
	return compressed.String()
}

func wantError(t *testing.T, err error, reason api.Reason, message string) {
	t.Helper()
	got, ok := errors.AsType[*api.Error](err)
	if !ok || got.Reason != reason || !strings.Contains(got.Message, message) {
		t.Errorf("got %#v, want the reason %s and %q", err, reason, message)
	}
}

func TestObjectsAreProducedAndOtherLinesBecomeDeadLetters(t *testing.T) {
	f := newFixture(t, nil)
	receipt, err := f.post(request("{\"id\": 1}\n\nnot JSON\n  {\"id\": 2}  \n"))
	testbed.Must(t, err)
	wantLines := []QuarantinedLine{{Line: 3, Error: errNotObject.Error()}}
	if receipt.Successful != 2 || receipt.Quarantined != 1 || !slices.Equal(receipt.Lines, wantLines) {
		t.Errorf("the receipt is %+v", receipt)
	}
	if f.deadLetters != 1 {
		t.Errorf("%d dead letters were counted", f.deadLetters)
	}
	f.wantMessages(f.topic, `{"id": 1}`, `{"id": 2}`)
	f.wantMessages(f.config.DeadLetterTopic, "not JSON")
}

func TestAGzipBodyOfSeveralBatchesKeepsItsOrder(t *testing.T) {
	f := newFixture(t, nil)
	var events []string
	for id := range 2*maxBatchLines + 1 {
		events = append(events, fmt.Sprintf(`{"id": %d}`, id))
	}
	r := request(compress(t, strings.Join(events, "\n")))
	r.Gzip = true
	r.Length = -1
	_, err := f.post(r)
	testbed.Must(t, err)
	f.wantMessages(f.topic, events...)
}

func TestALineTooLargeForTheTopicBecomesADeadLetter(t *testing.T) {
	f := newFixture(t, nil, "max.message.bytes=1000")
	// Random text stays large when the producer compresses it.
	var padding string
	for range 500 {
		padding += testbed.Unique("")
	}
	large := fmt.Sprintf(`{"padding": %q}`, padding)
	receipt, err := f.post(request("{\"id\": 1}\n" + large + "\n{\"id\": 2}\ntext"))
	testbed.Must(t, err)
	if len(receipt.Lines) != 2 || !strings.Contains(receipt.Lines[0].Error, "max.message.bytes") {
		t.Errorf("the receipt is %+v", receipt)
	}
	f.wantMessages(f.topic, `{"id": 1}`, `{"id": 2}`)
	f.wantMessages(f.config.DeadLetterTopic, "text", large)
}

func TestABodyThatCannotBeReadStoresNothing(t *testing.T) {
	f := newFixture(t, nil)
	tooLarge := strings.Repeat(" ", bodyLimit+1)
	for name, c := range map[string]struct {
		body    string
		gzip    bool
		reason  api.Reason
		message string
	}{
		"too large":              {tooLarge, false, api.TooLarge, "limit of 8 MiB"},
		"too large decompressed": {compress(t, tooLarge), true, api.TooLarge, "limit of 8 MiB"},
		"not gzip":               {"{}", true, api.Invalid, "cannot be read"},
		"gzip without a header":  {compress(t, "{}"), false, api.Invalid, "Content-Encoding: gzip"},
	} {
		t.Run(name, func(t *testing.T) {
			r := request(c.body)
			r.Gzip = c.gzip
			_, err := f.post(r)
			wantError(t, err, c.reason, c.message)
		})
	}
	_, err := f.post(request(`{"first": true}`))
	testbed.Must(t, err)
	f.wantMessages(f.topic, `{"first": true}`)
}

func TestEventsThatWouldNotLoadAreRejected(t *testing.T) {
	type keys = map[string]string
	for name, c := range map[string]struct {
		keys    keys
		target  coordinator.Target
		topic   string
		reason  api.Reason
		message string
	}{
		"deleted":       {target: coordinator.Deleted, reason: api.NotFound, message: "not found"},
		"paused":        {target: coordinator.Paused, reason: api.Conflict, message: "resume it"},
		"an envelope":   {keys: keys{"envelope": "debezium"}, reason: api.Invalid, message: "has an envelope"},
		"two topics":    {keys: keys{"topics": "a,b"}, reason: api.Invalid, message: "topic=NAME: a, b"},
		"another topic": {topic: "other", reason: api.Invalid, message: "topic=NAME"},
		"not started":   {keys: keys{"start.from": "latest"}, reason: api.Conflict, message: "no offsets yet"},
		"another format": {
			keys:   keys{"format": "csv", "format.header": "true"},
			reason: api.Invalid, message: "format=csv",
		},
		"a missing topic": {
			keys:  keys{"topics": "", "topics.regex": "missing.*"},
			topic: "missing", reason: api.Invalid, message: "topic missing does not exist",
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, c.keys)
			if c.target != "" {
				f.target = c.target
			}
			r := request("{}")
			r.Topic = c.topic
			r.Wait = true
			_, err := f.post(r)
			wantError(t, err, c.reason, c.message)
		})
	}
}

func TestAFullBudgetAsksForARetry(t *testing.T) {
	f := newFixture(t, nil)
	task := f.budget.Open()
	defer task.Close()
	task.Add(budgetBytes)
	_, err := f.post(request("{}"))
	wantError(t, err, api.Busy, "nothing was stored")
}

func TestWaitEndsOnlyWhenTheOffsetHasPassedTheLastLine(t *testing.T) {
	f := newFixture(t, nil)
	f.cluster = coordinator.New(etcdtest.New(t), "default", hclog.NewNullLogger())
	d := &delivery{connectorProducer: f.handler.producers.get(f.config), topic: f.topic}
	testbed.Must(t, f.handler.deliver(t.Context(), d, request("{}\n{}")))
	setOffset := func(at topic.Position) {
		testbed.Must(t, f.cluster.EditLedger(t.Context(), "c", func(_ coordinator.Connector, l *coordinator.Ledger) error {
			l.Parked[topic.Partition{Topic: f.topic}] = coordinator.Checkpoint{Position: at}
			return nil
		}))
	}
	for _, notLoaded := range []topic.Position{{Offset: 1}, {Offset: 2, TopicID: "an earlier topic"}} {
		setOffset(notLoaded)
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		wantError(t, d.waitUntilLoaded(ctx, f.cluster), api.Late, "2 events are stored in Kafka")
		cancel()
	}
	setOffset(topic.Position{Offset: 3, TopicID: d.writer.TopicID})
	r := request("{}")
	r.Wait = true
	_, err := f.post(r)
	testbed.Must(t, err)
}
