package faults

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/etcdtest"
	"millrace/internal/testbed/kafkatest"
	"millrace/internal/testbed/workertest"
)

const (
	suitePartitions = 9
	// After this many faults everything is repaired, and every partition must catch up.
	faultsPerRound = 10
)

// A suite is a rig that shares no server with other tests, so that any server can be made to fail.
type suite struct {
	*rig
	brokers *kafkatest.Fake
	store   *clientv3.Client
	// servers are two replicas where the release has real ones. The first is the rig's own.
	servers    []server
	replicated bool
	// addresses are the proxies to the servers, and links are each worker's proxies to the members of etcd.
	addresses []*testbed.Proxy
	links     map[*workertest.Worker][]*testbed.Proxy

	// mayDoubt is set during a fault that can put a block in doubt on any table.
	mayDoubt atomic.Bool
	// detaching keeps the operator from counting rows while they are detached, and taking them for missing.
	detaching sync.Mutex
	// damaged is set for each partition that has lost records, and so may show a gap.
	damaged [suitePartitions]atomic.Bool
	// resolved counts the batches that were in doubt, and skipped the gaps.
	resolved, skipped int
}

// server is one ClickHouse, with the proxy that makes its inserts go wrong.
type server struct {
	*testbed.Process
	chtest.Client
	inserts *chtest.Proxy
}

// suiteTables are the connector's table, and the one that a view fills from it.
var suiteTables = []string{"events", "copies"}

func TestFaults(t *testing.T) {
	testbed.Slow(t)
	count, seed := setting(t, "MILLRACE_TEST_FAULTS", len(faults)), setting(t, "MILLRACE_TEST_SEED", 1)
	t.Logf("MILLRACE_TEST_FAULTS=%d MILLRACE_TEST_SEED=%d", count, seed)
	s := newSuite(t)
	s.begin()
	stopOperating := s.operate()
	defer stopOperating()

	dice := rand.New(rand.NewPCG(uint64(seed), 0))
	var deck []int
	var running sync.WaitGroup
	defer running.Wait()
	// Faults run at the same time, unless they need the same thing for themselves.
	inUse := map[string]chan struct{}{}
	for n := 1; n <= count && !t.Failed(); n++ {
		if len(deck) == 0 {
			deck = dice.Perm(len(faults))
		}
		f, roll := faults[deck[0]], faultRand{s.workers[dice.IntN(len(s.workers))], rand.New(rand.NewPCG(dice.Uint64(), 0))}
		deck = deck[1:]
		done := make(chan struct{})
		for _, need := range f.needs {
			if need == theLeader {
				roll.worker = s.leader()
			}
			if need == theLeader || need == aWorker {
				need = roll.worker.Addr
			}
			if busy := inUse[need]; busy != nil {
				<-busy
			}
			inUse[need] = done
		}
		t.Logf("%s fault %d: %s (%s)", time.Now().Format("15:04:05.000"), n, f.name, roll.worker.Addr)
		running.Go(func() {
			defer close(done)
			if err := f.run(s, roll); err != nil {
				t.Errorf("fault %d, %s: %v", n, f.name, err)
			}
		})
		time.Sleep(time.Duration(dice.IntN(800)) * time.Millisecond)
		if n%faultsPerRound == 0 {
			running.Wait()
			s.awaitCaughtUp()
		}
	}
	running.Wait()
	s.must(s.checkTables())
	stopOperating()
	t.Logf("%d rows in %d inserts, of which %d were made to go wrong; servers: %d; replicated: %t; "+
		"batches in doubt: %d; gaps: %d",
		s.rows(), s.sum((*chtest.Proxy).Inserts), s.sum((*chtest.Proxy).Faulted), len(s.servers), s.replicated,
		s.resolved, s.skipped)
}

func TestTheSuiteFailsWithoutTokens(t *testing.T) {
	testbed.Slow(t)
	s := newSuite(t)
	// A table that shows which records it has would not need tokens.
	s.must(s.sql("ALTER TABLE events DROP COLUMN _partition, DROP COLUMN _offset SETTINGS alter_sync = 2"))
	for _, server := range s.servers {
		server.inserts.Strip("insert_deduplication_token")
	}
	s.begin()
	gate := chtest.NewGate(t)
	s.inject(1, gate.HoldReply)
	testbed.Eventually(t, "an insert has landed unanswered", func() bool { return gate.Held() > 0 })
	// The resend then has other bytes, so no release can tell it by a hash of what was sent.
	s.must(s.sql("ALTER TABLE events ADD COLUMN IF NOT EXISTS _timestamp DateTime SETTINGS alter_sync = 2"))
	s.hangUp()
	gate.Open()
	if err := s.checkTables(); !errors.Is(err, errDoubled) {
		t.Fatalf("got %v, want a doubled row", err)
	}
}

// checkTables ends the load, and checks every table on every server.
func (s *suite) checkTables() error {
	s.load.stop()
	for _, table := range suiteTables {
		if err := s.awaitRows(table); err != nil {
			return err
		}
	}
	for _, server := range s.servers {
		if err := s.syncReplica(s.t.Context(), server); err != nil {
			return err
		}
		for _, table := range suiteTables {
			if err := s.checkOn(server.Client, table); err != nil {
				return err
			}
		}
	}
	return nil
}

// syncReplica waits until a server has the parts of the other.
func (s *suite) syncReplica(ctx context.Context, server server) error {
	if len(s.servers) == 1 {
		return nil
	}
	return server.Run(ctx, "SYSTEM SYNC REPLICA "+s.db.Name+".events LIGHTWEIGHT",
		"SYSTEM SYNC REPLICA "+s.db.Name+".copies LIGHTWEIGHT")
}

func (s *suite) sum(count func(*chtest.Proxy) int) (sum int) {
	for _, server := range s.servers {
		sum += count(server.inserts)
	}
	return sum
}

func setting(t *testing.T, variable string, otherwise int) int {
	n, err := strconv.Atoi(cmp.Or(os.Getenv(variable), strconv.Itoa(otherwise)))
	if err != nil {
		t.Fatalf("%s: %v", variable, err)
	}
	return n
}

// newSuite starts the servers and the workers, but no connector.
func newSuite(t *testing.T) *suite {
	s := &suite{brokers: kafkatest.NewFake(t, 3), links: map[*workertest.Worker][]*testbed.Proxy{}}
	first, replicated := chtest.NewRestartable(t)
	db := first.NewDB(t)
	s.replicated = replicated
	s.rig = newRigOn(t, etcdtest.NewCluster(t, 3), s.brokers.Cluster, db, suitePartitions)
	s.store = etcdtest.Dial(t, s.etcd.URLs())
	s.servers = []server{{first.Process, db.Client, s.inserts}}
	if (chtest.Replicas{db}).CanFetch() {
		second := chtest.NewReplica(t, chtest.Options{})
		s.must(second.Run(t.Context(), "CREATE DATABASE "+db.Name))
		s.servers = append(s.servers, server{
			second.Process, chtest.Client{URL: second.URL, Database: db.Name}, chtest.NewProxy(t, second.URL),
		})
	}
	s.createTables()

	var urls []string
	for len(urls) == 0 || replicated && len(urls) < 2 {
		address := testbed.NewProxy(t, strings.TrimPrefix(s.servers[len(urls)%len(s.servers)].inserts.URL, "http://"))
		s.addresses, urls = append(s.addresses, address), append(urls, "http://"+address.Addr)
	}
	s.config["clickhouse.url"], s.config["batch.max.ms"] = strings.Join(urls, ","), "150"
	for range 3 {
		var links []*testbed.Proxy
		var addrs []string
		for _, member := range s.etcd.Members {
			link := testbed.NewProxy(t, member.Addr)
			links, addrs = append(links, link), append(addrs, link.Addr)
		}
		s.links[s.join("--etcd", strings.Join(addrs, ","), "--lease-ttl", "2s")] = links
	}
	return s
}

// createTables gives each row of events a random column, so that the server cannot tell a resend
// by a hash of the rows. The view's table has no origin columns either, and depends on tokens alone.
func (s *suite) createTables() {
	engine, settings := "MergeTree", plainWindow
	if s.replicated {
		// Tokens that have left the window are removed by a clean-up, which by default can take minutes to come.
		engine = chtest.Replicated
		settings = "replicated_deduplication_window = 10000, cleanup_delay_period = 1, max_cleanup_delay_period = 1, " +
			"cleanup_delay_period_random_add = 0"
	}
	const origin = "_partition UInt32, _offset UInt64"
	// Before 25.5, a view's tokens hold its UUID.
	viewID := s.db.Text("SELECT generateUUIDv4()")
	for _, server := range s.servers {
		s.must(server.Run(s.t.Context(),
			strings.Replace(fmt.Sprintf(createTable, "events", engine, settings), origin,
				origin+", noise UInt64 MATERIALIZED rand64()", 1),
			strings.Replace(fmt.Sprintf(createTable, "copies", engine, settings), ", "+origin, "", 1),
			"CREATE MATERIALIZED VIEW copying UUID '"+viewID+"' TO copies AS SELECT stream, number FROM events"))
	}
}

// begin creates the connector, and waits until it loads.
func (s *suite) begin() {
	s.must(s.call(http.MethodPut, "/config", s.config))
	s.awaitCaughtUp()
}

// onAnyWorker tries a request on one worker after another, until it succeeds on one.
func (s *suite) onAnyWorker(try func(context.Context, *workertest.Worker) error) error {
	turn := 0
	return testbed.Poll(s.t.Context(), func(ctx context.Context) error {
		// The timeout grows, so that a frozen worker costs little time and a slow machine still gets an answer.
		turn++
		ctx, cancel := context.WithTimeout(ctx, time.Second+time.Duration(turn*turn)*100*time.Millisecond)
		defer cancel()
		return try(ctx, s.workers[turn%len(s.workers)])
	})
}

// call requests a path under the connector's own.
func (s *suite) call(method, path string, body any) error {
	return s.onAnyWorker(func(ctx context.Context, w *workertest.Worker) error {
		return w.Call(ctx, method, "/connectors/"+s.name+path, body, nil)
	})
}

func (s *suite) awaitCluster(holds func(clusterView) bool) error {
	return s.onAnyWorker(func(ctx context.Context, w *workertest.Worker) error {
		view, err := viewOf(ctx, w)
		if err == nil && (view.Error != "" || !holds(view)) {
			return fmt.Errorf("the cluster is %+v", view)
		}
		return err
	})
}

func (s *suite) leader() (leader *workertest.Worker) {
	s.must(s.awaitCluster(func(view clusterView) bool {
		for _, w := range s.workers {
			if w.Addr == view.Leader {
				leader = w
			}
		}
		return leader != nil
	}))
	return leader
}

// sql runs statements that can be repeated, until the server takes them.
func (s *suite) sql(statements ...string) error {
	return testbed.Poll(s.t.Context(), func(ctx context.Context) error { return s.db.Run(ctx, statements...) })
}
