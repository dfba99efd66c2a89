package simulation

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"millrace/connectors"
	"millrace/connectors/kafka"
	"millrace/connectors/record"
	"millrace/coordinator"
	"millrace/coordinator/assign"
	"millrace/internal/topic"
	"millrace/worker/task"
)

const connector = "c"

var tableNames = []string{"a", "b"}

// The ways in which messages find their tables. Only byField sends one message to several.
const (
	oneTable = "a"
	byTopic  = "{topic}"
	byHeader = "{header.to}"
	byField  = "{field.to}"
)

// world is one schedule's cluster. Only the scheduler's events use it, except for readers and
// reached, which the scheduler's lock guards.
type world struct {
	*scheduler
	server
	goroutines sync.WaitGroup
	// sabotage takes a safeguard away from each task.
	sabotage func(*task.Options)

	// route is the value of clickhouse.table.
	route string
	// lowMemory gives each worker a budget that is often full.
	lowMemory  bool
	partitions []topic.Partition
	settings   map[string]string
	// faults says of each kind whether this schedule has it. They occur only while faultsEnabled is set.
	faults        map[string]bool
	faultsEnabled bool
	// forced says how many of its next chances each kind of fault takes for certain.
	forced map[string]int
	// unattended is a partition that the operator never skips on, and whose records the dead-letter topic rejects.
	unattended topic.Partition
	// throttle is how long Kafka holds back each commit.
	throttle time.Duration
	// kafkaEngineErr is the result of CheckKafkaEngines, and queries counts the calls to ClickHouse.
	kafkaEngineErr error
	queries        atomic.Int64

	logs      map[topic.Partition][]entry
	histories map[topic.Partition]*history
	// messages finds a dead letter's message, which its log may no longer have.
	messages map[messageKey]*message
	readers  map[*reader]bool
	rows     []*row
	commits  map[topic.Partition]kafka.Commit

	config   *connectors.Config
	target   coordinator.Target
	ledger   coordinator.Ledger
	plan     assign.Plan
	journals map[int]*journal
	revision int
	workers  []*worker
	serial   int
	// moved is set once a partition may have had a reason to move.
	moved bool

	// checked is the offset up to which each partition is known to be loaded.
	checked map[topic.Partition]int64
	// reached holds the states that this schedule has been in.
	reached   map[string]bool
	violation *violation
}

func newWorld(seed uint64) *world {
	now := time.Now()
	s := &scheduler{rand: rand.New(rand.NewPCG(seed, 0)), began: now, arrived: make(chan struct{}, 1)}
	w := &world{
		scheduler: s,
		route:     pick(s, oneTable, byTopic, byHeader, byField),
		lowMemory: s.oneIn(5),
		server: server{
			tables:       map[string]*table{},
			replicated:   s.oneIn(2),
			tableKind:    pick(s, plainTables, withOrigin, withView),
			started:      now.Add(-time.Hour),
			blocks:       map[string]sentBlock{},
			serverLogs:   serverLogs{hasQueryLog: !s.oneIn(3), hasPartLog: s.oneIn(2)},
			searchLimits: searchLimits{expiresRows: s.oneIn(4), hasEqualRows: s.oneIn(4), viewSums: s.oneIn(2)},
		},
		faults:    map[string]bool{},
		forced:    map[string]int{},
		logs:      map[topic.Partition][]entry{},
		histories: map[topic.Partition]*history{},
		messages:  map[messageKey]*message{},
		readers:   map[*reader]bool{},
		target:    coordinator.Running,
		ledger:    coordinator.Ledger{Parked: coordinator.Checkpoints{}},
		journals:  map[int]*journal{},
		checked:   map[topic.Partition]int64{},
		reached:   map[string]bool{},
	}
	for _, name := range tableNames {
		w.tables[name] = &table{viewTarget: &table{}}
		w.alterAtRandom(name)
	}
	for i := range 2 + s.rand.IntN(3) {
		p := topic.Partition{Topic: tableNames[i%2], Number: int32(i / 2)}
		w.partitions = append(w.partitions, p)
		w.ledger.Active = assign.NewSet(append(w.ledger.Active, p)...)
		w.setOffset(p, 0)
	}
	w.settings = map[string]string{
		"name": connector, "topics": "a,b", "kafka.brokers": "127.0.0.1:1", "clickhouse.url": "http://127.0.0.1:1",
		"clickhouse.table": w.route, "errors.deadletterqueue.topic.name": deadLetterTopic,
	}
	w.configure()
	return w
}

func (w *world) alterAtRandom(name string) {
	w.alter(name, pick(w.scheduler, "UInt8", "UInt16"), w.oneIn(2))
}

// configure sets a random config. Reading the column day from another field puts rows into other table partitions,
// where their tokens are not known, so a resend under the wrong config would repeat them.
func (w *world) configure() {
	w.setConfig(map[string]string{
		"column.day.from":  pick(w.scheduler, "$.day", "$.other"),
		"errors.tolerance": pick(w.scheduler, "none", "all"),
		"batch.max.rows":   pick(w.scheduler, "4", "12", "1000"),
		"batch.max.ms":     pick(w.scheduler, "70", "900"),
		"offsets.gap":      pick(w.scheduler, "stop", "stop", "continue"),
	})
}

func (w *world) setConfig(settings map[string]string) {
	maps.Copy(w.settings, settings)
	config, problems := connectors.Environment{}.Parse(w.settings)
	if len(problems) > 0 {
		w.violate("config", "%v", problems)
	}
	w.logf("config %v", w.settings)
	w.config = config
	for _, p := range w.partitions {
		w.historyOf(p).gapAccepted = w.historyOf(p).gapAccepted || config.SkipGaps
	}
	w.changed()
}

// fault reports whether a kind of fault occurs now. A third of the schedules have each kind, and in those it occurs
// one time in rarity.
func (w *world) fault(kind string, rarity int) bool {
	if w.forced[kind] > 0 {
		w.forced[kind]--
		return true
	}
	if !w.faultsEnabled {
		return false
	}
	enabled, drawn := w.faults[kind]
	if !drawn {
		enabled = w.oneIn(3)
		w.faults[kind] = enabled
	}
	if !enabled || !w.oneIn(rarity) {
		return false
	}
	w.logf("fault: %s", kind)
	w.reach(kind)
	return true
}

func (w *world) reach(state string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.reached[state] = true
}

// produce appends a message of a row or two. They go to any of some tables, if the route lets them choose.
func (w *world) produce(p topic.Partition, f defect, tables ...string) {
	first := pick(w.scheduler, tables...)
	rows := []string{first, first}
	switch w.route {
	case oneTable:
		rows = []string{"a", "a"}
	case byTopic:
		rows = []string{p.Topic, p.Topic}
	case byField:
		rows[1] = pick(w.scheduler, tables...)
	}
	w.send(p, f, rows[:pick(w.scheduler, 1, 1, 2)]...)
}

// send appends a message with a row for each of some tables. The last row has the defect.
func (w *world) send(p topic.Partition, f defect, tables ...string) *message {
	m := &message{partition: p, offset: int64(len(w.logs[p])), defect: f}
	for i, table := range tables {
		r := &row{id: len(w.rows), n: 1, table: table, message: m}
		isLast := i == len(tables)-1
		if isLast && f == overflowing {
			r.n = wideValue
		} else if isLast && f == failsCheck {
			r.n = rejectedValue
		}
		day := pick(w.scheduler, 0, 0, 0, 0, 1, 1, 1, 2, 2, 3)
		m.text += fmt.Sprintf(`{"id":%d,"day":%d,"other":%d,"n":%d,"to":%q}`+"\n", r.id, day, day+10, r.n, r.table)
		if f != malformed {
			m.rows = append(m.rows, r)
			w.rows = append(w.rows, r)
		}
	}
	if f == malformed {
		m.text += `{"id":`
	}
	w.messages[messageKey{p, m.offset, m.text}] = m
	headers := []record.Header{{Key: []byte("to"), Value: []byte(tables[0])}}
	w.append(p, &record.Record{Value: []byte(m.text), Headers: headers}, m)
	return m
}

func (w *world) compact() {
	log := w.logs[pick(w.scheduler, w.partitions...)]
	for i := range log {
		if e := &log[i]; e.record != nil && w.oneIn(3) {
			e.record = nil
			e.message.gone = true
		}
	}
}
