package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/etcdtest"
	"millrace/internal/testbed/workertest"
)

// fleetName is the name of the topic, the connector and the table.
const fleetName = "flow"

// A fleet is three workers that load messages, each of which holds the time at which it was sent.
type fleet struct {
	partitions int
	*bench
	etcd    *etcdtest.Cluster
	workers []*workertest.Worker
	// stopFlow returns how many messages were sent.
	stopFlow func() (int, error)
	closers  closers
}

func (f *fleet) close() { f.closers.close() }

// pace keeps the flow at 5,000 messages a second or less.
func (f *fleet) pace() time.Duration {
	return max(20*time.Millisecond, time.Duration(f.partitions)*time.Second/5000)
}

func (f *fleet) startWorkers(ctx context.Context) (err error) {
	if f.bench, err = startBench(ctx, options{}); err != nil {
		return err
	}
	f.closers.add(f.bench.close)
	if f.etcd, err = etcdtest.Start(ctx, 3); err != nil {
		return err
	}
	for _, m := range f.etcd.Members {
		f.closers.add(m.Close)
	}
	for range 3 {
		w, err := workertest.Start(ctx, "--etcd", f.etcd.URLs(), "--kafka", f.broker.Brokers())
		if err != nil {
			return err
		}
		f.workers, f.closers = append(f.workers, w), append(f.closers, w.Close)
	}
	return nil
}

func (f *fleet) start(ctx context.Context) error {
	if err := f.startWorkers(ctx); err != nil {
		return err
	}
	// Merges are stopped, so that the part that holds a row shows when the row landed.
	if err := errors.Join(f.broker.CreateTopic(ctx, fleetName, f.partitions), f.server.Run(ctx,
		"CREATE TABLE flow (sent Int64, _partition UInt32, _offset UInt64) ENGINE MergeTree ORDER BY sent "+chtest.Window+
			", parts_to_delay_insert = 100000, parts_to_throw_insert = 100000", "SYSTEM STOP MERGES flow",
	)); err != nil {
		return err
	}
	f.startFlow(ctx)
	_, err := f.disturb(ctx, f.workers[0], 3, func() error {
		return f.workers[0].Create(ctx, fleetName, map[string]string{"topics": fleetName, "clickhouse.url": f.server.URL})
	})
	return err
}

func (f *fleet) startFlow(ctx context.Context) {
	stopped := make(chan struct{})
	var flowing sync.WaitGroup
	var sent int
	var err error
	flowing.Go(func() {
		for tick := time.Tick(f.pace()); err == nil; sent += f.partitions {
			select {
			case <-stopped:
				return
			case <-tick:
			}
			message := fmt.Appendf(nil, `{"sent":%d}`, time.Now().UnixMilli())
			err = f.broker.Fill(ctx, fleetName, f.partitions, 0, f.partitions, func(int) []byte { return message })
		}
	})
	f.stopFlow = sync.OnceValues(func() (int, error) {
		close(stopped)
		flowing.Wait()
		return sent, err
	})
	f.closers.add(func() { _, _ = f.stopFlow() })
}

// finish ends the flow, and checks that each message landed once.
func (f *fleet) finish(ctx context.Context) error {
	sent, err := f.stopFlow()
	if err != nil {
		return err
	}
	return testbed.Poll(ctx, func(ctx context.Context) error {
		got, err := f.server.Query(ctx, "SELECT count(), uniqExact(_partition, _offset) FROM flow")
		if want := fmt.Sprintf("%d\t%[1]d", sent); err == nil && got != want {
			return fmt.Errorf("the table's rows and distinct rows are %s, want %s", got, want)
		}
		return err
	})
}

// A disturbance is how much a change to the cluster delayed the messages around it.
type disturbance struct {
	moved int
	// Each wait is the longest time between sending a message and its landing in the table.
	movedWait, othersWait time.Duration
	// recovery ends when each moved partition has landed a message that was sent after the change.
	recovery time.Duration
}

// disturb makes a change to the cluster, after which the given number of workers share the partitions.
func (f *fleet) disturb(
	ctx context.Context, via *workertest.Worker, workers int, change func() error,
) (d disturbance, err error) {
	before, _ := via.Partitions(ctx, fleetName) // there are none before the connector is created
	began := time.Now()
	if err := change(); err != nil {
		return d, err
	}
	if err := f.awaitFlow(ctx, via, workers); err != nil {
		return d, err
	}
	after, err := via.Partitions(ctx, fleetName)
	if err != nil {
		return d, err
	}
	var moved []string
	for i, p := range before {
		if p.Worker != after[i].Worker {
			moved = append(moved, strconv.Itoa(p.Partition))
		}
	}
	reply, err := f.query(ctx, fmt.Sprintf(`SELECT maxIf(wait, moved), maxIf(wait, NOT moved), maxIf(again, moved) FROM (
		SELECT has([%s], _partition) AS moved, max(landed - sent) AS wait, minIf(landed, sent > %d) - %[2]d AS again
		FROM (SELECT _part AS part_name, * FROM flow) AS rows
		JOIN (SELECT part_name, toUnixTimestamp64Milli(event_time_microseconds) AS landed FROM system.part_log
			WHERE table = 'flow' AND event_type = 'NewPart' AND error = 0) AS parts USING part_name
		WHERE landed > %[2]d GROUP BY _partition)`, strings.Join(moved, ","), began.UnixMilli()))
	if err != nil {
		return d, err
	}
	var movedWait, othersWait, recovery int64
	_, err = fmt.Sscan(reply, &movedWait, &othersWait, &recovery)
	millis := func(n int64) time.Duration { return time.Duration(n) * time.Millisecond }
	return disturbance{len(moved), millis(movedWait), millis(othersWait), millis(recovery)}, err
}

func (f *fleet) query(ctx context.Context, sql string) (string, error) {
	if err := f.server.Run(ctx, "SYSTEM FLUSH LOGS part_log"); err != nil {
		return "", err
	}
	return f.server.Query(ctx, sql)
}

// awaitFlow waits until the given number of workers hold even shares, and then until each partition delivers.
func (f *fleet) awaitFlow(ctx context.Context, via *workertest.Worker, workers int) error {
	err := testbed.Poll(ctx, func(ctx context.Context) error {
		cluster, err := via.Cluster(ctx)
		held, even := 0, 0
		for _, w := range cluster.Workers {
			if held += w.Partitions; w.Partitions == f.partitions/workers || w.Partitions == (f.partitions+workers-1)/workers {
				even++
			}
		}
		if err == nil && (held != f.partitions || even != workers) {
			return fmt.Errorf("the cluster is %+v", cluster)
		}
		return err
	})
	if err != nil {
		return err
	}
	since := time.Now().UnixMilli()
	return testbed.Poll(ctx, func(ctx context.Context) error {
		delivering, err := f.server.Count(ctx, fmt.Sprint("SELECT uniqExact(_partition) FROM flow WHERE sent > ", since))
		if err == nil && int(delivering) < f.partitions {
			return fmt.Errorf("%d partitions deliver", delivering)
		}
		return err
	})
}
