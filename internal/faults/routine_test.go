package faults

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

var routineLayouts = []layout{
	{name: "plain"},
	{name: "plain with a summing view", summing: true},
	{name: "partitioned", partitioned: true},
	{name: "partitioned with a summing view", partitioned: true, summing: true},
	{name: "Replicated", replicated: true},
	{name: "Replicated with a summing view", replicated: true, summing: true},
}

// A routineEvent happens to all layouts at once. When run returns, every server is up again.
type routineEvent struct {
	name string
	// loss is drawn from the seed if it is empty.
	loss loss
	run  func(routineRun)
}

const serverCrash = "kill -9 of ClickHouse"

// An event that creates a view or drops it is listed twice, so that one pass through the list does both.
var routineEvents = []routineEvent{
	{"a clean restart of ClickHouse", noLoss, routineRun.restartServer},
	{"a clean restart of ClickHouse", lostReply, routineRun.restartServer},
	{"a clean restart of ClickHouse", swallowed, routineRun.restartServer},
	{serverCrash, noLoss, routineRun.killServer},
	{serverCrash, lostReply, routineRun.killServer},
	{serverCrash, swallowed, routineRun.killServer},
	{"a failover", "", routineRun.failOver},
	{"CREATE or DROP of a view", "", createOrDrop(viewWithTable)},
	{"CREATE or DROP of a view", "", createOrDrop(viewWithTable)},
	{"CREATE or DROP of a view with an inner table", "", createOrDrop(viewWithInnerTable)},
	{"CREATE or DROP of a view with an inner table", "", createOrDrop(viewWithInnerTable)},
	{"MODIFY QUERY", "", routineRun.modifyQuery},
	{"a clean restart of the worker", "", routineRun.restartWorker},
	{"kill -9 of the worker", "", routineRun.killWorker},
	{"pause and resume", "", routineRun.pause},
}

func TestRoutineEvents(t *testing.T) {
	testbed.Slow(t)
	count := setting(t, "MILLRACE_TEST_EVENTS", len(routineEvents))
	seed := setting(t, "MILLRACE_TEST_SEED", 1)
	t.Logf("MILLRACE_TEST_EVENTS=%d MILLRACE_TEST_SEED=%d", count, seed)
	u := newUnattended(t, chtest.Options{}, 10000, routineLayouts)

	random := rand.New(rand.NewPCG(uint64(seed), 0))
	var order []int
	happened := map[string]int{}
	crashes := 0
	for n := 1; n <= count && !t.Failed(); n++ {
		if len(order) == 0 {
			order = random.Perm(len(routineEvents))
		}
		event := routineEvents[order[0]]
		order = order[1:]
		if event.loss == "" {
			event.loss = losses[random.IntN(len(losses))]
		}
		name := fmt.Sprintf("%s, with %s", event.name, event.loss)
		t.Logf("%s event %d: %s", time.Now().Format("15:04:05.000"), n, name)
		event.run(routineRun{u, event.loss, random})
		u.catchUp(fmt.Sprintf("event %d (%s)", n, name), event.name == serverCrash)
		happened[name]++
		if event.name == serverCrash {
			crashes++
		}
	}

	u.verify()
	for _, name := range slices.Sorted(maps.Keys(happened)) {
		t.Logf("%3d times %s", happened[name], name)
	}
	for _, c := range u.connectors {
		if c.summing && !c.replicated {
			t.Logf("%s: %d holds in %d times %s", c.name, c.excusedHolds, crashes, serverCrash)
		}
	}
}

// A routineRun is one occurrence of an event.
type routineRun struct {
	*unattended
	loss   loss
	random *rand.Rand
}

func (r routineRun) loseInserts() (hangUp func()) {
	return r.lose(func(*connector) loss { return r.loss })
}

func (r routineRun) restartServer() {
	r.moveTo(0, func() {})
	hangUp := r.loseInserts()
	testbed.Must(r.t, r.servers[0].Stop())
	r.start(0, hangUp)
}

func (r routineRun) killServer() {
	r.moveTo(0, func() {})
	hangUp := r.loseInserts()
	// This spreads the kills over the steps of an insert.
	time.Sleep(time.Duration(r.random.IntN(20)) * time.Millisecond)
	r.servers[0].Kill()
	r.start(0, hangUp)
}

// failOver cuts the address of the replica in use. The layouts that have only one server just lose their inserts.
func (r routineRun) failOver() {
	from := r.random.IntN(2)
	r.moveTo(from, func() {})
	r.moveTo(1-from, r.loseInserts())
}

func createOrDrop(view extraView) func(routineRun) {
	return func(r routineRun) {
		_, exists := r.connectors[0].extraViews[view]
		if exists {
			// This is the last chance to check the view's table.
			for _, c := range r.connectors {
				r.check(c)
			}
		}
		defer r.loseInserts()()
		for _, c := range r.connectors {
			if exists {
				c.dropView(view)
			} else {
				c.addView(view, r.load.counts)
			}
		}
	}
}

// modifyQuery gives the summing views another query with the same result.
func (r routineRun) modifyQuery() {
	query := strings.Replace(sumsQuery, "GROUP BY", fmt.Sprintf("WHERE number > -%d GROUP BY", 1+r.random.IntN(1e6)), 1)
	defer r.loseInserts()()
	for _, c := range r.connectors {
		if c.summing {
			c.exec("ALTER TABLE summing MODIFY QUERY " + strings.Replace(query, "FROM ", "FROM "+c.database+".", 1))
		}
	}
}

func (r routineRun) restartWorker() {
	hangUp := r.loseInserts()
	r.worker.Signal(syscall.SIGTERM)
	hangUp()
	testbed.Must(r.t, r.worker.Wait())
	testbed.Must(r.t, r.worker.Restart(r.t.Context()))
}

func (r routineRun) killWorker() {
	hangUp := r.loseInserts()
	r.worker.Kill()
	hangUp()
	testbed.Must(r.t, r.worker.Restart(r.t.Context()))
}

func (r routineRun) pause() {
	hangUp := r.loseInserts()
	for _, c := range r.connectors {
		testbed.Must(r.t, r.worker.SendCommand(r.t.Context(), c.id(), "pause"))
	}
	hangUp()
	for _, c := range r.connectors {
		r.await(c, "it is paused", func() bool {
			status, _ := r.worker.Status(r.t.Context(), c.id())
			return status.Connector.State == "PAUSED" || r.inDoubt(c)
		})
	}
	for _, c := range r.connectors {
		testbed.Must(r.t, r.worker.SendCommand(r.t.Context(), c.id(), "resume"))
	}
}

// Writing so many parts takes too long for TestRoutineEvents.
func TestAnotherWriterNeedsNoOperator(t *testing.T) {
	testbed.Slow(t)
	layouts, lossOf := withEach([]loss{lostReply, swallowed},
		layout{name: "partitioned", partitioned: true},
		layout{name: "plain with a summing view", summing: true},
		layout{name: "Replicated", replicated: true})
	u := newUnattended(t, chtest.Options{}, 1000, layouts)
	hangUp := u.lose(lossOf)
	// Each row is a block, and takes one place in the window of every table. One insert of all 520 rows could take
	// longer than the test's client waits for a reply.
	var inserts []string
	for first := 0; first < 520; first += 52 {
		inserts = append(inserts, fmt.Sprintf("INSERT INTO events SELECT '%s', number FROM numbers(%d, 52) "+
			"SETTINGS max_block_size = 1, min_insert_block_size_rows = 1, min_insert_block_size_bytes = 1, "+
			"insert_deduplication_token = 'other %[2]d', deduplicate_blocks_in_dependent_materialized_views = 1",
			foreign, first))
	}
	var writers sync.WaitGroup
	for _, c := range u.connectors {
		writers.Go(func() {
			if err := c.replicas[0].Run(t.Context(), inserts...); err != nil {
				t.Errorf("%s: %v", c.name, err)
			}
		})
	}
	writers.Wait()
	for _, c := range u.connectors {
		blocks, err := c.replicas[0].Count(t.Context(),
			"SELECT uniqExact(_partition_id, _block_number) FROM events WHERE stream = '"+foreign+"'")
		if err != nil || blocks <= 500 {
			t.Fatalf("%s: the other writer wrote %d blocks, want over 500: %v", c.name, blocks, err)
		}
	}
	hangUp()
	u.catchUp("another writer used half of the window", false)
	u.verify()
}
