package coordinator

import (
	"encoding/json"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"millrace/coordinator/assign"
	"millrace/internal/dbname"
	"millrace/internal/testbed"
	"millrace/internal/testbed/etcdtest"
	"millrace/internal/topic"
)

// Clusters have stored what format-1.txt holds. If this fails, change the code and not the file.
func TestFormat1Opens(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.New(t)
	stored, lease := etcdtest.Load(t, etcd, "testdata/format-1.txt")
	expect := func(key string, got, want any) {
		t.Helper()
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s was read as\n%+v, want\n%+v", key, got, want)
		}
		// A release that writes it otherwise may not run beside the one before.
		if written, err := json.Marshal(got); string(written) != stored["/millrace/default/"+key] {
			t.Errorf("%s is written as %s, %v", key, written, err)
		}
	}
	c, _ := connect(etcd)
	watch(t, c)
	state := await(t, c, (*State).Known)
	p0, p1 := topic.Partition{Topic: "events"}, topic.Partition{Topic: "events", Number: 1}
	eight := time.Date(2027, 1, 2, 8, 0, 0, 0, time.UTC)
	expect("state/identity/", state.Identity, Identity{Format: 1, ID: "GOLDENCLUSTER", PeerKey: "not-a-secret"})
	expect("state/leader/", state.Leader, "a")
	expect("state/members/a", state.Members["a"], Member{
		Address: "127.0.0.1:1", Host: "one", Draining: true, HandingOver: true,
	})
	expect("state/connectors/c", state.Connectors["c"], Connector{
		Config: map[string]string{"name": "c", "topics": "events", "clickhouse.database": "golden"},
		Target: Running, Restarts: 2,
	})
	expect("state/plans/c", state.Plans["c"], assign.Plan{
		Tasks: []assign.Task{{Worker: "a", Partitions: assign.Set{p0, p1}}}, Pin: math.MaxUint64,
	})
	expect("state/ledgers/c", state.Ledgers["c"], Ledger{
		Parked: Checkpoints{p1: {Position: topic.Position{Offset: 1, Epoch: topic.NoEpoch}}},
		Held:   map[int]assign.Set{0: {p0}}, Active: assign.Set{p0, p1}, Started: true,
	})
	expect("state/pipes/p", state.Pipes["p"], Pipe{
		Connector: "c", SQL: "SELECT {n:UInt8}, {s:Nullable(String)}",
		Defaults: map[string]*string{"n": new("7"), "s": nil},
		User:     "reader", Password: "not-a-secret", SentTo: "ab12",
	})
	const large = 1<<53 + 1
	p7 := topic.Partition{Topic: "t", Number: 7}
	expect("state/ledgers/deleted", state.Ledgers["deleted"], Ledger{
		Parked: Checkpoints{p7: {
			Position: topic.Position{Offset: large, TopicID: "tid", Epoch: 4}, Bad: []int64{large, large + 3},
		}},
		Began:   Checkpoints{p7: {Position: topic.Position{Offset: 5}}},
		Rewinds: map[int]Checkpoints{2: {p7: {Position: topic.Position{Offset: 6}}}},
		Resets:  3, Replay: &Replay{Topic: "dlq", Until: 8},
		LateInsertGuards: []LateInsertGuard{{
			Table:      dbname.Table{Database: "d", Name: "n"},
			DedupState: json.RawMessage("{}"),
			Until:      eight.Add(4 * time.Minute),
		}},
	})

	// Disown must delete the stored owner key. Otherwise Own would wait for it for ever.
	session := &Session{cluster: c, id: "a", lease: lease}
	testbed.Must(t, session.Disown(t.Context(), "c", 0))
	if owner, err := etcd.Get(t.Context(), "/millrace/default/owners/c/0"); err != nil || owner.Count != 0 {
		t.Errorf("the owner key stays: %v", err)
	}
	_, journal := testWorker{Session: session, t: t}.own(0)
	configs := map[string]map[string]string{
		"0123456789abcdef": {"clickhouse.database": "golden", "clickhouse.table": "{topic}", "format": "json"},
	}
	expect("configs/c/0", journal.Configs, configs)
	_, dedupState, _ := strings.Cut(stored["/millrace/default/journals/c/0"], `"witness":`)
	dedupState, _, _ = strings.Cut(dedupState, `,"ranges"`)
	ranges := Ranges{{Partition: p0, From: 2, To: 4, Epoch: topic.NoEpoch}}
	checkpoints := Checkpoints{p0: {Position: topic.Position{Offset: 2, Epoch: topic.NoEpoch}}}
	expect("journals/c/0", journal, Journal{Write: "W", Checkpoints: checkpoints, Configs: configs, Batches: []Batch{{
		ID: "GOLDENBATCH", Time: eight, Generation: "0123456789abcdef", Bytes: 64, Ranges: ranges, Partial: true,
		Blocks: []Block{{
			Table:      dbname.Table{Database: "golden", Name: "events"},
			Token:      "9f2c4e6a8b0d1f3355779bbddff00112233445566778899aabbccddeeff01234",
			DedupState: json.RawMessage(dedupState), Ranges: ranges,
		}},
	}}})
}
