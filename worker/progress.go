package worker

import (
	"context"
	"maps"
	"slices"
	"time"

	"millrace/connectors/kafka"
	"millrace/coordinator"
	"millrace/internal/topic"
	"millrace/worker/task"
)

// endsTime is how long a listing waits for Kafka, before it leaves out the lag.
const endsTime = 900 * time.Millisecond

func (w *Worker) progress(ctx context.Context, name string) (coordinator.Checkpoints, map[int][]coordinator.Batch, error) {
	if err := w.cluster.Unavailable(); err != nil {
		return nil, nil, err
	}
	return w.cluster.Progress(ctx, name)
}

// PartitionStatus describes one partition of a connector.
type PartitionStatus struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Worker    string `json:"worker"`
	// Offset is the next to load, and End the high watermark. End and Lag are null while Kafka does not answer.
	Offset int64  `json:"offset"`
	End    *int64 `json:"end"`
	Lag    *int64 `json:"lag"`
	State  State  `json:"state"`
	Error  string `json:"error,omitempty"`
}

// Partitions describes a connector's partitions, and its dead-letter topic during a replay.
func (w *Worker) Partitions(ctx context.Context, name string, withPayload bool) ([]PartitionStatus, error) {
	state, err := w.Find(ctx, name)
	if err != nil {
		return nil, err
	}
	positions, _, err := w.progress(ctx, name)
	if err != nil {
		return nil, err
	}
	asked := make(chan map[topic.Partition]int64, 1)
	go func() { asked <- w.ends(ctx, state, name) }()
	view := w.View(ctx, Query{Connector: name, Partitions: true, Payload: withPayload})
	standings, ends := view.partitions(name), <-asked
	ledger := view.State.Ledgers[name]
	list := []PartitionStatus{}
	for _, p := range positions.Partitions() {
		standing, shown := standings[p]
		if !shown {
			continue
		}
		s := PartitionStatus{Topic: p.Topic, Partition: p.Number, Worker: standing.Worker, Offset: positions[p].Offset, State: standing.State, Error: standing.Trace}
		if end, known := ends[p]; known {
			s.End, s.Lag = &end, new(max(end-s.Offset, 0))
		} else if replay := ledger.Replay; replay != nil && replay.Partition() == p {
			s.End, s.Lag = &replay.Until, new(max(replay.Until-s.Offset, 0))
		}
		list = append(list, s)
	}
	return list, nil
}

func (w *Worker) ends(ctx context.Context, state *coordinator.State, name string) map[topic.Partition]int64 {
	ctx, cancel := context.WithTimeout(ctx, endsTime)
	defer cancel()
	l := w.locals.get(state, name)
	if l.err != nil {
		return nil
	}
	client := kafka.Open(l.config.Kafka)
	defer client.Close()
	// What it finds is worth showing even with an error.
	ends, _ := client.HighWatermarks(ctx, toKafka(state.Ledgers[name].Active))
	return ends
}

// partitions returns the standing of each partition that is active or held.
func (v View) partitions(name string) map[topic.Partition]Standing {
	ledger, standings := v.State.Ledgers[name], map[topic.Partition]Standing{}
	parked := Standing{State: Unassigned}
	if v.State.Connectors[name].Target != coordinator.Running && ledger.Settled() {
		parked.State = Paused
	}
	for _, p := range ledger.Active {
		standings[p] = parked
	}
	for _, t := range v.State.Plans[name].Tasks {
		standing, report := v.task(name, t)
		for _, p := range ledger.Held[t.ID] {
			standings[p] = standing
		}
		for _, p := range report.Partitions {
			if ledger.Held[t.ID].Has(p.Partition) {
				own := Standing{State: Running, Worker: t.Worker}
				own.show(p.Problem)
				standings[p.Partition] = own
			}
		}
	}
	return standings
}

// BatchStatus describes a pending batch.
type BatchStatus struct {
	ID string `json:"id"`
	// State is "pending" or "in-doubt".
	State  string        `json:"state"`
	Task   int           `json:"task"`
	Time   time.Time     `json:"time"`
	Ranges []RangeStatus `json:"ranges"`
	Error  string        `json:"error,omitempty"`
	// Blocks and Choices are there once an attempt has failed.
	Blocks  []task.HeldBlock `json:"blocks,omitempty"`
	Choices []task.Action    `json:"choices,omitempty"`
}

// RangeStatus is the offsets From up to To, which it leaves out.
type RangeStatus struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	From      int64  `json:"from"`
	To        int64  `json:"to"`
}

// Batches describes a connector's pending batches.
func (w *Worker) Batches(ctx context.Context, name string, withPayload bool) ([]BatchStatus, error) {
	view, err := w.ViewOf(ctx, Query{Connector: name, Partitions: true, Payload: withPayload})
	if err != nil {
		return nil, err
	}
	held := map[string]task.HeldBatch{}
	for _, report := range view.Reports {
		for _, t := range report.Connectors[name].Tasks {
			for _, b := range t.Held {
				held[b.ID] = b
			}
		}
	}
	_, batches, err := w.progress(ctx, name)
	list := []BatchStatus{}
	for _, id := range slices.Sorted(maps.Keys(batches)) {
		for _, b := range batches[id] {
			s := BatchStatus{ID: b.ID, State: "pending", Task: id, Time: b.Time, Error: held[b.ID].Error, Blocks: held[b.ID].Blocks}
			for _, r := range b.Ranges {
				s.Ranges = append(s.Ranges, RangeStatus{r.Partition.Topic, r.Partition.Number, r.From, r.To})
			}
			if s.Error != "" {
				s.Choices = task.Actions()
			}
			if slices.ContainsFunc(s.Blocks, func(k task.HeldBlock) bool { return k.Doubt != "" }) {
				s.State = "in-doubt"
			}
			list = append(list, s)
		}
	}
	return list, err
}
