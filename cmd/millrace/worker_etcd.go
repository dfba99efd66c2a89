package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"

	"millrace/coordinator"
	"millrace/coordinator/embedded"
	"millrace/internal/retry"
	"millrace/internal/tlsfiles"
)

// openEtcd starts the embedded etcd, or connects to the given one. It waits for that only if it has to log in.
func openEtcd(
	ctx context.Context, f *workerFlags, log hclog.Logger,
) (client *clientv3.Client, release func(), err error) {
	if len(f.etcd) == 0 {
		server, err := embedded.Start(ctx, f.dataDir, log)
		if err != nil {
			return nil, nil, err
		}
		return server.Client(), server.Close, nil
	}
	config, err := etcdConfig(f, log)
	if err != nil {
		return nil, nil, err
	}
	login := coordinator.NewLogin(f.etcdUser, f.etcdPassword)
	if f.etcdUser != "" {
		config.DialOptions = append(config.DialOptions, login.DialOptions()...)
	}
	if client, err = clientv3.New(config); err != nil {
		return nil, nil, fmt.Errorf("--etcd: %w", err)
	}
	release = func() { _ = client.Close() }
	if f.etcdUser != "" {
		if err := awaitLogin(ctx, login, client, log); err != nil {
			release()
			return nil, nil, err
		}
	}
	return client, release, nil
}

func awaitLogin(ctx context.Context, login *coordinator.Login, client *clientv3.Client, log hclog.Logger) error {
	for attempt := 0; ; attempt++ {
		err := login.Check(ctx, client.ActiveConnection())
		switch {
		case err == nil:
			return nil
		case errors.Is(err, rpctypes.ErrAuthFailed):
			return fmt.Errorf("%w; check --etcd-user and --etcd-password", err)
		case attempt == 0:
			log.Warn("waiting to log in to etcd", "error", err)
		}
		if err := retry.Sleep(ctx, 250*time.Millisecond); err != nil {
			return err
		}
	}
}

func etcdConfig(f *workerFlags, log hclog.Logger) (clientv3.Config, error) {
	// gRPC's own backoff grows to two minutes, which would add as much to an outage.
	reconnect := backoff.DefaultConfig
	reconnect.BaseDelay = 100 * time.Millisecond
	reconnect.MaxDelay = time.Second
	connect := grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: 3 * time.Second}
	config := clientv3.Config{
		Endpoints: f.etcd,
		Logger:    zap.NewNop(),
		// Without pings, a connection that has been silently dropped would be used for ever.
		DialKeepAliveTime:    10 * time.Second,
		DialKeepAliveTimeout: 3 * time.Second,
		DialOptions:          []grpc.DialOption{grpc.WithConnectParams(connect)},
	}
	files, err := tlsfiles.Load(log, "--etcd", tlsfiles.Paths{Cert: f.etcdCert, Key: f.etcdKey, CA: f.etcdCA})
	if f.etcdTLS() {
		transport := &etcdTransport{TransportCredentials: credentials.NewTLS(nil), files: files, log: log}
		config.DialOptions = append(config.DialOptions, grpc.WithTransportCredentials(transport))
	}
	return config, err
}

// etcdTransport uses the current certificates for each connection. It also logs why a handshake
// fails, which etcd's client reports only as a timeout.
type etcdTransport struct {
	credentials.TransportCredentials
	files   tlsfiles.Files
	log     hclog.Logger
	failing atomic.Bool
}

func (t *etcdTransport) ClientHandshake(
	ctx context.Context, authority string, raw net.Conn,
) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := credentials.NewTLS(t.files.ClientConfig()).ClientHandshake(ctx, authority, raw)
	wasFailing := t.failing.Swap(err != nil)
	if err != nil && !wasFailing {
		t.log.Warn("no TLS connection to etcd; check --etcd-ca, --etcd-cert and https://", "address", authority, "error", err)
	}
	return conn, info, err
}

func (t *etcdTransport) Clone() credentials.TransportCredentials { return t }
