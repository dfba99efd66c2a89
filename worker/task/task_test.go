package task

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"millrace/connectors"
	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/coordinator"
	"millrace/internal/dbname"
	"millrace/internal/topic"
	"millrace/worker/budget"
	"millrace/worker/decode"
	"millrace/worker/metrics"
)

// The protocol as a whole is tested in internal/simulation. These are corner cases that it does not reach.

var a0, b0 = topic.Partition{Topic: "a"}, topic.Partition{Topic: "b"}

// idleTask holds two partitions at offset 0. Some offsets of a0 are marked bad. The task does not run.
func idleTask(t *testing.T, bad ...int64) *Task {
	config, problems := connectors.Environment{}.Parse(map[string]string{
		"name": "c", "topics": "a,b", "kafka.brokers": "127.0.0.1:1", "clickhouse.url": "http://127.0.0.1:1",
	})
	if len(problems) > 0 {
		t.Fatal(problems)
	}
	checkpoints := coordinator.Checkpoints{a0: {Position: topic.Position{TopicID: "id"}, Bad: bad}, b0: {}}
	task := New(Options{
		Config:  config,
		Budget:  budget.New(1 << 30),
		Metrics: metrics.New(hclog.NewNullLogger()),
		Journal: coordinator.Journal{Checkpoints: checkpoints},
	}, Assignment{})
	task.account = task.Budget.Open()
	task.pool = decode.NewPool(config.Mapper, nil, task.account)
	return task
}

func TestSkippingAGapKeepsTheBadOffsetsAhead(t *testing.T) {
	for topicID, want := range map[string][]int64{"id": {7}, "another": nil} {
		task := idleTask(t, 2, 7)
		p := task.byID[a0]
		p.readErr = errors.New("a gap")
		p.epochStarts[4] = 0
		skipped := task.skipGap(p, topic.Position{Offset: 5, TopicID: topicID, Epoch: 4})
		if got := p.checkpoint; !skipped || got.Offset != 5 || got.Epoch != 4 || !slices.Equal(got.Bad, want) {
			t.Errorf("into topic %s: at %+v, want the bad offsets %v", topicID, got, want)
		}
	}
}

func TestAGapThatEndsUnderANewLeaderForgetsTheBadOffsetsAhead(t *testing.T) {
	task := idleTask(t, 7)
	p := task.byID[a0]
	p.readErr = errors.New("a gap")
	resume := topic.Position{Offset: 5, TopicID: "id", Epoch: topic.EpochAtMost(4)}
	if !task.skipGap(p, resume) || len(p.checkpoint.Bad) > 0 {
		t.Errorf("the partition is at %+v", p.checkpoint)
	}
}

func TestASkipAcceptsOnlyTheGapThatTheStatusShows(t *testing.T) {
	task := idleTask(t)
	p := task.byID[a0]
	gap := &kafka.GapError{Resume: topic.Position{Offset: 5}}
	refused := errors.New("connection refused")
	p.sendErr = refused
	p.setReadErr(gap, 0)
	if !errors.Is(p.problem(), gap) {
		t.Errorf("the status shows %q in place of the gap", p.problem())
	}
	p.sendErr = refused
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := task.Skip(ctx, a0); !errors.Is(err, ErrNotStuck) || p.checkpoint.Offset != 0 {
		t.Errorf("the skip returned %v, at offset %d", err, p.checkpoint.Offset)
	}
}

func TestARecordThatReplacesABadOneIsNotBad(t *testing.T) {
	p := idleTask(t, 7).byID[a0]
	// The chunk of the second leader is decoded before that of the first.
	p.forgetReplaced(kafka.Chunk{From: 8, Next: topic.Position{Offset: 9, Epoch: 2}})
	p.forgetReplaced(kafka.Chunk{From: 7, Next: topic.Position{Offset: 8, Epoch: 1}})
	if len(p.checkpoint.Bad) > 0 {
		t.Errorf("offsets %v are still bad", p.checkpoint.Bad)
	}
	p.markBad(7, errors.New("malformed"))
	p.forgetReplaced(kafka.Chunk{From: 7, Next: topic.Position{Offset: 8, Epoch: 1}})
	if len(p.checkpoint.Bad) != 1 {
		t.Error("reading the same record again made it good")
	}
}

func TestATableThatHangsDoesNotUseUpTheAttemptsOfOthers(t *testing.T) {
	task := idleTask(t)
	for range maxFirstAttempts {
		task.batches = append(task.batches, &batch{batchGroup: task.byID[a0].batchGroup})
	}
	buffer := task.pool.Take()
	task.pool.Put(buffer, 2, false)
	for _, p := range task.partitions {
		p.queue = decode.Segments{{Partition: p.id, Next: topic.Position{Offset: 1}, Buffer: buffer}}
	}
	task.cutter.cutDueBatches(t.Context(), newWakeup())
	if a, b := task.byID[a0].checkpoint.Offset, task.byID[b0].checkpoint.Offset; a != 0 || b != 1 {
		t.Errorf("the offsets are %d and %d, want 0 and 1", a, b)
	}
}

func TestResolveLeavesOutTheBlocksThatWereNeverSent(t *testing.T) {
	newBlock := func(token string, state blockState) *block {
		table := dbname.Table{Database: "db", Name: "t"}
		return &block{Block: coordinator.Block{Table: table, Token: token}, blockState: state}
	}
	doubted := newBlock("1", blockState{write: maybeLanded, resend: inDoubt, doubt: errors.New("restarted")})
	sent := newBlock("2", blockState{write: maybeLanded})
	unsent := newBlock("3", blockState{})
	for _, c := range []struct {
		blocks []*block
		table  string
		want   []*block
	}{
		{[]*block{doubted, sent, unsent}, "", []*block{doubted}},
		{[]*block{doubted, sent, unsent}, "db.t", []*block{doubted}},
		{[]*block{doubted, sent, unsent}, "2", []*block{sent}},
		{[]*block{sent, unsent}, "t", []*block{sent}},
		{[]*block{unsent}, "t", []*block{unsent}},
		{[]*block{unsent}, "", nil},
		{[]*block{doubted}, "other", nil},
	} {
		if got := (&batch{blocks: c.blocks}).blocksToResolve(c.table); !slices.Equal(got, c.want) {
			t.Errorf("%q of %d blocks chose %v, want %v", c.table, len(c.blocks), got, c.want)
		}
	}
}

func TestDeadLettersWhoseRecordsAreGoneCanBeGivenUp(t *testing.T) {
	task := idleTask(t, 2, 7)
	stored := coordinator.Batch{ID: "b", Ranges: coordinator.Ranges{{Partition: a0, To: 5}}}
	b := &batch{Batch: stored, state: held, err: errors.New("a gap")}
	task.batches = []*batch{b}
	go func() {
		<-task.wake
		task.mu.Lock()
		defer task.mu.Unlock()
		task.journal.saved.fire()
	}()
	err := task.Resolve(t.Context(), "b", AssumeLanded, "")
	if skipped := task.Metrics.Counts().Skipped; err != nil || !task.deadLetters.allProduced(b) || skipped != 1 {
		t.Errorf("got %v, and %d skipped", err, skipped)
	}
}

func TestOnlyARecordsOwnFaultIsSkipped(t *testing.T) {
	for cause, want := range map[error]bool{
		fault.Badf("malformed"):                            true,
		fault.Skippablef("unknown schema id"):              true,
		fault.Setupf("no such table"):                      false,
		decode.Unskippable(fault.Setupf("wrong password")): false,
		errors.New("timeout"):                              false,
	} {
		if got := (&blocker{cause: cause}).skippable(); got != want {
			t.Errorf("%v: got %v", cause, got)
		}
	}
}

func TestACommitSharesTheWriteThatRecordsTheNextBatch(t *testing.T) {
	task := idleTask(t)
	now := time.Now()
	for _, p := range task.partitions {
		p.wanted = true
	}
	writes := func(after time.Duration) bool {
		task.journal.dirty = true
		return task.journal.prepareWrite(&nextWakeup{now: now.Add(after)}) != nil
	}
	if !writes(0) {
		t.Error("a commit waits, though no batch follows")
	}
	next := &batch{state: preparing}
	task.batches = []*batch{next}
	if writes(0) || writes(maxCommitDelay/2) || !writes(maxCommitDelay) {
		t.Error("a commit does not wait for the next batch, or waits too long")
	}
	task.journal.saved.next()
	if !writes(maxCommitDelay) {
		t.Error("a write that is waited for is delayed")
	}
	next.record()
	if !writes(maxCommitDelay) {
		t.Error("the write that records a batch is delayed")
	}
}
