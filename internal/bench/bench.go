package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/bench/workload"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/kafkatest"
)

const partitions = 8

// A bench is the servers that both loaders share.
type bench struct {
	options
	broker *kafkatest.Broker
	server *chtest.Server
	// network is nil if the worker goes to the servers directly.
	network *network
}

func startBench(ctx context.Context, o options) (*bench, error) {
	server, err := chtest.Start(ctx, chtest.Options{})
	if err != nil {
		return nil, err
	}
	broker := &kafkatest.Broker{}
	if o.kafka != "" {
		broker.Cluster, err = kafkatest.Connect(strings.Split(o.kafka, ","))
	} else {
		broker, err = kafkatest.StartBroker(ctx)
	}
	if err != nil {
		server.Close()
		return nil, err
	}
	return &bench{options: o, broker: broker, server: server}, nil
}

func (b *bench) close() {
	b.server.Close()
	if b.kafka != "" {
		b.broker.Cluster.Close()
	} else {
		b.broker.Close()
	}
}

// A loader fills the table "target" in db from the workload's topic.
type loader struct {
	name     string
	settings string // of its table
	load     func(context.Context, workload.Workload, chtest.Client) (result, error)
}

// A comparison holds the runs of each loader on one workload. The first loader is Millrace.
type comparison struct {
	workload workload.Workload
	loaders  []loader
	results  [][]result
}

func (b *bench) compare(ctx context.Context, w workload.Workload, out io.Writer) (comparison, error) {
	if w.Network != nil {
		n, err := startNetwork(ctx, b, *w.Network)
		defer n.close()
		if err != nil {
			return comparison{}, err
		}
		b = &bench{options: b.options, broker: n.broker, server: b.server, network: n}
	}
	c := comparison{workload: w, loaders: []loader{{"Millrace", chtest.Window, b.loadWithMillrace}}}
	if b.baseline != "" {
		c.loaders = append(c.loaders, loader{"baseline", chtest.Window, b.loadWithBaseline})
	} else if b.peer && w.Peer.Format != "" {
		// The Kafka engine sends no tokens, so a deduplication window would only cost it a hash of each block.
		c.loaders = append(c.loaders, loader{"Kafka engine", "", b.loadWithEngine})
	}
	c.results = make([][]result, len(c.loaders))
	w, closeRegistry := withRegistry(w)
	defer closeRegistry()
	proof, err := b.fill(ctx, w, out)
	if err != nil {
		return c, err
	}
	for run := range b.runs {
		for i, l := range c.loaders {
			r, err := b.runOnce(ctx, w, l, proof)
			if err != nil {
				return c, fmt.Errorf("%s: %w", l.name, err)
			}
			c.results[i] = append(c.results[i], r)
			fmt.Fprintf(out, "  run %d  %-12s  %10.0f rows/s  %6.2f s  checksum %s%s\n",
				run+1, l.name, r.rate, r.elapsed.Seconds(), r.checksum, r.remark)
			if first := c.results[0][0].checksum; r.checksum != first {
				return c, fmt.Errorf("the tables differ: checksum %s after Millrace's first run, and %s now", first, r.checksum)
			}
		}
	}
	for _, topic := range w.Topics() {
		err = errors.Join(err, b.broker.DeleteTopic(ctx, topic))
	}
	return c, err
}

// fill makes the workload's topic, and returns the sum of its messages' proofs.
func (b *bench) fill(ctx context.Context, w workload.Workload, out io.Writer) (sum uint64, err error) {
	fmt.Fprintf(out, "\n%s: producing %d messages\n", w.Name, w.Rows)
	topics, each := w.Topics(), cmp.Or(w.Partitions, partitions)
	for _, topic := range topics {
		if err := b.broker.CreateTopic(ctx, topic, each, "max.message.bytes=41943040"); err != nil {
			return 0, err
		}
	}
	usualOptions := []kgo.Opt{kgo.ProducerBatchMaxBytes(128 << 10), kgo.ProducerLinger(time.Second)}
	producer, err := b.broker.With(append(usualOptions, w.Producer...)...)
	if err != nil {
		return 0, err
	}
	defer producer.Close()
	defer debug.FreeOSMemory() // now, not during a run
	err = producer.Produce(ctx, func(yield func(*kgo.Record) bool) {
		i := 0
		for message, proof := range w.Messages {
			if sum += proof; !yield(&kgo.Record{Topic: topics[i/each%len(topics)], Partition: int32(i % each), Value: message}) {
				return
			}
			i++
		}
	})
	return sum, err
}

// runOnce loads the workload into a new table, and then checks that table against the messages.
func (b *bench) runOnce(ctx context.Context, w workload.Workload, l loader, proof uint64) (result, error) {
	db := chtest.Client{URL: b.server.URL, Database: testbed.Unique("bench")}
	setup, tables := []string{"CREATE DATABASE " + db.Database}, []string{"target"}
	if w.Tables > 0 {
		setup = append(setup,
			fmt.Sprintf(`CREATE TABLE %[1]s.target (%s) ENGINE Merge('%[1]s', '^t[0-9]')`, db.Database, w.Columns))
		tables = nil
	}
	for i := range w.Tables {
		tables = append(tables, fmt.Sprint("t", i))
	}
	for _, table := range tables {
		setup = append(setup,
			fmt.Sprintf("CREATE TABLE %s.%s (%s) ENGINE MergeTree %s %s", db.Database, table, w.Columns, w.Layout, l.settings))
		if !b.merges {
			setup = append(setup, "SYSTEM STOP MERGES "+db.Database+"."+table)
		}
	}
	if err := b.server.Run(ctx, setup...); err != nil {
		return result{}, err
	}
	if err := db.Run(ctx, w.Views...); err != nil {
		return result{}, err
	}
	r, err := l.load(ctx, w, db)
	if err != nil {
		return r, err
	}
	reply, err := db.Query(ctx, "SELECT count(), sum(toUInt64("+w.Proof+")), hex(sum(cityHash64(tuple(*)))) FROM target")
	if err != nil {
		return r, err
	}
	var rows int
	var sum uint64
	if _, err := fmt.Sscan(reply, &rows, &sum, &r.checksum); err != nil {
		return r, fmt.Errorf("reading %q: %w", reply, err)
	}
	if rows != w.Rows || sum != proof {
		return r, fmt.Errorf("the table has %d rows with the sum %d, and the topic %d with %d", rows, sum, w.Rows, proof)
	}
	return r, b.server.Run(ctx, "DROP DATABASE "+db.Database+" SYNC")
}
