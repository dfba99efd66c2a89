// Package coordinator keeps a cluster's state in etcd: members, the leader, connectors, plans,
// ledgers and journals. docs/architecture.md lists the keys.
package coordinator

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"millrace/internal/retry"
)

// formatVersion is the version of the format of every record under a cluster's prefix.
const formatVersion = 1

const (
	// requestTimeout bounds one request, so that a retry can go to another etcd member.
	requestTimeout = 3 * time.Second
	retryDelay     = 100 * time.Millisecond
	// maxStaleTokenRetries is small, because a worker that has no login at all gets the same error.
	maxStaleTokenRetries = 3
)

var (
	// ErrFormat means that this release cannot read what etcd holds.
	ErrFormat = errors.New("unknown storage format")
	// ErrEtcd is in the chain of every request that etcd did not carry out, or did not answer.
	ErrEtcd = errors.New("etcd is unavailable")
	// errPermanent takes the place of ErrEtcd where trying again cannot help.
	errPermanent = errors.New("etcd refuses the write")
)

// Identity is written once, by a cluster's first worker.
type Identity struct {
	Format int `json:"format"`
	// ID tells this cluster from another of the same name.
	ID string `json:"id"`
	// PeerKey authenticates calls between workers.
	PeerKey string `json:"peer_key"`
}

// Cluster is one worker's access to its cluster's state.
type Cluster struct {
	etcd   *clientv3.Client
	prefix string
	log    hclog.Logger
	// relist asks Watch to start over.
	relist chan struct{}

	mu    sync.Mutex
	state *State
	// changed is closed and replaced with each new state.
	changed chan struct{}
	// unavailable is why etcd cannot be reached, or nil.
	unavailable error
}

// New returns the named cluster. Its state is empty until Watch has read it.
func New(etcd *clientv3.Client, name string, log hclog.Logger) *Cluster {
	return &Cluster{
		etcd: etcd, prefix: "/millrace/" + name + "/", log: log,
		relist: make(chan struct{}, 1), state: &State{}, changed: make(chan struct{}),
	}
}

// stateKey returns a key under "state/", which every worker watches. Journals are kept outside it,
// because they change with each batch.
func (c *Cluster) stateKey(kind, name string) string { return c.prefix + "state/" + kind + "/" + name }

// bumpRevisionOp is part of every transaction that writes state. It touches the clock key, from which
// Sync learns the revision of the latest write in one small read.
func (c *Cluster) bumpRevisionOp() clientv3.Op { return clientv3.OpPut(c.stateKey(kindClock, ""), "") }

// initIdentityOp writes a new identity, unless the cluster has one.
func (c *Cluster) initIdentityOp() clientv3.Op {
	key := c.stateKey(kindIdentity, "")
	identity := Identity{Format: formatVersion, ID: rand.Text(), PeerKey: rand.Text()}
	return clientv3.OpTxn([]clientv3.Cmp{absent(key)}, []clientv3.Op{put(key, identity)}, nil)
}

// commit applies ops if all guards hold. After an error, they may or may not have been applied.
func (c *Cluster) commit(
	ctx context.Context, guards []clientv3.Cmp, ops ...clientv3.Op,
) (*clientv3.TxnResponse, error) {
	return request(ctx, func(ctx context.Context) (*clientv3.TxnResponse, error) {
		return c.etcd.Txn(ctx).If(guards...).Then(ops...).Commit()
	})
}

// request sends a request to etcd, and repeats it in two cases where etcd has done nothing.
//
// The client sends requests to the members in turn, so a member that is cut off from its peers would
// hold its share of them until they time out. request makes such a member fail at once, and tries the
// next. It also repeats a request whose token had expired, for which Login then gets a new one.
func request[Reply any](ctx context.Context, send func(context.Context) (Reply, error)) (Reply, error) {
	ctx, cancel := context.WithTimeout(clientv3.WithRequireLeader(ctx), requestTimeout)
	defer cancel()
	for tries := 0; ; tries++ {
		reply, err := send(ctx)
		again := errors.Is(err, rpctypes.ErrNoLeader) || (isStaleToken(err) && tries < maxStaleTokenRetries)
		// The first repeat is immediate, since the next member is likely to be healthy.
		delay := min(time.Duration(tries)*5*time.Millisecond, retryDelay)
		if !again || retry.Sleep(ctx, delay) != nil {
			return reply, classify(err)
		}
	}
}

// classify wraps an error of etcd's client in ErrEtcd or errPermanent, and adds what to do about it.
func classify(err error) error {
	// Past 2 MiB it is gRPC that rejects a request, with a code that etcd also uses when it is busy.
	tooLargeForGRPC := status.Code(err) == codes.ResourceExhausted &&
		!errors.Is(rpctypes.Error(err), rpctypes.ErrTooManyRequests)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, rpctypes.ErrNoSpace):
		return fmt.Errorf("%w: %w; compact and defragment it, and disarm its alarm", errPermanent, err)
	case errors.Is(err, rpctypes.ErrRequestTooLarge), tooLargeForGRPC:
		return fmt.Errorf("%w: the connector's record is too large (%w); split its topics over several connectors",
			errPermanent, err)
	// The client gives no other cause for a wrong address, a refused connection or a lost quorum.
	case errors.Is(err, context.DeadlineExceeded) || status.Code(err) == codes.Unavailable:
		return fmt.Errorf("%w: no answer (%w); check --etcd, and that most of its members are up", ErrEtcd, err)
	}
	return fmt.Errorf("%w: %w", ErrEtcd, err)
}

// read returns keys as of one revision, linearizably. A missing key is empty and of revision 0.
func (c *Cluster) read(ctx context.Context, keys ...string) ([]*mvccpb.KeyValue, error) {
	gets := make([]clientv3.Op, len(keys))
	for i, key := range keys {
		gets[i] = clientv3.OpGet(key)
	}
	reply, err := c.commit(ctx, nil, gets...)
	if err != nil {
		return nil, err
	}
	values := make([]*mvccpb.KeyValue, len(keys))
	for i, key := range keys {
		values[i] = &mvccpb.KeyValue{Key: []byte(key)}
		if found := reply.Responses[i].GetResponseRange().Kvs; len(found) > 0 {
			values[i] = found[0]
		}
	}
	return values, nil
}

func absent(key string) clientv3.Cmp { return clientv3.Compare(clientv3.CreateRevision(key), "=", 0) }

func revisionIs(key string, revision int64) clientv3.Cmp {
	return clientv3.Compare(clientv3.ModRevision(key), "=", revision)
}

func unchanged(kv *mvccpb.KeyValue) clientv3.Cmp { return revisionIs(string(kv.Key), kv.ModRevision) }

// put stores a record as JSON.
func put[T any](key string, record T, options ...clientv3.OpOption) clientv3.Op {
	data, err := json.Marshal(record)
	if err != nil {
		panic(err) // Records are plain data, which always marshals.
	}
	return clientv3.OpPut(key, string(data), options...)
}

// decode gives the zero record for a missing key.
func decode[T any](kv *mvccpb.KeyValue) (T, error) {
	var record T
	if len(kv.Value) == 0 {
		return record, nil
	}
	if err := json.Unmarshal(kv.Value, &record); err != nil {
		return record, fmt.Errorf("%w: etcd key %s: %w", ErrFormat, kv.Key, err)
	}
	return record, nil
}
