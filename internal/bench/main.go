// Command bench loads the same topics with Millrace and with ClickHouse's Kafka engine, on this
// machine, checks both tables, and compares their speed. It needs Linux. docs/performance.md
// describes its other modes: cluster, http, large and steady.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"millrace/internal/bench/workload"
	"millrace/internal/testbed"
)

type options struct {
	workloads []workload.Workload
	scale     float64
	runs      int
	merges    bool
	peer      bool
	baseline  string
	kafka     string
	config    map[string]string
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	testbed.Shutdown()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parse(args []string) (options, error) {
	o := options{config: map[string]string{}}
	all := append(workload.All(), workload.Variants()...)
	variants := len(all)
	all = append(all, workload.Large()...)
	var known []string
	for _, w := range all {
		known = append(known, w.Name)
	}
	usual := len(workload.All())
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	names := flags.String("workloads", strings.Join(known[:usual], ","),
		`the workloads to run, or "variants", or "memory" for the variants with large rows`)
	flags.StringVar(&o.kafka, "kafka", "", "`brokers` to use in place of kfake")
	flags.Float64Var(&o.scale, "scale", 1, "the share of each workload's rows to load")
	flags.IntVar(&o.runs, "runs", 3, "runs of each loader; the median counts")
	flags.BoolVar(&o.merges, "merges", false, "let ClickHouse merge parts during the runs")
	flags.BoolVar(&o.peer, "peer", true, "run the Kafka engine too")
	flags.StringVar(&o.baseline, "baseline", "",
		"another `build` of millrace to compare with, in place of the Kafka engine")
	flags.Func("set", "a connector `key=value` in place of its default; may be repeated", func(pair string) error {
		key, value, ok := strings.Cut(pair, "=")
		if !ok {
			return errors.New("want key=value")
		}
		o.config[key] = value
		return nil
	})
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	if flags.NArg() > 0 {
		return o, fmt.Errorf("unexpected argument %q: see --help", flags.Arg(0))
	}
	if o.runs < 1 || !(o.scale > 0) {
		return o, errors.New("--runs and --scale must be above 0")
	}
	switch *names {
	case "variants":
		*names = strings.Join(known[usual:], ",")
	case "memory":
		*names = strings.Join(known[variants:], ",")
	}
	for name := range strings.SplitSeq(*names, ",") {
		i := slices.Index(known, strings.TrimSpace(name))
		if i < 0 {
			return o, fmt.Errorf("no workload is named %q: choose from %s", name, strings.Join(known, ", "))
		}
		w := all[i]
		w.Rows = max(1, int(float64(w.Rows)*o.scale))
		o.workloads = append(o.workloads, w)
	}
	return o, nil
}

func run(ctx context.Context, args []string, out io.Writer) error {
	modes := map[string]func(context.Context, []string, io.Writer) error{
		"cluster": runCluster, "http": runHTTP, "large": runLarge, "steady": runSteady,
	}
	if len(args) > 0 && modes[args[0]] != nil {
		return modes[args[0]](ctx, args[1:], out)
	}
	o, err := parse(args)
	if err != nil {
		return err
	}
	b, err := startBench(ctx, o)
	if err != nil {
		return err
	}
	defer b.close()
	version, err := b.server.Query(ctx, "SELECT version()")
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "%d cores, ClickHouse %s, %s, %d partitions, merges: %t\n", runtime.NumCPU(), version,
		cmp.Or(o.kafka, "kfake"), partitions, o.merges)
	var comparisons []comparison
	for _, w := range o.workloads {
		c, err := b.compare(ctx, w, out)
		if err != nil {
			return fmt.Errorf("%s: %w", w.Name, err)
		}
		comparisons = append(comparisons, c)
	}
	return report(out, comparisons)
}
