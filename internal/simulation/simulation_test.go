package simulation

import (
	"context"
	"flag"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"millrace/connectors"
	"millrace/connectors/clickhouse"
	"millrace/connectors/kafka"
	"millrace/coordinator"
	"millrace/internal/dbname"
	"millrace/internal/testbed"
	"millrace/internal/topic"
	"millrace/worker/scan"
	"millrace/worker/task"
)

var (
	schedules = flag.Uint64("schedules", defaultSchedules(), "how many schedules to run")
	onlySeed  = flag.Uint64("seed", 0, "run only this schedule, and log its trace")
)

func defaultSchedules() uint64 {
	if testbed.RunsSlowTests() {
		return 1000
	}
	return 200
}

func TestMain(m *testing.M) {
	// request.goroutineOrder needs goroutines to be numbered in the order of their creation.
	runtime.GOMAXPROCS(1)
	os.Exit(m.Run())
}

func simulate(t *testing.T, seed uint64, play func(*world)) (w *world) {
	defer func() {
		if p := recover(); p != nil {
			t.Fatalf("seed %d: %v", seed, p)
		}
	}()
	synctest.Test(t, func(*testing.T) {
		w = newWorld(seed)
		play(w)
	})
	return w
}

func traced(w *world) {
	w.trace = []string{}
	w.play()
}

// states must each be reached by one schedule in 200 at least, or the checks prove little.
var states = []string{
	// States of the protocol.
	"resend", "deduplicated", "withdraw", "split", "partial batch", "too wide", "columns changed", "bisection",
	"refused by row", "doubt", "resend-as-new", "assume-landed", "found in the query log", "token kept, part lost",
	"late-insert guard", "waiting for a late insert", "ATTACH PARTITION", "failover between replicas", "view made again",
	"all rows found", "some rows found", "found in the part log", "insert into one table", "view rejects a row",
	"dead letter of a partly loaded record", "crash", "takeover of a batch",
	"resend under an old config", "write fenced", "insert fenced", "park", "dead letter", "skip", "replayed", "rewind",
	"one partition's problem", "one table's problem",
	// Faults and events.
	"death", "freeze", "freeze before the fence", "freeze after the fence", "slow network", "etcd error", "broker error",
	"dead letters fail", "refused connection", "cut reply", "late insert", "partial insert", "too many parts",
	"proxy limit", "crash in an insert", "config change", "alter", "restart", "another writer", "compaction", "replay",
	"drain", "pause", "offset set", "bad record",
	// Gaps in a log.
	"truncation", "truncation under a batch", "gap: truncated", "retention", "retention under a batch", "gap: deleted",
}

func TestSchedules(t *testing.T) {
	if *onlySeed != 0 {
		w := simulate(t, *onlySeed, traced)
		t.Log("\n" + strings.Join(w.trace, "\n"))
		if w.violation != nil {
			t.Fatal(*w.violation)
		}
		return
	}
	reached := map[string]uint64{}
	failures := 0
	for seed := uint64(1); seed <= *schedules && failures < 10; seed++ {
		w := simulate(t, seed, (*world).play)
		if w.violation != nil {
			failures++
			t.Errorf("-seed %d: %s: %s", seed, w.violation.kind, w.violation.text)
		}
		for state := range w.reached {
			reached[state]++
		}
	}
	t.Log("schedules by state reached:", reached)
	for _, state := range states {
		if failures == 0 && reached[state] < *schedules/200 {
			t.Errorf("only %d schedules reached %q", reached[state], state)
		}
	}
}

// noFence lets every insert through.
type noFence struct{ task.Store }

func (noFence) Fence(context.Context) error { return nil }

// noDedupState hides the deduplication windows, so that every resend looks safe.
type noDedupState struct{ task.Sink }

func withoutWindows(state clickhouse.TableState, err error) (clickhouse.TableState, error) {
	state.Dedup.Tables = slices.Clone(state.Dedup.Tables)
	for i := range state.Dedup.Tables {
		state.Dedup.Tables[i].Count = 0
		state.Dedup.Tables[i].Seconds = 0
	}
	return state, err
}

func (s noDedupState) Inspect(ctx context.Context, name dbname.Table, since time.Time) (clickhouse.TableState, error) {
	return withoutWindows(s.Sink.Inspect(ctx, name, since))
}

func (s noDedupState) InspectNow(ctx context.Context, name dbname.Table) (clickhouse.TableState, error) {
	return withoutWindows(s.Sink.InspectNow(ctx, name))
}

func (s noDedupState) InspectForResend(
	ctx context.Context, name dbname.Table, _ clickhouse.DedupState,
) (clickhouse.TableState, error) {
	return s.InspectNow(ctx, name)
}

// noEpochs reads from an offset, whatever the log held before it.
type noEpochs struct{ task.Source }

func (s noEpochs) NewReader(c kafka.Consumer) scan.Reader { return offsetReader{s.Source.NewReader(c)} }

type offsetReader struct{ scan.Reader }

func (r offsetReader) Seek(p topic.Partition, at topic.Position, tag uint64) {
	r.Reader.Seek(p, topic.Position{Offset: at.Offset, Epoch: topic.NoEpoch}, tag)
}

// noHistory never learns of a DETACH.
type noHistory struct{ task.Sink }

func (noHistory) CheckHistory(context.Context, clickhouse.TableState, clickhouse.DedupState) error {
	return nil
}

// credulous changes the evidence, so that something counts as proof which is none.
type credulous struct {
	task.Sink
	change func(*clickhouse.Evidence)
}

func (s credulous) FindBlock(ctx context.Context, search clickhouse.Search) ([]clickhouse.Evidence, error) {
	evidence, err := s.Sink.FindBlock(ctx, search)
	for i := range evidence {
		s.change(&evidence[i])
	}
	return evidence, err
}

func withEvidence(change func(*clickhouse.Evidence)) func(*task.Options) {
	return func(o *task.Options) {
		open := o.OpenSink
		o.OpenSink = func(c *connectors.Config) task.Sink { return credulous{open(c), change} }
	}
}

func TestChecksFailWithoutASafeguard(t *testing.T) {
	testbed.Slow(t)
	for name, sabotage := range map[string]func(*task.Options){
		"fence": func(o *task.Options) { o.Store = noFence{o.Store} },
		"deduplication state": func(o *task.Options) {
			open := o.OpenSink
			o.OpenSink = func(c *connectors.Config) task.Sink { return noDedupState{open(c)} }
		},
		"absence after a TTL": withEvidence(func(e *clickhouse.Evidence) {
			if e.MayHideRows == expiredByTTL {
				e.MayHideRows = ""
			}
		}),
		"presence of equal rows": withEvidence(func(e *clickhouse.Evidence) {
			for i := range e.Partitions {
				e.Partitions[i].Identified = true
			}
		}),
		"a part log with a gap": withEvidence(func(e *clickhouse.Evidence) { e.LogGap = "" }),
		"recorded epochs":       func(o *task.Options) { o.Source = noEpochs{o.Source} },
		"history": func(o *task.Options) {
			open := o.OpenSink
			o.OpenSink = func(c *connectors.Config) task.Sink { return noHistory{open(c)} }
		},
		"recorded ranges": func(o *task.Options) { o.Journal = coordinator.Journal{Checkpoints: o.Journal.Checkpoints} },
	} {
		t.Run(name, func(t *testing.T) {
			play := func(w *world) {
				// Few schedules freeze a worker just before the fence, and for as long as a table remembers a token.
				if name == "fence" {
					w.forced["freeze before the fence"] = 1
				}
				w.play()
			}
			for seed := uint64(1); seed <= 1000; seed++ {
				v := simulate(t, seed, func(w *world) {
					w.sabotage = sabotage
					play(w)
				}).violation
				lostOrRepeated := v != nil && (v.kind == "repeat" || v.kind == "loss")
				if lostOrRepeated && simulate(t, seed, play).violation == nil {
					t.Logf("seed %d: %s", seed, v.text)
					return
				}
			}
			t.Error("no row was lost or repeated")
		})
	}
}
