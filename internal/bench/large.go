package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"slices"
	"text/tabwriter"
	"time"

	"millrace/internal/bench/workload"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/workertest"
)

// At full size a large cluster has 300 connectors and 5,000 partitions: many small connectors, and
// a big one that holds the rows.
const (
	smallConnectors, smallPartitions = 299, 10
	bigPartitions, bigRows           = 2010, 3_000_000
	bigName                          = "telemetry"
)

// A figure is one line of the report on a large cluster.
type figure struct {
	name  string
	value float64
}

// runLarge times the REST API on a large cluster and on a tenth of it.
func runLarge(ctx context.Context, args []string, out io.Writer) error {
	flags := flag.NewFlagSet("bench large", flag.ContinueOnError)
	scale := flags.Float64("scale", 1, "the share of 300 connectors, 5,000 partitions and 3 million rows")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() > 0 || !(*scale > 0) {
		return errors.New("large takes only --scale, above 0")
	}
	tenth, err := measureLarge(ctx, *scale/10, out)
	if err != nil {
		return err
	}
	whole, err := measureLarge(ctx, *scale, out)
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nMilliseconds, unless said\ta tenth\twhole\tgrowth")
	for i, f := range whole {
		fmt.Fprintf(table, "%s\t%.1f\t%.1f\t%.1fx\n", f.name, tenth[i].value, f.value, f.value/tenth[i].value)
	}
	return table.Flush()
}

// large is a fleet with many connectors, and what has been measured on it.
type large struct {
	fleet
	figures []figure
}

func measureLarge(ctx context.Context, scale float64, out io.Writer) ([]figure, error) {
	l := &large{}
	defer l.close()
	if err := l.startWorkers(ctx); err != nil {
		return nil, err
	}
	if err := l.populate(ctx, scale, out); err != nil {
		return nil, err
	}
	// The leader does the most, and its /metrics cover all connectors.
	leader, other, err := l.leaderAndOther(ctx)
	if err != nil {
		return nil, err
	}
	if err := l.timeCalls(ctx, leader); err != nil {
		return nil, err
	}
	peak, err := peakMiB(leader.Pid())
	if err != nil {
		return nil, err
	}
	l.figures = append(l.figures, figure{"the leader's peak, in MiB", peak})
	err = l.time("draining a worker", 1, func() error {
		if err := leader.Call(ctx, http.MethodPut, "/cluster/workers/"+other.Addr+"/drain", nil, nil); err != nil {
			return err
		}
		return l.awaitHeld(ctx, other.Addr)
	})
	return l.figures, err
}

// time records the median time of a number of calls.
func (l *large) time(name string, calls int, call func() error) error {
	times := make([]float64, calls)
	for i := range times {
		began := time.Now()
		if err := call(); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		times[i] = time.Since(began).Seconds() * 1000
	}
	slices.Sort(times)
	l.figures = append(l.figures, figure{name, times[calls/2]})
	return nil
}

func (l *large) config(topic string) map[string]string {
	return map[string]string{"topics": topic, "clickhouse.url": l.server.URL}
}

func (l *large) populate(ctx context.Context, scale float64, out io.Writer) error {
	scaled := func(n int) int { return max(1, int(float64(n)*scale)) }
	w, small := workload.Telemetry(), scaled(smallConnectors)
	w.Rows, w.Partitions = scaled(bigRows), scaled(bigPartitions)
	l.partitions = w.Partitions + small*smallPartitions
	if _, err := l.fill(ctx, w, out); err != nil {
		return err
	}
	fmt.Fprintf(out, "3 workers, %d connectors, %d partitions\n", small+1, l.partitions)
	table := func(name string) error {
		const create = "CREATE TABLE %s (%s, _partition UInt32, _offset UInt64) ENGINE MergeTree %s %s"
		return l.server.Run(ctx, fmt.Sprintf(create, name, w.Columns, w.Layout, chtest.Window))
	}
	if err := errors.Join(table(bigName), l.workers[0].Create(ctx, bigName, l.config(bigName))); err != nil {
		return err
	}
	var names []string
	for i := range small {
		names = append(names, fmt.Sprint("small", i))
		if err := errors.Join(l.broker.CreateTopic(ctx, names[i], smallPartitions), table(names[i])); err != nil {
			return err
		}
	}
	if _, err := awaitRows(ctx, l.server.Client, bigName, w.Rows); err != nil {
		return err
	}
	err := l.time("creating a connector", small, func() error {
		name := names[0]
		names = names[1:]
		return l.workers[0].Create(ctx, name, l.config(name))
	})
	return errors.Join(err, l.server.Run(ctx, "SYSTEM STOP MERGES"), l.awaitHeld(ctx, ""))
}

// awaitHeld waits until all partitions are held by other workers than the named one.
func (l *large) awaitHeld(ctx context.Context, except string) error {
	return testbed.Poll(ctx, func(ctx context.Context) error {
		cluster, err := l.workers[0].Cluster(ctx)
		held := 0
		for _, w := range cluster.Workers {
			if w.ID != except {
				held += w.Partitions
			}
		}
		if err == nil && held != l.partitions {
			return fmt.Errorf("%d of %d partitions are held", held, l.partitions)
		}
		return err
	})
}

func (l *large) timeCalls(ctx context.Context, via *workertest.Worker) error {
	const big, calls = "/connectors/" + bigName, 9
	var err error
	for _, path := range []string{
		"/connectors", "/connectors?expand=status&expand=info", "/cluster", "/metrics", "/overview",
		"/connectors/small0/status", big + "/status", big + "/partitions", big + "/offsets", big + "/batches", big + "/log",
	} {
		err = errors.Join(err, l.time("GET "+path, calls, func() error {
			return via.Call(ctx, http.MethodGet, path, nil, nil)
		}))
	}
	return errors.Join(err, l.time("POST /preview", calls, func() error {
		return via.Call(ctx, http.MethodPost, "/preview", map[string]map[string]string{"config": l.config(bigName)}, nil)
	}), l.time("POST "+big+"/audit", 1, func() error {
		var report struct{ OK bool }
		err := via.Call(ctx, http.MethodPost, big+"/audit", nil, &report)
		if err == nil && !report.OK {
			return errors.New("the table differs from the topic")
		}
		return err
	}))
}
