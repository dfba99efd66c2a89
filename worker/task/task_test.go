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
)

// The protocol as a whole is tested in internal/simulation. These are corners that it does not reach.

var a0, b0 = topic.Partition{Topic: "a"}, topic.Partition{Topic: "b"}

// idleTask holds two partitions at offset 0, of which a0 has rulings. It does not run.
func idleTask(t *testing.T, bad ...int64) *Task {
	config, problems := connectors.Environment{}.Parse(map[string]string{
		"name": "c", "topics": "a,b", "kafka.brokers": "127.0.0.1:1", "clickhouse.url": "http://127.0.0.1:1",
	})
	if len(problems) > 0 {
		t.Fatal(problems)
	}
	task := New(Options{
		Config: config, Budget: budget.New(1 << 30), Metrics: NewMetrics(hclog.NewNullLogger()),
		Journal: coordinator.Journal{Checkpoints: coordinator.Checkpoints{a0: {Position: topic.Position{TopicID: "id"}, Bad: bad}, b0: {}}},
	}, Assignment{})
	task.account = task.Budget.Open()
	task.sheets = &sheets{mapper: config.Mapper, account: task.account}
	return task
}

func TestAJumpKeepsTheRulingsAhead(t *testing.T) {
	for topicID, want := range map[string][]int64{"id": {7}, "another": nil} {
		task := idleTask(t, 2, 7)
		p := task.byID[a0]
		p.readErr = errors.New("a gap")
		if !task.jump(p, topic.Position{Offset: 5, TopicID: topicID, Epoch: 4}) || p.at.Offset != 5 || p.at.Epoch != 4 || !slices.Equal(p.at.Bad, want) {
			t.Errorf("into topic %s: at %+v, want the rulings %v", topicID, p.at, want)
		}
	}
}

func TestASkipAcceptsOnlyTheGapThatTheStatusShows(t *testing.T) {
	task := idleTask(t)
	p, gap, refused := task.byID[a0], &kafka.GapError{Resume: topic.Position{Offset: 5}}, errors.New("connection refused")
	p.sendErr = refused
	p.setReadErr(gap, 0)
	if !errors.Is(p.trouble(), gap) {
		t.Errorf("the status shows %q in place of the gap", p.trouble())
	}
	p.sendErr = refused
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := task.Skip(ctx, a0); !errors.Is(err, ErrNotStuck) || p.at.Offset != 0 {
		t.Errorf("the skip returned %v, at offset %d", err, p.at.Offset)
	}
}

func TestARecordThatReplacesABadOneIsNotBad(t *testing.T) {
	task := idleTask(t, 7)
	p := task.byID[a0]
	// The chunk of the second leader is decoded before that of the first.
	task.forgetReplaced(p, kafka.Chunk{From: 8, Next: topic.Position{Offset: 9, Epoch: 2}})
	task.forgetReplaced(p, kafka.Chunk{From: 7, Next: topic.Position{Offset: 8, Epoch: 1}})
	if len(p.at.Bad) > 0 {
		t.Errorf("offsets %v are still bad", p.at.Bad)
	}
	p.rule(7, errors.New("malformed"))
	task.forgetReplaced(p, kafka.Chunk{From: 7, Next: topic.Position{Offset: 8, Epoch: 1}})
	if len(p.at.Bad) != 1 {
		t.Error("reading the same record again made it good")
	}
}

func TestATableThatHangsLeavesOthersTheirAttempts(t *testing.T) {
	task := idleTask(t)
	for range maxAttempts {
		task.batches = append(task.batches, &batch{lane: task.byID[a0].lane})
	}
	s := task.sheets.take()
	task.sheets.put(s, 2, false)
	for _, p := range task.partitions {
		p.queue = []*piece{{partition: p.id, next: topic.Position{Offset: 1}, sheet: s}}
	}
	task.cut(t.Context(), &alarm{now: time.Now()})
	if a, b := task.byID[a0].at.Offset, task.byID[b0].at.Offset; a != 0 || b != 1 {
		t.Errorf("the offsets are %d and %d, want 0 and 1", a, b)
	}
}

func TestAnOrderSparesThePartsThatWereNeverSent(t *testing.T) {
	part := func(token string, touched bool, doubt error) *block {
		return &block{Block: coordinator.Block{Table: dbname.Table{Database: "db", Name: "t"}, Token: token}, touched: touched, doubt: doubt}
	}
	doubted, sent, unsent := part("1", true, errors.New("restarted")), part("2", true, nil), part("3", false, nil)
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
		if got := (&batch{blocks: c.blocks}).choose(c.table); !slices.Equal(got, c.want) {
			t.Errorf("%q of %d blocks chose %v, want %v", c.table, len(c.blocks), got, c.want)
		}
	}
}

func TestDeadLettersWhoseRecordsAreGoneCanBeGivenUp(t *testing.T) {
	task := idleTask(t, 2, 7)
	b := &batch{Batch: coordinator.Batch{ID: "b", Ranges: coordinator.Ranges{{Partition: a0, To: 5}}}, err: errors.New("a gap")}
	task.batches = []*batch{b}
	go func() {
		<-task.wake
		task.mu.Lock()
		defer task.mu.Unlock()
		task.saved.fire()
	}()
	if err := task.Resolve(t.Context(), "b", AssumeLanded, ""); err != nil || !task.lettersOut(b) || task.Metrics.Counts().Skipped != 1 {
		t.Errorf("got %v, and %d skipped", err, task.Metrics.Counts().Skipped)
	}
}

func TestOnlyARecordsOwnFaultIsSkipped(t *testing.T) {
	for cause, want := range map[error]bool{
		fault.Badf("malformed"):                true,
		fault.Skippablef("unknown schema id"):  true,
		fault.Setupf("no such table"):          false,
		noSkip{fault.Setupf("wrong password")}: false,
		errors.New("timeout"):                  false,
	} {
		if got := (&blocked{cause: cause}).skippable(); got != want {
			t.Errorf("%v: got %v", cause, got)
		}
	}
}

func TestACommitSharesTheWriteOfTheNextRecord(t *testing.T) {
	task, now := idleTask(t), time.Now()
	task.byID[a0].wanted, task.byID[b0].wanted = true, true
	writes := func(after time.Duration) bool {
		task.dirty = true
		return task.prepareWrite(&alarm{now: now.Add(after)}) != nil
	}
	if !writes(0) {
		t.Error("a commit waits, though no batch follows")
	}
	next := &batch{busy: true}
	task.batches = []*batch{next}
	if writes(0) || writes(commitPatience/2) || !writes(commitPatience) {
		t.Error("a commit does not wait for the next record, or waits too long")
	}
	if task.saved.next(); !writes(commitPatience) {
		t.Error("a write that is waited for is put off")
	}
	if next.recorded = true; !writes(commitPatience) {
		t.Error("a record is put off")
	}
}
