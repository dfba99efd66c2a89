// Package embedded runs a single-node etcd inside a worker that was given no other.
// It listens on nothing: its one client calls it directly, so only the folder needs guarding.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"sync"

	"github.com/hashicorp/go-hclog"
	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.uber.org/zap"
)

// Server is a running etcd.
type Server struct {
	etcd   *embed.Etcd
	client *clientv3.Client
	lock   *fileutil.LockedFile
	closed sync.Once
}

// Start opens or creates the store in dir's folder "etcd", which only this user can enter.
func Start(ctx context.Context, dir string, log hclog.Logger) (*Server, error) {
	return start(ctx, dir, config(log))
}

func start(ctx context.Context, dir string, cfg *embed.Config) (*Server, error) {
	cfg.Dir = filepath.Join(dir, "etcd")
	lock, err := lockDir(cfg.Dir)
	if errors.Is(err, fileutil.ErrLocked) {
		return nil, fmt.Errorf("another worker is using the data folder %s: give this one its own --data-dir, "+
			"or give both the same --etcd to make them one cluster", dir)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the data folder: %w; choose another with --data-dir", err)
	}
	etcd, err := embed.StartEtcd(cfg)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("opening the embedded etcd in %s: %w", cfg.Dir, err), lock.Close())
	}
	s := &Server{etcd: etcd, client: v3client.New(etcd.Server), lock: lock}
	select {
	case <-etcd.Server.ReadyNotify():
		return s, nil
	case <-etcd.Server.StopNotify():
		err = fmt.Errorf("the embedded etcd in %s stopped while starting: see the log above", cfg.Dir)
	case <-ctx.Done():
		err = ctx.Err()
	}
	s.Close()
	return nil, err
}

// lockDir makes the folder private and locks it. Without the lock, a second etcd on the folder would
// wait for ever instead of failing.
func lockDir(dir string) (*fileutil.LockedFile, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	if err := os.Chmod(dir, 0o700); err != nil {
		return nil, err
	}
	return fileutil.TryLockFile(filepath.Join(dir, "lock"), os.O_CREATE|os.O_WRONLY, 0o600)
}

func config(log hclog.Logger) *embed.Config {
	cfg := embed.NewConfig()
	cfg.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.New(logCore{log.Named("etcd")}))
	cfg.ListenClientUrls, cfg.AdvertiseClientUrls, cfg.ListenPeerUrls = nil, nil, nil
	// A member must have a peer address, though nothing ever dials this one.
	cfg.AdvertisePeerUrls = []url.URL{{Scheme: "http", Host: "127.0.0.1:0"}}
	cfg.InitialCluster = cfg.InitialClusterFromName(cfg.Name)

	// A lone member has no election to lose. A short election timeout lets it start quickly and grant
	// short leases.
	cfg.TickMs = 50
	cfg.ElectionMs = 250

	// At 50 journal writes a second this keeps 3,000 revisions or so. The file reuses the pages of the rest.
	cfg.AutoCompactionMode = embed.CompactorModePeriodic
	cfg.AutoCompactionRetention = "30s"
	// A burst, such as many partitions moving, leaves free pages behind.
	cfg.BootstrapDefragThresholdMegabytes = 64

	// etcd keeps Raft entries in memory for followers to catch up. There are no followers, so it keeps few.
	cfg.SnapshotCount = 1000
	cfg.SnapshotCatchUpEntries = 10
	cfg.MaxWalFiles = 2
	cfg.MaxSnapFiles = 2
	return cfg
}

// Client returns the client. It is closed with the server.
func (s *Server) Client() *clientv3.Client { return s.client }

// Close stops the server and frees its folder.
func (s *Server) Close() {
	s.closed.Do(func() {
		_ = s.client.Close() // Its only error is the cancellation that closing causes.
		s.etcd.Close()
		_ = s.lock.Close()
	})
}
