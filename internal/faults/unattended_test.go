package faults

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/kafkatest"
	"millrace/internal/testbed/workertest"
)

// A block that stays in doubt for this long, with every server up, is a hold. It is two of a task's longest back-offs.
const holdAfter = 6 * time.Second

// A connector that takes this long to catch up is described in the test's log. A busy machine can cause that too.
const longWait = 15 * time.Second

// unattended is one worker that loads one topic into several layouts on two servers, with no operator.
// The tables that are not replicated are on the first server.
type unattended struct {
	t          *testing.T
	topic      string
	load       *load
	worker     *workertest.Worker
	servers    []*chtest.Server
	connectors []*connector
	// committed is what every connector had committed when they last caught up.
	committed counts
}

// A connector loads one layout.
type connector struct {
	*tables
	// routes has an entry for each replica.
	routes []route
	// lost counts the inserts that were made to fail, and inFlight those that were under way when an event began.
	lost, inFlight int
	// excusedHolds are those that the guarantee allows.
	excusedHolds, otherHolds int
}

// id is the connector's name in the API. It changes when the layout begins again in new tables.
func (c *connector) id() string { return c.database }

// A route leads from a connector to a server, through an address that can be cut.
type route struct {
	address *testbed.Proxy
	inserts *chtest.Proxy
}

func (c *connector) count(of func(*chtest.Proxy) int) (sum int) {
	for _, r := range c.routes {
		sum += of(r.inserts)
	}
	return sum
}

func newUnattended(t *testing.T, options chtest.Options, window int, layouts []layout) *unattended {
	// A clean stop waits for the other replica's idle connections, which by default last 30 seconds.
	options.Config += "<keep_alive_timeout>1</keep_alive_timeout>"
	u := &unattended{t: t, servers: []*chtest.Server{chtest.NewReplica(t, options), chtest.NewReplica(t, options)}}
	etcd, err := sharedEtcd()
	testbed.Must(t, err)
	kafka := kafkatest.Shared(t)
	u.topic = kafka.Topic(t, 2)
	u.worker = workertest.New(t, "--etcd", etcd.URLs(), "--cluster", testbed.Unique("c"), "--kafka", kafka.Brokers())
	u.load = startLoad(t, kafka)
	u.load.feed(u.topic, 1, 2)
	for _, l := range layouts {
		c := &connector{tables: newTables(t, l, window, u.servers...)}
		for _, replica := range c.replicas {
			inserts := chtest.NewProxy(t, replica.URL)
			c.routes = append(c.routes, route{testbed.NewProxy(t, strings.TrimPrefix(inserts.URL, "http://")), inserts})
		}
		u.connectors = append(u.connectors, c)
	}
	for _, c := range u.connectors {
		u.create(c)
	}
	u.catchUp("the start", false)
	return u
}

func (u *unattended) create(c *connector) {
	var urls []string
	for _, r := range c.routes {
		urls = append(urls, "http://"+r.address.Addr)
	}
	testbed.Must(u.t, u.worker.Create(u.t.Context(), c.id(), map[string]string{
		"topics": u.topic, "batch.max.ms": "300", "table.prepare": "true",
		"clickhouse.url": strings.Join(urls, ","), "clickhouse.database": c.database, "clickhouse.table": "events",
	}))
}

// A loss is what happens to an insert just before an event.
type loss string

const (
	noLoss    loss = "ordinary load"
	lostReply loss = "a lost reply"
	swallowed loss = "a swallowed insert"
)

var losses = []loss{noLoss, lostReply, swallowed}

// withEach returns every layout once for each loss, and says which loss a connector of those layouts is to meet.
func withEach(losses []loss, bases ...layout) (layouts []layout, lossOf func(*connector) loss) {
	byName := map[string]loss{}
	for _, base := range bases {
		for _, loss := range losses {
			l := base
			l.name = fmt.Sprintf("%s, with %s", base.name, loss)
			layouts = append(layouts, l)
			byName[l.name] = loss
		}
	}
	return layouts, func(c *connector) loss { return byName[c.name] }
}

// fault keeps whole inserts waiting at the gate, and then hangs up on them.
func (l loss) fault(gate *chtest.Gate) chtest.Fault {
	return func(_ http.ResponseWriter, r *http.Request, server http.Handler) {
		if l == lostReply {
			gate.HoldReply(httptest.NewRecorder(), r, server)
		} else {
			gate.Hold(httptest.NewRecorder(), r, http.NotFoundHandler())
		}
		panic(http.ErrAbortHandler)
	}
}

// lose returns when an insert of each connector has met its loss. The worker waits for their replies until hangUp, so
// nothing is resent before the event.
func (u *unattended) lose(lossOf func(*connector) loss) (hangUp func()) {
	gates := map[*connector]*chtest.Gate{}
	for _, c := range u.connectors {
		if l := lossOf(c); l != noLoss {
			gates[c] = chtest.NewGate(u.t)
			for _, r := range c.routes {
				r.inserts.Inject(chtest.Always, l.fault(gates[c]))
			}
		}
	}
	for c, gate := range gates {
		u.await(c, "an insert is lost", func() bool { return gate.Held() > 0 || u.inDoubt(c) })
		for _, r := range c.routes {
			r.inserts.Heal()
		}
		c.lost += gate.Held()
	}
	testbed.Eventually(u.t, "an insert is under way", func() bool {
		return slices.ContainsFunc(u.connectors, func(c *connector) bool { return c.count((*chtest.Proxy).UnderWay) > 0 })
	})
	for _, c := range u.connectors {
		c.inFlight += c.count((*chtest.Proxy).UnderWay)
	}
	return func() {
		for _, gate := range gates {
			gate.Open()
		}
	}
}

// moveTo cuts the other server's address until the Replicated layouts insert on this one. It calls whenCut first.
// A block may have to wait for the replica of its first attempt, so the address comes back after a while in any case.
func (u *unattended) moveTo(server int, whenCut func()) {
	before := map[*connector]int{}
	for _, c := range u.connectors {
		if c.replicated {
			before[c] = c.routes[server].inserts.Inserts()
			c.routes[1-server].address.Cut()
			defer c.routes[1-server].address.Restore()
		}
	}
	whenCut()
	ctx, cancel := context.WithTimeout(u.t.Context(), 3*time.Second)
	defer cancel()
	_ = testbed.Poll(ctx, func(context.Context) error {
		for c, inserts := range before {
			if c.routes[server].inserts.Inserts() == inserts {
				return errors.New("no insert has come")
			}
		}
		return nil
	})
}

// start starts a server that is down, and waits until its tables take inserts. It calls whileDown first.
func (u *unattended) start(index int, whileDown func()) {
	// Otherwise the proxies would take whole inserts for the server, and each of those might have landed.
	for _, c := range u.connectors {
		if index < len(c.routes) {
			c.routes[index].address.Cut()
			defer c.routes[index].address.Restore()
		}
	}
	whileDown()
	server := u.servers[index]
	testbed.Must(u.t, server.Restart(u.t.Context()))
	testbed.Eventually(u.t, "no replica is read-only", func() bool {
		readOnly, err := server.Count(u.t.Context(), "SELECT countIf(is_readonly) FROM system.replicas")
		return err == nil && readOnly == 0
	})
}

func (u *unattended) await(c *connector, what string, holds func() bool) {
	u.t.Helper()
	err := testbed.Poll(u.t.Context(), func(context.Context) error {
		if holds() {
			return nil
		}
		return errors.New("it never happened")
	})
	if err != nil {
		u.t.Fatalf("%s: waiting until %s: %v\n%s", c.name, what, err, u.describe(c))
	}
}

func (u *unattended) inDoubt(c *connector) bool {
	batches, _ := u.worker.Batches(u.t.Context(), c.id())
	return slices.ContainsFunc(batches, func(b workertest.Batch) bool { return b.State == "in-doubt" })
}

// hasCommitted relies on each message's number being its offset.
func (u *unattended) hasCommitted(c *connector, want counts) bool {
	partitions, _ := u.worker.Partitions(u.t.Context(), c.id())
	return len(partitions) > 0 && !slices.ContainsFunc(partitions, func(p workertest.Partition) bool {
		return p.Offset < int64(want[streamName(p.Topic, p.Partition)])
	})
}

// catchUp waits until every connector has committed all that was produced before the call, and deals with holds.
// crashed says that the event was kill -9 of the first server.
func (u *unattended) catchUp(event string, crashed bool) {
	want := u.load.counts()
	// The connectors are watched together, so that several holds take no longer than one.
	behind := slices.Clone(u.connectors)
	doubtSince := map[*connector]time.Time{}
	isHeld := func(c *connector) bool {
		switch {
		case !u.inDoubt(c):
			delete(doubtSince, c)
		case doubtSince[c].IsZero():
			doubtSince[c] = time.Now()
		default:
			return time.Since(doubtSince[c]) > holdAfter
		}
		return false
	}
	for len(behind) > 0 {
		first := behind[0]
		began := time.Now()
		var held []*connector
		u.await(first, "it has caught up after "+event, func() bool {
			behind = slices.DeleteFunc(behind, func(c *connector) bool { return u.hasCommitted(c, want) })
			for _, c := range behind {
				if isHeld(c) {
					held = append(held, c)
				}
			}
			return len(held) > 0 || !slices.Contains(behind, first)
		})
		if waited := time.Since(began); waited > longWait {
			u.t.Logf("%s: WAITED %s after %s\n%s", first.name, waited.Round(time.Second), event, u.describe(first))
		}
		for _, c := range held {
			u.noteHold(c, event, crashed)
			u.beginAgain(c)
			delete(doubtSince, c)
		}
	}
	u.committed = want
}

func (u *unattended) noteHold(c *connector, event string, crashed bool) {
	if crashed && c.summing && !c.replicated {
		c.excusedHolds++
		batches, _ := u.worker.Batches(u.t.Context(), c.id())
		u.t.Logf("%s: a hold that is allowed after %s: %+v", c.name, event, batches)
		return
	}
	c.otherHolds++
	report := u.t.Errorf
	if os.Getenv("MILLRACE_TEST_HOLDS") == "log" {
		report = u.t.Logf
	}
	report("%s: HOLD after %s\n%s", c.name, event, u.describe(c))
}

// describe returns a connector's status, its pending batches and the end of its log.
func (u *unattended) describe(c *connector) string {
	var text strings.Builder
	for _, path := range []string{"/status", "/batches"} {
		_, reply, err := u.worker.Raw(u.t.Context(), http.MethodGet, "/connectors/"+c.id()+path, nil)
		if err != nil {
			reply = []byte(err.Error())
		}
		fmt.Fprintf(&text, "GET %s: %s\n", path, strings.TrimSpace(string(reply)))
	}
	log := slices.DeleteFunc(strings.Split(u.worker.Log(), "\n"), func(line string) bool {
		return !strings.Contains(line, c.id())
	})
	return text.String() + "its log ends:\n" + strings.Join(log[max(0, len(log)-15):], "\n")
}

// beginAgain gets past a hold. It checks the tables, and loads the whole topic into new ones.
func (u *unattended) beginAgain(c *connector) {
	u.check(c)
	// A connector is not deleted while it has a pending batch. The decision is of no account, as its tables are dropped.
	batches, err := u.worker.Batches(u.t.Context(), c.id())
	testbed.Must(u.t, err)
	for _, b := range batches {
		// This fails if the batch has finished meanwhile.
		_ = u.worker.Call(u.t.Context(), http.MethodPost, "/connectors/"+c.id()+"/batches/"+b.ID+"/resolve",
			map[string]string{"action": "assume-landed"}, nil)
	}
	testbed.Must(u.t, u.worker.Delete(u.t.Context(), c.id()))
	old := c.tables
	old.exec("DROP DATABASE " + old.database + " SYNC")
	c.tables = newTables(u.t, old.layout, old.window, u.servers...)
	for view := range old.extraViews {
		c.addView(view, func() counts { return nil })
	}
	u.create(c)
}

func (u *unattended) check(c *connector) {
	if err := c.check(u.committed, u.load.counts); err != nil {
		u.t.Errorf("%v\n%s", err, u.describe(c))
	}
}

// verify ends the load, checks every table, and logs each layout's totals.
func (u *unattended) verify() {
	u.load.stop()
	u.catchUp("the end of the load", false)
	rows := 0
	for _, count := range u.committed {
		rows += count
	}
	for _, c := range u.connectors {
		u.check(c)
		u.t.Logf("%s: %d rows in %d inserts; %d were in flight at an event, and %d were made to fail; "+
			"holds: %d allowed, %d others",
			c.name, rows, c.count((*chtest.Proxy).Inserts), c.inFlight, c.lost, c.excusedHolds, c.otherHolds)
	}
}
