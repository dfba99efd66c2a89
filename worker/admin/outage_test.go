package admin_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"millrace/coordinator"
	"millrace/internal/testbed"
	"millrace/worker/admin"
)

// wroteKey is the context key of an *atomic.Bool, which is set once etcd has taken a write under that context.
type wroteKey struct{}

// outageKV makes etcd fail after the first write, but only for a context that has a wroteKey.
type outageKV struct{ clientv3.KV }

func (kv outageKV) Txn(ctx context.Context) clientv3.Txn {
	wrote, ok := ctx.Value(wroteKey{}).(*atomic.Bool)
	if !ok {
		return kv.KV.Txn(ctx)
	}
	return &outageTxn{Txn: kv.KV.Txn(ctx), wrote: wrote}
}

type outageTxn struct {
	clientv3.Txn
	wrote   *atomic.Bool
	isWrite bool
}

func (t *outageTxn) If(conditions ...clientv3.Cmp) clientv3.Txn {
	t.Txn.If(conditions...)
	return t
}

func (t *outageTxn) Then(ops ...clientv3.Op) clientv3.Txn {
	t.isWrite = slices.ContainsFunc(ops, clientv3.Op.IsPut)
	t.Txn.Then(ops...)
	return t
}

func (t *outageTxn) Else(ops ...clientv3.Op) clientv3.Txn {
	t.Txn.Else(ops...)
	return t
}

func (t *outageTxn) Commit() (*clientv3.TxnResponse, error) {
	if t.wrote.Load() {
		return nil, context.DeadlineExceeded
	}
	reply, err := t.Txn.Commit()
	t.wrote.Store(t.isWrite && err == nil && reply.Succeeded)
	return reply, err
}

func TestPutReportsAnOutageThatBeginsAfterItsWrite(t *testing.T) {
	f := newFixture(t)
	testbed.Must(t, f.create(f.name))
	ctx := context.WithValue(t.Context(), wroteKey{}, new(atomic.Bool))
	_, _, err := f.Put(ctx, admin.Change{Name: f.name, Config: f.config(f.name, "tasks.max", "2")})
	if !errors.Is(err, coordinator.ErrEtcd) {
		t.Errorf("the error is %v, want one that says etcd is unavailable", err)
	}
}
