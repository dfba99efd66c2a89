package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"time"

	"millrace/internal/testbed/workertest"
)

// The workers and the connector run with their defaults. These repeat the ones that the measurements depend on.
const (
	leaseTTL      = 5 * time.Second
	flushInterval = time.Second
)

// runCluster measures what three workers cost etcd, and how long their changes hold up partitions.
func runCluster(ctx context.Context, args []string, out io.Writer) error {
	flags := flag.NewFlagSet("bench cluster", flag.ContinueOnError)
	partitions := flags.Int("partitions", 12, "partitions of the topic, each with a steady flow")
	runs := flags.Int("runs", 3, "times that each change is made")
	window := flags.Duration("window", 10*time.Second, "how long etcd's traffic is counted")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() > 0 || *partitions < 3 || *runs < 1 || *window <= 0 {
		return errors.New("cluster takes only flags: --partitions from 3, and --runs and --window above 0")
	}
	f := &fleet{partitions: *partitions}
	defer f.close()
	if err := f.start(ctx); err != nil {
		return err
	}
	fmt.Fprintf(out, "%d cores, 3 workers, 3 etcd members, %d partitions, a message to each every %s\n",
		runtime.NumCPU(), f.partitions, f.pace())
	if err := f.reportTraffic(ctx, "loading", *window, out); err != nil {
		return err
	}
	for range *runs {
		if err := f.reportChanges(ctx, out); err != nil {
			return err
		}
	}
	if err := f.finish(ctx); err != nil {
		return err
	}
	return f.reportTraffic(ctx, "idle", *window, out)
}

func (f *fleet) reportChanges(ctx context.Context, out io.Writer) error {
	// The leader's partitions are the slowest to move, since it must be replaced too.
	w, via, err := f.leaderAndOther(ctx)
	if err != nil {
		return err
	}
	drain := func(method string) func() error {
		return func() error { return via.Call(ctx, method, "/cluster/workers/"+w.Addr+"/drain", nil, nil) }
	}
	join := func() error { return w.Restart(ctx) }
	for _, c := range []struct {
		name    string
		workers int
		change  func() error
	}{
		{"drain", 2, drain(http.MethodPut)}, {"undo", 3, drain(http.MethodDelete)}, {"SIGTERM", 2, w.Stop}, {"join", 3, join},
	} {
		d, err := f.disturb(ctx, via, c.workers, c.change)
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		fmt.Fprintf(out,
			"%-8s %4d moved; longest wait beyond the flush interval: moved %5.2f s, others %5.2f s (target: under 1)\n",
			c.name, d.moved, (d.movedWait - flushInterval).Seconds(), (d.othersWait - flushInterval).Seconds())
	}

	if w, via, err = f.leaderAndOther(ctx); err != nil {
		return err
	}
	var reply time.Duration
	d, err := f.disturb(ctx, via, 2, func() error {
		// A worker that is frozen first keeps its sockets, as when its machine fails.
		w.Freeze()
		defer w.Kill()
		time.Sleep(50 * time.Millisecond)
		asked := time.Now()
		_, err := via.Status(ctx, fleetName)
		reply = time.Since(asked)
		return err
	})
	if err != nil {
		return fmt.Errorf("kill -9: %w", err)
	}
	fmt.Fprintf(out,
		"%-8s %4d moved; all deliver again after %.2f s (target: %.1f); others' wait %.2f s; a reply meanwhile took %.2f s\n",
		"kill -9", d.moved, d.recovery.Seconds(), leaseTTL.Seconds()+1.5,
		(d.othersWait - flushInterval).Seconds(), reply.Seconds())
	_, err = f.disturb(ctx, via, 3, join)
	return err
}

func (f *fleet) leaderAndOther(ctx context.Context) (leader, other *workertest.Worker, err error) {
	cluster, err := f.workers[0].Cluster(ctx)
	for i, w := range f.workers {
		if w.Addr == cluster.Leader {
			return w, f.workers[(i+1)%len(f.workers)], nil
		}
	}
	return nil, nil, errors.Join(errors.New("the cluster has no leader"), err)
}
