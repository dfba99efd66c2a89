package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/workertest"
)

const (
	steadyRate = 50_000
	// At each tick, a burst of records is produced and the table's rows are counted.
	steadyTick     = 10 * time.Millisecond
	idleConnectors = 100
)

// runSteady measures a worker without a backlog: how soon a row can be queried, and what idling costs.
func runSteady(ctx context.Context, args []string, out io.Writer) error {
	flags := flag.NewFlagSet("bench steady", flag.ContinueOnError)
	length := flags.Duration("for", 20*time.Second, "how long each of the two is measured")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() > 0 || *length < time.Second {
		return errors.New("steady takes only --for, of 1s or more")
	}
	b, err := startBench(ctx, options{})
	if err != nil {
		return err
	}
	defer b.close()
	worker, err := workertest.Start(ctx, "--kafka", b.broker.Brokers())
	if err != nil {
		return err
	}
	defer worker.Close()
	create := func(name string) error {
		err := errors.Join(b.broker.CreateTopic(ctx, name, partitions),
			b.server.Run(ctx, "CREATE TABLE "+name+" (id UInt64, event String) ENGINE MergeTree ORDER BY id "+chtest.Window))
		config := map[string]string{"topics": name, "clickhouse.url": b.server.URL, "batch.max.ms": "100"}
		return errors.Join(err, worker.Create(ctx, name, config))
	}
	if err := create("live"); err != nil {
		return err
	}
	delays, err := b.delays(ctx, "live", int(*length/steadyTick))
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "produce to queryable at %d rows/s, batch.max.ms=100: median %d ms, p99 %d ms\n",
		steadyRate, delays[len(delays)/2].Milliseconds(), delays[len(delays)*99/100].Milliseconds())

	for i := 1; i < idleConnectors; i++ {
		if err := create("idle" + strconv.Itoa(i)); err != nil {
			return err
		}
	}
	time.Sleep(*length / 4) // for the tasks to start
	r, err := b.measure(worker.Process, func() error {
		time.Sleep(*length)
		return nil
	})
	peak, peakErr := peakMiB(worker.Pid())
	fmt.Fprintf(out, "%d idle connectors: %.2f%% of a core, %.0f MiB at the peak\n", idleConnectors,
		100*r.cpu.worker/r.elapsed.Seconds(), peak)
	return errors.Join(err, peakErr)
}

// delays produces bursts at a steady rate, and returns in rising order how long each took until a
// query saw all of it.
func (b *bench) delays(ctx context.Context, name string, bursts int) ([]time.Duration, error) {
	const burst = int(steadyRate * steadyTick / time.Second)
	producer, err := kgo.NewClient(kgo.SeedBrokers(b.broker.Addrs...), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0))
	if err != nil {
		return nil, err
	}
	defer producer.Close()
	ctx, cancel := context.WithTimeout(ctx, time.Duration(bursts)*steadyTick+testbed.Timeout)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	start := time.Now()
	due := func(n int) time.Time { return start.Add(time.Duration(n) * steadyTick) }
	group.Go(func() error {
		for n := range bursts {
			time.Sleep(time.Until(due(n)))
			records := make([]*kgo.Record, burst)
			for i := range records {
				records[i] = &kgo.Record{
					Topic: name, Partition: int32(i % partitions), Value: fmt.Appendf(nil, `{"id":%d,"event":"view"}`, n*burst+i),
				}
			}
			if err := producer.ProduceSync(ctx, records...).FirstErr(); err != nil {
				return err
			}
		}
		return nil
	})
	var delays []time.Duration
	group.Go(func() error {
		for ; len(delays) < bursts; time.Sleep(steadyTick) {
			const wholeBursts = "SELECT intDiv(id, %d) AS n FROM %s WHERE id >= %d GROUP BY n HAVING count() = %[1]d ORDER BY n"
			whole, err := b.server.Query(ctx, fmt.Sprintf(wholeBursts, burst, name, len(delays)*burst))
			if err != nil {
				return err
			}
			for n := range strings.FieldsSeq(whole) {
				if n == strconv.Itoa(len(delays)) {
					delays = append(delays, time.Since(due(len(delays))))
				}
			}
		}
		return nil
	})
	err = group.Wait()
	slices.Sort(delays)
	return delays, err
}
