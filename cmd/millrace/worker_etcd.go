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
)

// openEtcd waits for etcd only if it has to log in.
func openEtcd(ctx context.Context, f *workerFlags, log hclog.Logger) (client *clientv3.Client, release func(), err error) {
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
	for said := false; ; said = true {
		switch err := login.Check(ctx, client.ActiveConnection()); {
		case err == nil:
			return nil
		case errors.Is(err, rpctypes.ErrAuthFailed):
			return fmt.Errorf("%w; check --etcd-user and --etcd-password", err)
		case !said:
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
	reconnect.BaseDelay, reconnect.MaxDelay = 100*time.Millisecond, time.Second
	config := clientv3.Config{
		Endpoints: f.etcd, Logger: zap.NewNop(),
		// Without pings, a connection that has been cut off in silence would be used for ever.
		DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: 3 * time.Second,
		DialOptions: []grpc.DialOption{grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: 3 * time.Second})},
	}
	files, err := followTLS(log, "--etcd", f.etcdCert, f.etcdKey, f.etcdCA)
	if f.etcdTLS() {
		config.DialOptions = append(config.DialOptions,
			grpc.WithTransportCredentials(&etcdTransport{TransportCredentials: credentials.NewTLS(nil), files: files, log: log}))
	}
	return config, err
}

// etcdTransport takes the certificates anew for each connection. It also logs why a handshake
// fails, which etcd's client reports only as a timeout.
type etcdTransport struct {
	credentials.TransportCredentials
	files   tlsFiles
	log     hclog.Logger
	failing atomic.Bool
}

func (t *etcdTransport) ClientHandshake(ctx context.Context, authority string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := credentials.NewTLS(t.files.client()).ClientHandshake(ctx, authority, raw)
	if !t.failing.Swap(err != nil) && err != nil {
		t.log.Warn("no TLS connection to etcd; check --etcd-ca, --etcd-cert and https://", "address", authority, "error", err)
	}
	return conn, info, err
}

func (t *etcdTransport) Clone() credentials.TransportCredentials { return t }
