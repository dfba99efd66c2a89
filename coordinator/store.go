package coordinator

import (
	"context"
	"errors"
	"maps"
	"strconv"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// ErrUnchanged, returned by an edit, ends it without a write and without an error.
var ErrUnchanged = errors.New("nothing to change")

// entry is a connector and its ledger as of one revision, with guards that fail if either has changed since.
type entry struct {
	connector Connector
	ledger    Ledger
	guards    []clientv3.Cmp
}

func (c *Cluster) readEntry(ctx context.Context, name string) (*entry, error) {
	kvs, err := c.read(ctx, c.stateKey(kindConnector, name), c.stateKey(kindLedger, name))
	if err != nil {
		return nil, err
	}
	connector, err := decode[Connector](kvs[0])
	ledger, ledgerErr := decode[Ledger](kvs[1])
	if ledger.Parked == nil {
		ledger.Parked = Checkpoints{}
	}
	guards := []clientv3.Cmp{unchanged(kvs[0]), unchanged(kvs[1])}
	return &entry{connector: connector, ledger: ledger, guards: guards}, errors.Join(err, ledgerErr)
}

// EditConnector changes a connector by compare-and-swap, and calls edit again if it lost a race.
// A connector that does not exist has no Target.
func (c *Cluster) EditConnector(ctx context.Context, name string, edit func(*Connector) error) error {
	return c.edit(ctx, name, func(e *entry) (clientv3.Op, error) {
		err := edit(&e.connector)
		return put(c.stateKey(kindConnector, name), e.connector), err
	})
}

// EditLedger changes a ledger in the same way, provided that the connector is still as edit saw it.
func (c *Cluster) EditLedger(ctx context.Context, name string, edit func(Connector, *Ledger) error) error {
	return c.edit(ctx, name, func(e *entry) (clientv3.Op, error) {
		err := edit(e.connector, &e.ledger)
		return put(c.stateKey(kindLedger, name), e.ledger), err
	})
}

func (c *Cluster) edit(ctx context.Context, name string, edit func(*entry) (clientv3.Op, error)) error {
	for {
		e, err := c.readEntry(ctx, name)
		if err != nil {
			return err
		}
		op, err := edit(e)
		if errors.Is(err, ErrUnchanged) {
			return nil
		}
		if err != nil {
			return err
		}
		reply, err := c.commit(ctx, e.guards, op, c.bumpRevisionOp())
		if err != nil || reply.Succeeded {
			return err
		}
	}
}

// Progress reads, as of one revision, every checkpoint of a connector and its pending batches by task.
func (c *Cluster) Progress(ctx context.Context, name string) (Checkpoints, map[int][]Batch, error) {
	journals := c.tasksPrefix(kindJournal, name)
	reply, err := c.commit(ctx, nil,
		clientv3.OpGet(c.stateKey(kindLedger, name)), clientv3.OpGet(journals, clientv3.WithPrefix()))
	if err != nil {
		return nil, nil, err
	}
	checkpoints := Checkpoints{}
	batches := map[int][]Batch{}
	for _, kv := range reply.Responses[0].GetResponseRange().Kvs {
		ledger, err := decode[Ledger](kv)
		if err != nil {
			return nil, nil, err
		}
		maps.Copy(checkpoints, ledger.Parked)
	}
	for _, kv := range reply.Responses[1].GetResponseRange().Kvs {
		journal, err := decode[Journal](kv)
		task, nameErr := strconv.Atoi(string(kv.Key[len(journals):]))
		if err = errors.Join(err, nameErr); err != nil {
			return nil, nil, err
		}
		maps.Copy(checkpoints, journal.Checkpoints)
		batches[task] = journal.Batches
	}
	return checkpoints, batches, nil
}

func (c *Cluster) tasksPrefix(kind, connector string) string {
	return c.prefix + kind + "/" + connector + "/"
}
