package faults

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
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
	// After so many faults all is mended, and every partition must catch up.
	faultsPerRound = 10
)

// A suite is a rig whose every server is its own, and can fail.
type suite struct {
	*rig
	brokers    *kafkatest.Fake
	server     *testbed.Process
	store      *clientv3.Client
	replicated bool
	// addresses are two ways to the server, and links each worker's ways to the members of etcd.
	addresses []*testbed.Proxy
	links     map[*workertest.Worker][]*testbed.Proxy
	// resolved counts the batches that were in doubt.
	resolved int
}

func TestFaults(t *testing.T) {
	t.Parallel()
	count, seed := setting(t, "MILLRACE_TEST_FAULTS", len(faults)), setting(t, "MILLRACE_TEST_SEED", 1)
	t.Logf("MILLRACE_TEST_FAULTS=%d MILLRACE_TEST_SEED=%d", count, seed)
	s := newSuite(t)
	stopResolving := s.resolveDoubts()
	defer stopResolving()

	dice := rand.New(rand.NewPCG(uint64(seed), 0))
	var deck []int
	var running sync.WaitGroup
	defer running.Wait()
	// Faults overlap unless they need the same thing.
	inUse := map[string]chan struct{}{}
	for n := 1; n <= count && !t.Failed(); n++ {
		if len(deck) == 0 {
			deck = dice.Perm(len(faults))
		}
		f, roll := faults[deck[0]], roll{s.workers[dice.IntN(len(s.workers))], rand.New(rand.NewPCG(dice.Uint64(), 0))}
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
			s.flows()
		}
	}
	running.Wait()
	s.verify()
	stopResolving()
	t.Logf("%d rows in %d inserts, of which %d were made to go wrong; replicated: %t; batches in doubt: %d",
		s.rows(), s.inserts.Inserts(), s.inserts.Faulted(), s.replicated, s.resolved)
}

func setting(t *testing.T, variable string, otherwise int) int {
	n, err := strconv.Atoi(cmp.Or(os.Getenv(variable), strconv.Itoa(otherwise)))
	if err != nil {
		t.Fatalf("%s: %v", variable, err)
	}
	return n
}

func newSuite(t *testing.T) *suite {
	s := &suite{brokers: kafkatest.NewFake(t, 3), links: map[*workertest.Worker][]*testbed.Proxy{}}
	server, replicated := chtest.NewRestartable(t)
	s.server, s.replicated = server.Process, replicated
	db := server.NewDB(t)
	if replicated {
		// Tokens that have left the window are removed by a clean-up, which by default can take minutes to come.
		db.Exec(fmt.Sprintf(createTable, "events", chtest.Replicated,
			"cleanup_delay_period = 1, max_cleanup_delay_period = 1, cleanup_delay_period_random_add = 0"))
	} else {
		db.Exec(fmt.Sprintf(createTable, "events", "MergeTree", plainWindow))
	}
	s.rig = newRigOn(t, etcdtest.NewCluster(t, 3), s.brokers.Cluster, db, suitePartitions)
	s.store = etcdtest.Dial(t, s.etcd.URLs())

	var urls []string
	for len(urls) == 0 || replicated && len(urls) < 2 {
		address := testbed.NewProxy(t, strings.TrimPrefix(s.inserts.URL, "http://"))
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
	s.must(s.call(http.MethodPut, "/config", s.config))
	s.flows()
	return s
}

// ask tries one worker after another until one does what is asked.
func (s *suite) ask(try func(context.Context, *workertest.Worker) error) error {
	turn := 0
	return testbed.Poll(s.t.Context(), func(ctx context.Context) error {
		// Patience grows, so that a frozen worker costs little and a slow machine still gets an answer.
		turn++
		ctx, cancel := context.WithTimeout(ctx, time.Second+time.Duration(turn)*200*time.Millisecond)
		defer cancel()
		return try(ctx, s.workers[turn%len(s.workers)])
	})
}

// call takes a path under the connector's.
func (s *suite) call(method, path string, body any) error {
	return s.ask(func(ctx context.Context, w *workertest.Worker) error {
		return w.Call(ctx, method, "/connectors/"+s.name+path, body, nil)
	})
}

func (s *suite) awaitCluster(holds func(clusterView) bool) error {
	return s.ask(func(ctx context.Context, w *workertest.Worker) error {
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

// resolveDoubts does an operator's job, which a restart makes for a table that is not replicated.
func (s *suite) resolveDoubts() (stop func()) {
	ctx, cancel := context.WithCancel(s.t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for turn := 0; ctx.Err() == nil; turn++ {
			ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
			s.resolveVia(ctx, s.workers[turn%len(s.workers)])
			cancel()
			time.Sleep(200 * time.Millisecond)
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

// resolveVia leaves what fails to the next turn.
func (s *suite) resolveVia(ctx context.Context, w *workertest.Worker) {
	var batches []struct {
		ID, State, Error string
		Ranges           []struct{ Partition, From, To int }
	}
	path := "/connectors/" + s.name + "/batches"
	_ = w.Call(ctx, http.MethodGet, path, nil, &batches)
	for _, b := range batches {
		if b.State != "in-doubt" {
			continue
		}
		if s.replicated {
			s.t.Errorf("on a Replicated table: %s", b.Error)
		}
		var ranges []string
		for _, r := range b.Ranges {
			ranges = append(ranges, fmt.Sprintf("_partition = %d AND _offset >= %d AND _offset < %d", r.Partition, r.From, r.To))
		}
		landed, err := s.db.Count(ctx, "SELECT count() FROM events WHERE stream != '"+foreign+"' AND ("+strings.Join(ranges, " OR ")+")")
		action := "resend-as-new"
		if landed > 0 {
			action = "assume-landed"
		}
		if err == nil && w.Call(ctx, http.MethodPost, path+"/"+b.ID+"/resolve", map[string]string{"action": action}, nil) == nil {
			s.resolved++
		}
	}
}
