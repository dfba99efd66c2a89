package coordinator

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	clientv3 "go.etcd.io/etcd/client/v3"

	"millrace/coordinator/assign"
	"millrace/internal/testbed"
	"millrace/internal/testbed/etcdtest"
)

func TestOnlyTheLeaderWritesPlans(t *testing.T) {
	a, b := newPair(t)
	testbed.Must(t, b.Campaign(t.Context()))
	if err := b.plan("b"); !errors.Is(err, ErrStale) {
		t.Errorf("a follower got %v", err)
	}
	old := a.sync()
	testbed.Must(t, a.plan("b", "a"))
	oldSnapshot := old.Snapshot(func(string) int { return 0 })
	if err := a.WritePlans(t.Context(), old, oldSnapshot, []assign.Plan{{}}); !errors.Is(err, ErrStale) {
		t.Errorf("a plan from an old state got %v", err)
	}
	testbed.Must(t, errors.Join(a.Leave(t.Context()), b.Campaign(t.Context())))
	if err := a.plan("a"); !errors.Is(err, ErrStale) {
		t.Errorf("the former leader got %v", err)
	}
	testbed.Must(t, b.plan("b"))
}

func TestMorePlansThanOneTransactionHolds(t *testing.T) {
	a, _ := newPair(t)
	var snapshot assign.Snapshot
	var plans []assign.Plan
	for i := range 300 {
		snapshot.Connectors = append(snapshot.Connectors, assign.Connector{Name: fmt.Sprint(i)})
		plans = append(plans, assign.Plan{Tasks: []assign.Task{{Worker: "a"}}})
	}
	testbed.Must(t, a.WritePlans(t.Context(), a.sync(), snapshot, plans))
	if got := len(a.sync().Plans); got != 301 {
		t.Errorf("%d plans", got)
	}
}

func TestAnIdPassesOnlyToTheSameWorkerRestarted(t *testing.T) {
	a, b := newPair(t)
	_, err := b.cluster.Join(t.Context(), "a", Member{Address: "a:8083", Host: "elsewhere"}, time.Hour)
	if err == nil || !strings.Contains(err.Error(), "--id") {
		t.Errorf("another machine got %v", err)
	}
	o, _ := a.claim(0)
	_, err = b.cluster.Join(t.Context(), "a", Member{Address: "a:8083", Host: "a"}, time.Hour)
	testbed.Must(t, err)
	if err := o.Fence(t.Context()); !errors.Is(err, ErrFenced) {
		t.Errorf("the earlier process got %v", err)
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	a, _ := newPair(t)
	etcd := a.cluster.etcd
	running, _ := connect(etcd)
	ended := watch(t, running)
	await(t, running, (*State).Known)
	upgrade, err := etcd.Put(t.Context(), "/millrace/default/state/identity/", `{"format":2}`)
	testbed.Must(t, err)
	starting, _ := connect(etcd)
	for _, ended := range []<-chan error{ended, watch(t, starting)} {
		select {
		case err := <-ended:
			if !errors.Is(err, ErrFormat) || !strings.Contains(err.Error(), "format 2") {
				t.Errorf("got %v", err)
			}
		case <-time.After(testbed.Timeout):
			t.Error("the worker goes on")
		}
	}
	if now, err := etcd.Get(t.Context(), "any"); err != nil || now.Header.Revision != upgrade.Header.Revision {
		t.Errorf("something was written: %v, %v", now, err)
	}
}

func TestAWatchSurvivesCompaction(t *testing.T) {
	t.Parallel()
	server := etcdtest.NewCluster(t, 1)
	proxy := testbed.NewProxy(t, server.Members[0].Addr)
	etcd := etcdtest.Dial(t, server.URLs())
	c := New(etcdtest.Dial(t, proxy.Addr), "default", hclog.NewNullLogger())
	watch(t, c)
	gone := join(t, etcd, "gone")
	await(t, c, func(s *State) bool { return len(s.Members) == 1 })

	proxy.Cut()
	testbed.Must(t, gone.Leave(t.Context()))
	gone.setTarget(Running)
	gone.setTarget(Paused)
	_, err := etcd.Compact(t.Context(), gone.sync().revision, clientv3.WithCompactPhysical())
	testbed.Must(t, err)
	proxy.Restore()
	await(t, c, func(s *State) bool { return len(s.Members) == 0 && s.Connectors["c"].Target == Paused })
}

func TestAnEtcdMemberWithoutALeaderIsPassedOver(t *testing.T) {
	t.Parallel()
	healthy, broken := etcdtest.NewCluster(t, 1), etcdtest.NewCluster(t, 2)
	broken.Members[1].Kill()
	alone := etcdtest.Dial(t, broken.Members[0].URL())
	testbed.Eventually(t, "the member has no leader", func() bool {
		status, err := alone.Status(t.Context(), broken.Members[0].URL())
		return err == nil && status.Leader == 0
	})
	a := join(t, etcdtest.Dial(t, healthy.URLs()+","+broken.Members[0].URL()), "a")
	for range 10 {
		a.setTarget(Running)
		testbed.Must(t, a.Campaign(t.Context()))
	}
	testbed.Must(t, a.Leave(t.Context()))
}

func TestAJournalTooLargeForEtcdIsAnError(t *testing.T) {
	t.Parallel()
	a := join(t, etcdtest.Dial(t, etcdtest.NewCluster(t, 1).URLs()), "a")
	a.setTarget(Running)
	testbed.Must(t, errors.Join(a.Campaign(t.Context()), a.plan("a")))
	o, _ := a.own(0)
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Timeout)
	defer cancel()
	// The server refuses the first, and the client the second.
	for _, size := range []int{1700 << 10, 3 << 20} {
		err := o.Save(ctx, Journal{Checkpoints: Checkpoints{{Topic: strings.Repeat("t", size)}: {}}})
		if err == nil || errors.Is(err, ErrEtcd) || !strings.Contains(err.Error(), "several connectors") {
			t.Errorf("%d bytes: %v", size, err)
		}
	}
}
