package faults

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"millrace/internal/testbed"
	"millrace/internal/testbed/workertest"
)

// operatorTimeout bounds the calls to a worker, which may be frozen.
const operatorTimeout = 5 * time.Second

// operate does an operator's job: it decides on blocks in doubt, and accepts gaps. What fails is left to the next turn.
func (s *suite) operate() (stop func()) {
	ctx, cancel := context.WithCancel(s.t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for turn := 0; ctx.Err() == nil; turn++ {
			ctx, cancel := context.WithTimeout(ctx, operatorTimeout)
			s.resolveVia(ctx, s.workers[turn%len(s.workers)])
			s.skipVia(ctx, s.workers[turn%len(s.workers)])
			cancel()
			time.Sleep(200 * time.Millisecond)
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

func skipPath(connector, topic string, partition int) string {
	return fmt.Sprintf("/connectors/%s/partitions/%s/%d/skip", connector, topic, partition)
}

func (s *suite) skipVia(ctx context.Context, w *workertest.Worker) {
	partitions, _ := w.Partitions(ctx, s.name)
	for _, p := range partitions {
		// A batch's problem shows on all its partitions, and names the one that caused it.
		named := strings.Contains(p.Error, fmt.Sprintf("topic %s partition %d", p.Topic, p.Partition))
		if !named || !strings.Contains(p.Error, "offsets.gap=continue") {
			continue
		}
		if !s.damaged[p.Partition].Load() {
			s.t.Errorf("a gap in a log that lost nothing: %s", p.Error)
		}
		if w.Call(ctx, http.MethodPost, skipPath(s.name, p.Topic, p.Partition), nil, nil) == nil {
			s.skipped++
		}
	}
}

// pendingBatch is an entry of GET /connectors/{c}/batches.
type pendingBatch struct {
	ID, State, Error string
	Ranges           []struct {
		Topic     string
		Partition int
		From, To  int64
	}
}

func (r *rig) pendingBatches(ctx context.Context, via *workertest.Worker) (batches []pendingBatch) {
	_ = via.Call(ctx, http.MethodGet, "/connectors/"+r.name+"/batches", nil, &batches)
	return batches
}

func (s *suite) resolveVia(ctx context.Context, w *workertest.Worker) {
	excused := !s.replicated || s.mayDoubt.Load()
	for _, b := range s.pendingBatches(ctx, w) {
		if b.State != "in-doubt" {
			continue
		}
		if !excused && !s.mayDoubt.Load() {
			s.t.Errorf("on a Replicated table: %s", b.Error)
		}
		// A mutation that is given up goes on, and the next would queue behind it.
		ctx, cancel := context.WithTimeout(s.t.Context(), testbed.Timeout/2)
		action, err := s.decide(ctx, b)
		cancel()
		if err != nil {
			s.t.Logf("%s deciding on batch %s: %.300v", time.Now().Format("15:04:05.000"), b.ID, err)
			continue
		}
		if s.resolve(w, b, action) == nil {
			s.resolved++
		}
	}
}

func (s *suite) resolve(via *workertest.Worker, b pendingBatch, action string) error {
	ctx, cancel := context.WithTimeout(s.t.Context(), operatorTimeout)
	defer cancel()
	return via.Call(ctx, http.MethodPost, "/connectors/"+s.name+"/batches/"+b.ID+"/resolve",
		map[string]string{"action": action}, nil)
}

// decide looks for the messages that Kafka has in a batch's ranges. Unless both tables have all of
// them, it deletes those that are there. Offsets would not do, since a truncation uses them twice.
func (s *suite) decide(ctx context.Context, b pendingBatch) (action string, err error) {
	// The producer may not have noted the last of them yet.
	s.load.sending.Lock()
	var wanted []string
	for _, r := range b.Ranges {
		for _, entry := range s.load.between(r.Topic, r.Partition, r.From, r.To) {
			wanted = append(wanted, fmt.Sprintf("('%s', %d)", entry.Stream, entry.Number))
		}
	}
	s.load.sending.Unlock()
	if len(wanted) == 0 {
		return "assume-landed", nil
	}
	s.detaching.Lock()
	defer s.detaching.Unlock()
	if err := s.syncReplica(ctx, s.servers[0]); err != nil {
		return "", fmt.Errorf("syncing: %w", err)
	}
	where := " WHERE (stream, number) IN (" + strings.Join(wanted, ", ") + ")"
	var deletes []string
	whole := true
	for _, table := range suiteTables {
		found, err := s.db.Count(ctx, "SELECT count() FROM "+table+where)
		if err != nil {
			return "", err
		}
		whole = whole && found >= int64(len(wanted))
		if found > 0 {
			deletes = append(deletes, "ALTER TABLE "+table+" DELETE"+where+" SETTINGS mutations_sync = 2")
		}
	}
	if whole {
		return "assume-landed", nil
	}
	return "resend-as-new", s.db.Run(ctx, deletes...)
}
