package embedded

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"millrace/internal/testbed"
)

func open(t *testing.T, dir string) *Server {
	t.Helper()
	s, err := Start(t.Context(), dir, hclog.NewNullLogger())
	testbed.Must(t, err)
	t.Cleanup(s.Close)
	return s
}

func TestKeepsDataPrivatelyAndQuietly(t *testing.T) {
	dir := t.TempDir()
	testbed.Must(t, os.Mkdir(filepath.Join(dir, "etcd"), 0o755))
	var log strings.Builder
	s, err := Start(t.Context(), dir, hclog.New(&hclog.LoggerOptions{Output: &log, Level: hclog.Debug}))
	testbed.Must(t, err)
	if n := len(s.etcd.Clients) + len(s.etcd.Peers); n != 0 {
		t.Errorf("it has %d listeners", n)
	}
	_, err = s.Client().Put(t.Context(), "k", "v")
	testbed.Must(t, err)
	s.Close()
	if log.Len() > 0 {
		t.Errorf("it logged: %s", log.String())
	}
	info, err := os.Stat(filepath.Join(dir, "etcd"))
	testbed.Must(t, err)
	if info.Mode().Perm() != 0o700 {
		t.Errorf("the folder's mode is %v", info.Mode())
	}
	got, err := open(t, dir).Client().Get(t.Context(), "k")
	testbed.Must(t, err)
	if len(got.Kvs) != 1 || string(got.Kvs[0].Value) != "v" {
		t.Errorf("after a restart it has %v", got.Kvs)
	}
}

func TestSecondWorkerIsRefused(t *testing.T) {
	dir := t.TempDir()
	open(t, dir)
	_, err := Start(t.Context(), dir, hclog.NewNullLogger())
	if err == nil || !strings.Contains(err.Error(), "another worker is using the data folder "+dir) {
		t.Errorf("got %v", err)
	}
}

func TestLeasesTransactionsAndWatches(t *testing.T) {
	client := open(t, t.TempDir()).Client()
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Timeout)
	defer cancel()
	kept, err := concurrency.NewSession(client, concurrency.WithTTL(2))
	testbed.Must(t, err)
	testbed.Must(t, concurrency.NewElection(kept, "leader").Campaign(ctx, "me"))
	dropped, err := client.Grant(ctx, 3)
	testbed.Must(t, err)

	events := client.Watch(clientv3.WithRequireLeader(ctx), "k", clientv3.WithRev(1))
	for _, want := range []bool{true, false} {
		reply, err := client.Txn(ctx).If(clientv3.Compare(clientv3.CreateRevision("k"), "=", 0)).
			Then(clientv3.OpPut("k", "v", clientv3.WithLease(dropped.ID))).Commit()
		testbed.Must(t, err)
		if reply.Succeeded != want {
			t.Fatalf("succeeded = %v, want %v", reply.Succeeded, want)
		}
	}
	var seen []string
	for reply := range events {
		for _, event := range reply.Events {
			seen = append(seen, event.Type.String())
		}
		if len(seen) >= 2 {
			break
		}
	}
	if got := strings.Join(seen, " "); got != "PUT DELETE" {
		t.Errorf("the watch saw %q", got)
	}
	leader, err := client.Get(ctx, "leader", clientv3.WithPrefix())
	testbed.Must(t, err)
	if leader.Count != 1 {
		t.Error("the lease that was kept alive expired")
	}
}

func TestHistoryAndFileStayBounded(t *testing.T) {
	cfg := config(hclog.NewNullLogger())
	if cfg.AutoCompactionRetention != "30s" {
		t.Fatalf("history is kept for %q", cfg.AutoCompactionRetention)
	}
	cfg.AutoCompactionRetention = "100ms"
	s, err := start(t.Context(), t.TempDir(), cfg)
	testbed.Must(t, err)
	defer s.Close()
	const rounds, writes, size = 8, 20, 64 << 10
	for range rounds {
		var revision int64
		for range writes {
			put, err := s.Client().Put(t.Context(), "journal", strings.Repeat("x", size))
			testbed.Must(t, err)
			revision = put.Header.Revision
		}
		testbed.EventuallyNil(t, "history is compacted", func() error {
			_, err := s.Client().Get(t.Context(), "journal", clientv3.WithRev(revision-1))
			if !errors.Is(err, rpctypes.ErrCompacted) {
				return fmt.Errorf("reading an old revision gave %w", err)
			}
			return nil
		})
	}
	if file := s.etcd.Server.Backend().Size(); file > rounds*writes*size*3/4 {
		t.Errorf("the file has %d bytes after %d were written", file, rounds*writes*size)
	}
}
