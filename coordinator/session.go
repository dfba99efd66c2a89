package coordinator

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"millrace/internal/retry"
)

// ErrLeaseLost means that etcd has ended the worker's lease, and with it all that the worker owned.
var ErrLeaseLost = errors.New("the worker's lease has ended")

// Session is one lease of one worker.
type Session struct {
	cluster *Cluster
	id      string
	lease   clientv3.LeaseID
	ttl     time.Duration
}

// Join makes the worker a member. It fails while another worker has the id.
func (c *Cluster) Join(ctx context.Context, id string, member Member, ttl time.Duration) (*Session, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	key := c.stateKey(kindMember, id)
	before, _ := c.State()
	if err := c.revokeEarlierProcess(ctx, key, member); err != nil {
		return nil, err
	}
	grant, err := request(ctx, func(ctx context.Context) (*clientv3.LeaseGrantResponse, error) {
		return c.etcd.Grant(ctx, int64((ttl+time.Second-1)/time.Second))
	})
	if err != nil {
		return nil, err
	}
	register := put(key, member, clientv3.WithLease(grant.ID))
	reply, err := c.commit(ctx, []clientv3.Cmp{absent(key)}, register, c.bumpRevisionOp())
	if err != nil {
		return nil, err
	}
	if !reply.Succeeded {
		return nil, fmt.Errorf("another worker has just joined as %q; give each its own --id", id)
	}
	c.noteRevision(grant.Revision, before)
	return &Session{cluster: c, id: id, lease: grant.ID, ttl: time.Duration(grant.TTL) * time.Second}, nil
}

// revokeEarlierProcess ends the lease of this worker's earlier process. This process listens on the
// same address, so that one is gone, and its partitions need not wait for its lease to run out.
func (c *Cluster) revokeEarlierProcess(ctx context.Context, key string, member Member) error {
	kvs, err := c.read(ctx, key)
	if err != nil || kvs[0].Lease == 0 {
		return err
	}
	old, err := decode[Member](kvs[0])
	if err != nil {
		return err
	}
	if old.Host != member.Host || old.Address != member.Address {
		return fmt.Errorf("the worker at %s on %s has this id; give each its own --id, or wait for its lease to end",
			old.Address, old.Host)
	}
	return c.revoke(ctx, clientv3.LeaseID(kvs[0].Lease))
}

func (c *Cluster) revoke(ctx context.Context, lease clientv3.LeaseID) error {
	_, err := request(ctx, func(ctx context.Context) (*clientv3.LeaseRevokeResponse, error) {
		return c.etcd.Revoke(ctx, lease)
	})
	return err
}

// KeepAlive renews the lease until ctx ends or etcd says that it is gone. It keeps trying while
// etcd is unavailable. That is safe because etcd, not a local clock, checks the lease on every write
// of a journal. It is useful because etcd extends all leases when it comes back.
func (s *Session) KeepAlive(ctx context.Context) error {
	for wait := s.ttl / 4; retry.Sleep(ctx, wait) == nil; {
		before, _ := s.cluster.State()
		attempt, cancel := context.WithTimeout(ctx, s.ttl/3)
		reply, err := request(attempt, func(ctx context.Context) (*clientv3.LeaseKeepAliveResponse, error) {
			return s.cluster.etcd.KeepAliveOnce(ctx, s.lease)
		})
		cancel()
		switch {
		case errors.Is(err, rpctypes.ErrLeaseNotFound):
			return ErrLeaseLost
		case err == nil:
			s.cluster.noteRevision(reply.Revision, before)
			wait = s.ttl / 4
		case ctx.Err() == nil:
			s.cluster.setUnavailable(err)
			wait = retryDelay
		}
	}
	return ctx.Err()
}

// Announce rewrites the worker's member record.
func (s *Session) Announce(ctx context.Context, member Member) error {
	c := s.cluster
	update := put(c.stateKey(kindMember, s.id), member, clientv3.WithLease(s.lease))
	_, err := c.commit(ctx, nil, update, c.bumpRevisionOp())
	return err
}

// Leave ends the lease, which frees the worker's journals and its leadership at once.
func (s *Session) Leave(ctx context.Context) error { return s.cluster.revoke(ctx, s.lease) }

// holds returns the guard that a key exists under this session's lease.
func (s *Session) holds(key string) clientv3.Cmp {
	return clientv3.Compare(clientv3.LeaseValue(key), "=", s.lease)
}
