package faults

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/workertest"
)

// These are the things that a fault can need for itself, so that no other fault uses them meanwhile.
const (
	aWorker, theLeader           = "a worker", "the leader"
	theConnector, theInserts     = "the connector", "the inserts"
	theServer, theKafka, theEtcd = "ClickHouse", "Kafka", "etcd"
)

// A fault breaks something, and has repaired it when it returns.
type fault struct {
	name  string
	needs []string
	run   func(*suite, faultRand) error
}

var faults = []fault{
	{"kill -9 of a worker", []string{aWorker}, (*suite).killWorker},
	{"kill -9 of the leader", []string{theLeader}, (*suite).killWorker},
	{"SIGTERM", []string{aWorker}, (*suite).endWorker},
	{"SIGSTOP past the lease", []string{aWorker}, (*suite).freezeWorker},
	{"SIGSTOP past the token window", []string{aWorker, theConnector, theInserts, theServer}, (*suite).freezePastWindow},
	{"a worker cut off from etcd", []string{aWorker}, (*suite).cutOffWorker},
	{"lost replies of etcd", []string{aWorker}, (*suite).loseEtcdReplies},
	{"a drain", []string{aWorker}, (*suite).drain},
	{"lost inserts and replies", []string{theInserts}, (*suite).loseInserts},
	{"an insert that lands late", []string{theInserts, theServer}, (*suite).landLate},
	{"an address of ClickHouse down", []string{theInserts}, (*suite).cutAddress},
	{"kill -9 of ClickHouse", []string{theServer}, (*suite).killServer},
	{"a failover after a lost reply", []string{theInserts, theServer}, (*suite).failOver},
	{
		"DETACH and ATTACH PARTITION after a lost reply",
		[]string{theConnector, theInserts, theServer, theKafka}, (*suite).reattach,
	},
	{"ADD COLUMN", []string{theServer}, (*suite).addColumn},
	{"another writer", []string{theServer}, (*suite).writeBeside},
	{"a restart of the brokers", []string{theKafka}, (*suite).restartBrokers},
	{"new Kafka leaders", []string{theKafka}, (*suite).moveLeaders},
	{"a truncated log", []string{theKafka, theInserts}, (*suite).truncateLog},
	{"retention of unread records", []string{theKafka, theInserts}, (*suite).expireRecords},
	{"transactions", []string{theKafka}, (*suite).transact},
	{"kill -9 of etcd members", []string{theEtcd}, (*suite).killEtcd},
	{"SIGSTOP of an etcd member", []string{theEtcd}, (*suite).freezeEtcd},
	{"a rebalance", []string{theConnector}, (*suite).rebalance},
	{"a pause or a stop", []string{theConnector}, (*suite).pause},
	{"a config update", []string{theConnector}, (*suite).reconfigure},
}

// A faultRand is one fault's source of random numbers, derived from the suite's seed.
type faultRand struct {
	worker *workertest.Worker
	*rand.Rand
}

func (r faultRand) heads() bool { return r.IntN(2) == 0 }

// linger lets a fault last for a random time, up to a limit.
func (r faultRand) linger(limit time.Duration) { time.Sleep(time.Duration(r.Int64N(int64(limit)))) }

// awaitLeaseEnd asks etcd itself, because every other worker may be out of action too.
func (s *suite) awaitLeaseEnd(w *workertest.Worker) error {
	return testbed.Poll(s.t.Context(), func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
		defer cancel()
		reply, err := s.store.Get(ctx, "/millrace/"+s.name+"/state/members/"+w.Addr)
		if err == nil && reply.Count > 0 {
			return fmt.Errorf("%s keeps its lease", w.Addr)
		}
		return err
	})
}

// slowEtcd slows a worker's connection to etcd. The next fault is then likely to hit between recording a batch and
// committing it.
func (s *suite) slowEtcd(r faultRand) (restore func()) {
	s.eachLink(r.worker, func(link *testbed.Proxy) { link.Delay(60 * time.Millisecond) })
	r.linger(time.Second)
	return func() { s.eachLink(r.worker, (*testbed.Proxy).Restore) }
}

func (s *suite) eachLink(w *workertest.Worker, do func(*testbed.Proxy)) {
	for _, link := range s.links[w] {
		do(link)
	}
}

func (s *suite) killWorker(r faultRand) (err error) {
	restore := s.slowEtcd(r)
	r.worker.Kill()
	if restore(); r.heads() {
		err = s.awaitLeaseEnd(r.worker)
	}
	return errors.Join(err, r.worker.Restart(s.t.Context()))
}

func (s *suite) endWorker(r faultRand) error {
	return errors.Join(r.worker.Stop(), r.worker.Restart(s.t.Context()))
}

func (s *suite) freezeWorker(r faultRand) error {
	defer s.slowEtcd(r)()
	r.worker.Freeze()
	defer r.worker.Unfreeze()
	defer r.linger(time.Second)
	return s.awaitLeaseEnd(r.worker)
}

// freezePastWindow wakes a worker when ClickHouse has forgotten every token that it can hold.
func (s *suite) freezePastWindow(r faultRand) error {
	defer s.slowEtcd(r)()
	r.worker.Freeze()
	defer r.worker.Unfreeze()
	return errors.Join(s.awaitLeaseEnd(r.worker), s.whileAtRest("pause", "PAUSED", func() error {
		// In a window's time, the server's receive timeout would have closed its connections.
		s.hangUp()
		return s.forgetTokens()
	}))
}

// forgetTokens shrinks the window until the newest token has left it.
func (s *suite) forgetTokens() error {
	window := "ALTER TABLE events MODIFY SETTING non_replicated_deduplication_window = "
	if s.replicated {
		window = "ALTER TABLE events MODIFY SETTING replicated_deduplication_window = "
	}
	canary := rand.Int64()
	if err := s.sql(insertForeign(canary), window+"1", insertForeign(rand.Int64())); err != nil {
		return err
	}
	return errors.Join(testbed.Poll(s.t.Context(), func(ctx context.Context) error {
		err := s.db.Run(ctx, insertForeign(canary))
		if rows, _ := s.db.Count(ctx, fmt.Sprint("SELECT count() FROM events WHERE number = ", canary)); rows < 2 {
			return errors.Join(errors.New("the token is still remembered"), err)
		}
		return nil
	}), s.sql(window+"10000"))
}

func insertForeign(number int64) string {
	return fmt.Sprintf("INSERT INTO events (stream, number) "+
		"SETTINGS insert_deduplication_token = '%d' VALUES ('%s', %[1]d)", number, foreign)
}

func (s *suite) cutOffWorker(r faultRand) error {
	defer s.slowEtcd(r)()
	s.eachLink(r.worker, (*testbed.Proxy).Silence)
	defer r.linger(time.Second)
	return s.awaitLeaseEnd(r.worker)
}

func (s *suite) loseEtcdReplies(r faultRand) error {
	for range 3 {
		restore := s.slowEtcd(r)
		s.eachLink(r.worker, (*testbed.Proxy).Cut)
		restore()
	}
	return nil
}

func (s *suite) drain(r faultRand) error {
	request := func(method string) error {
		return s.onAnyWorker(func(ctx context.Context, _ *workertest.Worker) error {
			return r.worker.Call(ctx, method, drainPath(r.worker), nil, nil)
		})
	}
	err := request(http.MethodPut)
	r.linger(time.Second)
	return errors.Join(err, request(http.MethodDelete))
}

func (s *suite) until(what string, holds func() bool) error {
	return testbed.Poll(s.t.Context(), func(context.Context) error {
		if holds() {
			return nil
		}
		return errors.New("waiting until " + what)
	})
}

// inject applies a fault to the next n inserts of each server.
func (s *suite) inject(n int, fault chtest.Fault) {
	for _, server := range s.servers {
		server.inserts.Inject(n, fault)
	}
}

func (s *suite) heal() { s.inject(0, nil) }

func (s *suite) faulted() int { return s.sum((*chtest.Proxy).Faulted) }

func (s *suite) loseInserts(r faultRand) (err error) {
	defer s.heal()
	for _, lose := range []chtest.Fault{
		chtest.CutReply, chtest.Swallow, chtest.Refuse(http.StatusBadGateway, 0, "no upstream"),
	} {
		before, n := s.faulted(), 1+r.IntN(4)
		s.inject(n, lose)
		err = errors.Join(err, s.until("inserts have been lost", func() bool { return s.faulted() >= before+n }))
	}
	return err
}

// landLate hangs up on inserts, and passes them on when their batches have been resent.
func (s *suite) landLate(r faultRand) error {
	gate, before := chtest.NewGate(s.t), s.faulted()
	s.inject(3, gate.Hold)
	err := s.until("an insert is held", func() bool { return gate.Held() > 0 })
	s.heal()
	s.hangUp()
	r.linger(2 * time.Second)
	gate.Open()
	return errors.Join(err, s.until("the held inserts have landed", func() bool {
		return s.faulted() >= before+gate.Held()
	}))
}

// hangUp closes every connection to ClickHouse.
func (s *suite) hangUp() {
	for _, address := range s.addresses {
		address.Cut()
		address.Restore()
	}
}

func (s *suite) cutAddress(r faultRand) error {
	address := s.addresses[r.IntN(len(s.addresses))]
	address.Cut()
	r.linger(2 * time.Second)
	address.Restore()
	return nil
}

func (s *suite) killServer(r faultRand) error {
	server := s.servers[r.IntN(len(s.servers))]
	// Frozen first, it dies with inserts under way.
	server.Freeze()
	r.linger(500 * time.Millisecond)
	return s.restart(server, r)
}

// restart returns once a server takes inserts again.
func (s *suite) restart(server server, r faultRand) error {
	insert := insertForeign(r.Int64())
	return errors.Join(server.Restart(s.t.Context()),
		testbed.Poll(s.t.Context(), func(ctx context.Context) error { return server.Run(ctx, insert) }))
}

// failOver kills the server on which an insert has just landed unanswered, and leaves it down for a
// while. If there is another replica, the resend goes there.
func (s *suite) failOver(r faultRand) error {
	var gates []*chtest.Gate
	for _, server := range s.servers {
		gate := chtest.NewGate(s.t)
		server.inserts.Inject(1, gate.HoldReply)
		gates = append(gates, gate)
	}
	victim := -1
	err := s.until("an insert has landed unanswered", func() bool {
		victim = slices.IndexFunc(gates, func(gate *chtest.Gate) bool { return gate.Held() > 0 })
		return victim >= 0
	})
	s.heal()
	if err != nil {
		return err
	}
	s.servers[victim].Kill()
	s.hangUp()
	for _, gate := range gates {
		gate.Open()
	}
	r.linger(4 * time.Second)
	return s.restart(s.servers[victim], r)
}

// reattach detaches and attaches a table's partition between an insert's lost reply and its resend.
// That keeps its rows and drops their tokens.
func (s *suite) reattach(r faultRand) error {
	s.mayDoubt.Store(true)
	defer s.mayDoubt.Store(false)
	gate := chtest.NewGate(s.t)
	s.inject(chtest.Always, gate.HoldReply)
	err := s.until("an insert has landed unanswered", func() bool { return gate.Held() > 0 })
	for _, address := range s.addresses {
		address.Cut()
	}
	s.heal()
	gate.Open()
	// An insert between the two statements would come to lie before the older rows.
	for _, server := range s.servers {
		err = errors.Join(err, s.until("no insert runs", func() bool {
			running, err := server.Count(s.t.Context(), "SELECT count() FROM system.processes WHERE query_kind = 'Insert'")
			return err == nil && running == 0
		}))
	}
	table := suiteTables[r.IntN(len(suiteTables))]
	s.detaching.Lock()
	// ATTACH numbers parts anew, and the order of the rows is checked by _block_number. Only a merged part stores that.
	err = errors.Join(err, s.syncReplica(s.t.Context(), s.servers[0]),
		s.db.Run(s.t.Context(), "OPTIMIZE TABLE "+table+" FINAL", "ALTER TABLE "+table+" DETACH PARTITION tuple()",
			"ALTER TABLE "+table+" ATTACH PARTITION tuple()"))
	s.detaching.Unlock()
	for _, address := range s.addresses {
		address.Restore()
	}
	// Each batch that was pending may be in doubt, and the operator takes them one by one.
	caughtUp := s.awaitRows("copies")
	for tries := 1; caughtUp != nil && tries < len(s.workers); tries++ {
		caughtUp = s.awaitRows("copies")
	}
	return errors.Join(err, caughtUp)
}

func (s *suite) addColumn(r faultRand) error {
	return s.sql(fmt.Sprintf("ALTER TABLE events ADD COLUMN IF NOT EXISTS added_%d UInt8 DEFAULT 7", r.Uint32()))
}

func (s *suite) writeBeside(r faultRand) (err error) {
	for range 10 {
		err = errors.Join(err, s.sql(insertForeign(r.Int64())))
	}
	return err
}

func (s *suite) restartBrokers(r faultRand) error {
	s.load.sending.Lock()
	defer s.load.sending.Unlock()
	s.brokers.Stop()
	r.linger(time.Second)
	return testbed.Poll(s.t.Context(), func(context.Context) error { return s.brokers.Restart() })
}

func (s *suite) moveLeaders(r faultRand) error {
	for range 3 {
		s.brokers.Hooks.ShufflePartitionLeaders()
		s.brokers.Hooks.RehashCoordinators()
		r.linger(500 * time.Millisecond)
	}
	return nil
}

// truncateLog takes the last few producers' batches of a partition, as an unclean election does.
func (s *suite) truncateLog(r faultRand) error {
	return s.loseRecords(r, func(partition int, log []logged) (from, to int64, err error) {
		from, err = s.brokers.Truncate(s.topic, partition, log[max(len(log)-1-r.IntN(60), 0)].offset)
		return from, math.MaxInt64, err
	})
}

// expireRecords deletes all of a partition, of which the last records are not loaded yet.
func (s *suite) expireRecords(r faultRand) error {
	return s.loseRecords(r, func(partition int, log []logged) (from, to int64, err error) {
		to = log[len(log)-1].offset + 1
		return 0, to, testbed.Poll(s.t.Context(), func(ctx context.Context) error {
			return s.kafka.DeleteRecords(ctx, s.topic, partition, to)
		})
	})
}

// loseRecords calls lose to remove some of a partition's offsets. Inserts get no answer meanwhile, so a pending batch
// is likely to cover those offsets.
func (s *suite) loseRecords(r faultRand, lose func(partition int, log []logged) (from, to int64, err error)) error {
	partition := r.IntN(suitePartitions)
	readLog := func() []logged { return s.load.between(s.topic, partition, 0, math.MaxInt64) }
	var loaded map[string]int
	err := testbed.Poll(s.t.Context(), func(ctx context.Context) (err error) {
		loaded, err = s.progress(ctx, "copies")
		return err
	})
	s.inject(chtest.Always, []chtest.Fault{chtest.CutReply, chtest.Swallow}[r.IntN(2)])
	defer s.heal()
	r.linger(1500 * time.Millisecond)
	err = errors.Join(err, s.until("the partition has records", func() bool { return len(readLog()) > 0 }))
	if err != nil {
		return err
	}
	s.load.sending.Lock()
	defer s.load.sending.Unlock()
	s.damaged[partition].Store(true)
	from, to, err := lose(partition, readLog())
	s.load.lose(s.topic, partition, from, to, loaded)
	return err
}

// transact commits and aborts transactions among the other messages. Loading an aborted one would give an extra row.
func (s *suite) transact(r faultRand) error {
	ctx, cancel := context.WithTimeout(s.t.Context(), testbed.Timeout)
	defer cancel()
	client := s.kafka.NewClient(s.t, kgo.TransactionalID(testbed.Unique("producer")))
	defer client.Close()
	for _, end := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit, kgo.TryAbort} {
		var records []*kgo.Record
		for _, p := range r.Perm(suitePartitions)[:3] {
			if in := (stream{"transactions/" + strconv.Itoa(p), s.topic, p, 5}); end == kgo.TryCommit {
				records = append(records, s.load.next(in)...)
			} else {
				records = append(records, in.record(-1))
			}
		}
		err := errors.Join(client.BeginTransaction(), client.ProduceSync(ctx, records...).FirstErr())
		r.linger(500 * time.Millisecond)
		if err = errors.Join(err, client.EndTransaction(ctx, end)); err == nil && end == kgo.TryCommit {
			err = s.load.committed(records)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// killEtcd kills one member, or a majority, or all.
func (s *suite) killEtcd(r faultRand) (err error) {
	chosen := r.Perm(len(s.etcd.Members))[:1+r.IntN(len(s.etcd.Members))]
	for _, i := range chosen {
		s.etcd.Members[i].Kill()
	}
	r.linger(2 * time.Second)
	for _, i := range chosen {
		err = errors.Join(err, s.etcd.Members[i].Launch())
	}
	for _, i := range chosen {
		err = errors.Join(err, s.etcd.Members[i].WaitReady(s.t.Context()))
	}
	return err
}

func (s *suite) freezeEtcd(r faultRand) error {
	member := s.etcd.Members[r.IntN(len(s.etcd.Members))]
	member.Freeze()
	r.linger(3 * time.Second)
	member.Unfreeze()
	return nil
}

func (s *suite) rebalance(r faultRand) error {
	bursts := evenly(suitePartitions)
	for range 3 {
		bursts[r.IntN(suitePartitions)] = 20
	}
	s.load.feed(s.topic, bursts...)
	r.linger(time.Second)
	return s.call(http.MethodPost, "/rebalance", nil)
}

func (s *suite) pause(r faultRand) error {
	command, state := "pause", "PAUSED"
	if r.heads() {
		command, state = "stop", "STOPPED"
	}
	return s.whileAtRest(command, state, func() error {
		count := func() (rows int64, err error) {
			err = testbed.Poll(s.t.Context(), func(ctx context.Context) (err error) {
				if err = s.syncReplica(ctx, s.servers[0]); err == nil {
					rows, err = s.db.Count(ctx, "SELECT count() FROM events WHERE stream != '"+foreign+"'")
				}
				return err
			})
			return rows, err
		}
		before, err := count()
		r.linger(time.Second)
		after, laterErr := count()
		if err = errors.Join(err, laterErr); err == nil && after != before {
			return fmt.Errorf("%d rows landed after %s", after-before, state)
		}
		return err
	})
}

func (s *suite) whileAtRest(command, state string, do func() error) error {
	err := errors.Join(s.call(http.MethodPut, "/"+command, nil),
		s.onAnyWorker(func(ctx context.Context, w *workertest.Worker) error {
			status, err := w.Status(ctx, s.name)
			if err == nil && (status.Connector.State != state || strings.Contains(status.Connector.Trace, "out of date")) {
				return fmt.Errorf("the status is %+v", status)
			}
			return err
		}))
	if err == nil {
		err = do()
	}
	return errors.Join(err, s.call(http.MethodPut, "/resume", nil))
}

// reconfigure changes how batches are cut, who shares the work, who accepts a gap, and a key that pending batches keep.
func (s *suite) reconfigure(r faultRand) error {
	s.config["batch.max.rows"], s.config["tasks.max"] = strconv.Itoa(200+r.IntN(2000)), strconv.Itoa(2+r.IntN(3))
	s.config["fields.unknown"] = []string{"ignore", "reject"}[r.IntN(2)]
	s.config["offsets.gap"] = []string{"stop", "continue"}[r.IntN(2)]
	return s.call(http.MethodPut, "/config", s.config)
}
