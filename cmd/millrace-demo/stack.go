package main

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/etcdtest"
	"millrace/internal/testbed/kafkatest"
	"millrace/internal/testbed/workertest"
)

const (
	name        = "events" // of the topic, the connector and the table
	partitions  = 12
	workerCount = 3
)

// A stack is the demo's processes. The test bed ends them, however this program ends.
type stack struct {
	broker   *kafkatest.Broker
	server   *chtest.Server
	workers  [workerCount]*workertest.Worker
	killed   [workerCount]bool // by the user
	produced atomic.Int64
}

func workerID(i int) string { return "worker-" + strconv.Itoa(i+1) }

func startStack(ctx context.Context, out io.Writer) (*stack, error) {
	fmt.Fprintln(out, "Building millrace, and starting Kafka, etcd and ClickHouse...")
	s := &stack{}
	var etcd *etcdtest.Cluster
	group, starting := errgroup.WithContext(ctx)
	group.Go(func() (err error) { _, err = workertest.Binary(); return err })
	group.Go(func() (err error) { s.broker, err = kafkatest.StartBroker(starting); return err })
	group.Go(func() (err error) { s.server, err = chtest.Start(starting, chtest.Options{}); return err })
	group.Go(func() (err error) { etcd, err = etcdtest.Start(starting, 1); return err })
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if err := s.broker.CreateTopic(ctx, name, partitions); err != nil {
		return nil, err
	}
	if err := s.server.Run(ctx, createTable); err != nil {
		return nil, err
	}

	fmt.Fprintf(out, "Starting %d workers, and creating the connector %q...\n", workerCount, name)
	for i := range s.workers {
		var err error
		s.workers[i], err = workertest.Start(ctx, "--id", workerID(i), "--etcd", etcd.URLs(), "--kafka", s.broker.Brokers())
		if err != nil {
			return nil, err
		}
	}
	return s, s.workers[0].Create(ctx, name, map[string]string{"topics": name, "clickhouse.url": s.server.URL})
}

// toggle kills worker i if it is running, and otherwise starts it. It returns what it did.
func (s *stack) toggle(i int) (string, error) {
	s.killed[i] = !s.killed[i]
	if s.killed[i] {
		s.workers[i].Kill()
		return "Killed " + workerID(i) + " with SIGKILL. Its partitions move when its lease ends.", nil
	}
	return "Started " + workerID(i) + ". It takes back a share of the partitions.", s.workers[i].Launch()
}

// crashed reports a worker that has ended although the user did not kill it. Call it while the log still exists.
func (s *stack) crashed() error {
	for i, w := range s.workers {
		if !s.killed[i] && !w.Running() {
			return fmt.Errorf("%s ended by itself. Its log:\n%s", workerID(i), w.Log())
		}
	}
	return nil
}

func (s *stack) printHints(out io.Writer) {
	fmt.Fprintf(out, `
Kafka is at %[1]s and ClickHouse at %[2]s. Try these in another terminal, on any live worker:

  curl %[3]s/connectors/events/status
  curl %[3]s/connectors/events/partitions
  curl -X PUT %[3]s/connectors/events/pause
  curl -X PUT %[3]s/connectors/events/resume
  curl %[2]s -d 'SELECT count(), uniqExact(id) FROM events'
  curl %[2]s -d 'SELECT * FROM events ORDER BY id DESC LIMIT 5 FORMAT PrettyCompact'
  tail -f %[4]s

Type 1, 2 or 3 and Enter to kill that worker, or to start it again. Ctrl-C stops everything.

`, s.broker.Brokers(), s.server.URL, s.workers[0].URL, s.workers[0].LogFile())
}
