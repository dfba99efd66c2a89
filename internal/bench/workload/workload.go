// Package workload defines the benchmark's messages and tables. To add a workload, add it to All.
package workload

import (
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Workload is a stream of messages and the table that they fill.
type Workload struct {
	Name string
	Rows int // at full scale

	Columns string            // of the table
	Layout  string            // its PARTITION BY and ORDER BY
	Config  map[string]string // connector keys beyond the topic and the table
	Schema  string            // in Avro, for a schema registry to hold under the id 1
	Peer    Peer

	// Proof is a SQL expression whose sum over the table must be that of the messages' proofs.
	Proof string

	// The other fields are for variants. Their zero values give the usual setup.
	Partitions  int       // of each topic
	Connectors  int       // each with a topic of its own
	Tables      int       // t0, t1 and so on, which the messages choose from
	Pack        int       // rows in a message
	BadEvery    int       // rows between two broken messages
	RejectEvery int       // rows between two messages whose value ClickHouse rejects
	Views       []string  // statements that run once the table exists
	Producer    []kgo.Opt // of the client that fills the topics
	Flags       []string  // of the worker
	Network     *Network  // between the worker and the servers

	generate func(i int, r *rand.Rand) (message []byte, proof uint64)
}

// Network is a proxy before each of Kafka, ClickHouse and etcd.
type Network struct {
	RoundTrip time.Duration
	TLS       bool // to Kafka and ClickHouse
}

// Peer says how ClickHouse's Kafka engine loads a workload.
type Peer struct {
	Format  string
	Columns string // of the Kafka table
	Select  string // of the view from it
}

// All returns every workload.
func All() []Workload { return []Workload{Narrow(), Telemetry(), Wide(), Avro(), Protobuf(), CSV()} }

// Message returns message i, which is always the same, and its share of Proof.
func (w Workload) Message(i int) (message []byte, proof uint64) {
	return w.generate(i, rand.New(rand.NewPCG(uint64(i), uint64(i)*0x9e3779b97f4a7c15)))
}

// Topics returns the name of each connector's topic.
func (w Workload) Topics() []string {
	topics := []string{w.Name}
	for i := 1; i < w.Connectors; i++ {
		topics = append(topics, w.Name+"-"+strconv.Itoa(i))
	}
	return topics
}

// Messages yields what is produced, each with its share of Proof.
func (w Workload) Messages(yield func(message []byte, proof uint64) bool) {
	for i := 0; i < w.Rows; {
		message, sum := w.Message(i)
		for i++; i < w.Rows && i%max(w.Pack, 1) != 0; i++ {
			line, proof := w.Message(i)
			message, sum = append(append(message, '\n'), line...), sum+proof
		}
		addBad := w.BadEvery > 0 && i%w.BadEvery == 0
		if !yield(message, sum) || (addBad && !yield(message[:len(message)-10], 0)) {
			return
		}
		if w.RejectEvery > 0 && i%w.RejectEvery == 0 && !yield(withoutStatus(message), 0) {
			return
		}
	}
}

var eventNames = []string{"view", "click", "search", "scroll", "add_cart", "checkout", "login", "logout"}

func pick(r *rand.Rand, from []string) string { return from[r.IntN(len(from))] }

// eventTime advances by 10 ms a message, a little out of order, and soon crosses into a new month.
func eventTime(i int, r *rand.Rand) time.Time {
	start := time.Date(2026, time.March, 31, 23, 0, 0, 0, time.UTC)
	return start.Add(time.Duration(10*i+r.IntN(5000)) * time.Millisecond)
}

const dateTimeMilli = time.DateTime + ".000"
