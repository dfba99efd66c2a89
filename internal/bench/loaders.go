package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"time"

	"millrace/internal/bench/workload"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/workertest"
)

// A result is what one run measured.
type result struct {
	rate     float64 // rows a second
	elapsed  time.Duration
	cpu      cpuTimes
	peakMiB  float64 // of the worker
	checksum string
	remark   string
}

// loadWithMillrace times a new worker from the request that creates the connector to the last row.
func (b *bench) loadWithMillrace(ctx context.Context, w workload.Workload, db chtest.Client) (result, error) {
	binary, err := workertest.Binary()
	if err != nil {
		return result{}, err
	}
	return b.loadWithWorker(ctx, binary, w, db)
}

// loadWithBaseline does the same with the build that --baseline names.
func (b *bench) loadWithBaseline(ctx context.Context, w workload.Workload, db chtest.Client) (result, error) {
	binary, err := filepath.Abs(b.baseline)
	if err != nil {
		return result{}, err
	}
	return b.loadWithWorker(ctx, binary, w, db)
}

func (b *bench) loadWithWorker(
	ctx context.Context, binary string, w workload.Workload, db chtest.Client,
) (result, error) {
	flags := []string{"--kafka", b.broker.Brokers()}
	config := map[string]string{
		"clickhouse.url": db.URL, "clickhouse.database": db.Database, "clickhouse.table": "target",
	}
	if n := b.network; n != nil {
		flags = []string{"--kafka", n.kafka, "--etcd", n.etcd, "--cluster", db.Database}
		maps.Copy(config, n.config)
	}
	worker, err := workertest.Prepare(append(flags, w.Flags...)...)
	if err != nil {
		return result{}, err
	}
	defer worker.Close()
	worker.Path = binary
	if err := worker.Restart(ctx); err != nil {
		return result{}, err
	}
	maps.Copy(config, w.Config)
	maps.Copy(config, b.config)

	r, err := b.measure(worker.Process, func() error {
		for i, topic := range w.Topics() {
			config["topics"] = topic
			if err := worker.Create(ctx, fmt.Sprint(db.Database, "-", i), config); err != nil {
				return err
			}
		}
		_, err := awaitRows(ctx, db, "target", w.Rows)
		return err
	})
	if err != nil {
		return r, fmt.Errorf("%w\n%s", err, worker.Log())
	}
	r.rate = float64(w.Rows) / r.elapsed.Seconds()
	r.peakMiB, err = peakMiB(worker.Pid())
	return r, errors.Join(err, worker.Stop())
}

// engineSettings give the Kafka engine a consumer on each of two cores, and large blocks.
const engineSettings = `kafka_num_consumers = 2, kafka_thread_per_consumer = 1,
kafka_max_block_size = 262144, kafka_flush_interval_ms = 1000`

// loadWithEngine takes the Kafka engine's rate between 10% and 85% of the rows, which leaves out
// the time that it needs to join its group and to flush its last blocks.
func (b *bench) loadWithEngine(ctx context.Context, w workload.Workload, db chtest.Client) (result, error) {
	var marks [3]rowCount
	r, err := b.measure(nil, func() error {
		err := db.Run(ctx,
			fmt.Sprintf("CREATE TABLE queue (%s) ENGINE Kafka('%s', '%s', '%s', '%s') SETTINGS %s",
				w.Peer.Columns, b.broker.Brokers(), w.Name, db.Database, w.Peer.Format, engineSettings+registrySetting(w)),
			"CREATE MATERIALIZED VIEW feed TO target AS SELECT "+w.Peer.Select+" FROM queue")
		for i, percent := range []int{10, 85, 100} {
			if err == nil {
				marks[i], err = awaitRows(ctx, db, "target", w.Rows*percent/100)
			}
		}
		return err
	})
	if err != nil {
		cause, _ := db.Query(ctx, "SELECT exceptions.text[-1] FROM system.kafka_consumers")
		return r, fmt.Errorf("%w\n%.1000s", err, cause)
	}
	from, to := marks[0], marks[1]
	r.rate = float64(to.rows-from.rows) / to.at.Sub(from.at).Seconds()
	if to.rows == from.rows || to.rows >= w.Rows {
		r.rate = float64(w.Rows) / r.elapsed.Seconds()
		r.remark = "  (unfair: too few rows to leave out its start and end; raise --scale)"
	}
	return r, db.Run(ctx, "DROP TABLE feed SYNC", "DROP TABLE queue SYNC")
}

// A rowCount is a count of a table's rows at a time.
type rowCount struct {
	rows int
	at   time.Time
}

// awaitRows waits until the table has the given number of rows. It gives up when the table stops growing.
func awaitRows(ctx context.Context, db chtest.Client, table string, want int) (rowCount, error) {
	began := time.Now()
	last := rowCount{at: began}
	for {
		rows, err := db.Count(ctx, "SELECT count() FROM "+table)
		if err != nil {
			return last, err
		}
		if int(rows) > last.rows {
			last = rowCount{int(rows), time.Now()}
		}
		if last.rows >= want {
			return last, nil
		}
		if time.Since(last.at) > testbed.Timeout {
			return last, fmt.Errorf("the table stopped growing at %d rows", last.rows)
		}
		// Each count costs the server CPU, so count often only while the end is near and rows arrive.
		left := time.Since(began).Seconds() * float64(want-last.rows) / float64(max(last.rows, 1))
		pause := max(time.Duration(left/2*float64(time.Second)), time.Since(last.at)/4, 5*time.Millisecond)
		time.Sleep(min(pause, 100*time.Millisecond))
	}
}
