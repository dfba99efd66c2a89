package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"millrace/connectors/kafka"
	"millrace/coordinator"
	"millrace/coordinator/embedded"
	"millrace/restapi"
	"millrace/worker"
)

func newWorkerCommand() *cobra.Command {
	var flags workerFlags
	cmd := &cobra.Command{
		Use: "worker", Short: "Run a worker", Args: cobra.NoArgs,
		Long: "Run a worker. Workers that share an etcd form a cluster.\n\nEvery flag is also a variable: --lease-ttl is MILLRACE_LEASE_TTL.",
		RunE: func(cmd *cobra.Command, _ []string) error { return runWorker(cmd.Context(), &flags, cmd.ErrOrStderr()) },
	}
	flags.register(cmd.Flags())
	cmd.Flags().VisitAll(func(f *pflag.Flag) { allowVariables(cmd, f.Name) })
	return cmd
}

func runWorker(ctx context.Context, f *workerFlags, logs io.Writer) error {
	memory, err := f.check()
	env, envErr := f.environment()
	hostname, hostErr := os.Hostname()
	if err = errors.Join(err, envErr, hostErr); err != nil {
		return err
	}
	log := hclog.New(&hclog.LoggerOptions{Name: "millrace", Level: hclog.LevelFromString(f.logLevel), JSONFormat: f.logJSON, Output: logs})
	kafka.SetLimits()

	listener, err := listen(f)
	if err != nil {
		return err
	}
	defer listener.Close()
	etcd, closeEtcd, err := openEtcd(ctx, f, log)
	if err != nil {
		return err
	}
	defer closeEtcd()

	address := f.address(listener.Addr().(*net.TCPAddr), hostname)
	peers := restapi.NewPeers(nil)
	w := worker.New(coordinator.New(etcd, f.cluster, log), worker.Options{
		ID: cmp.Or(f.id, address), Address: address, Host: hostname, LeaseTTL: f.leaseTTL,
		Budget: limitMemory(memory), Environment: env, Peers: peers, Log: log,
	})
	advertised, _, _ := net.SplitHostPort(address)
	server := &http.Server{
		Handler:           restapi.New(restapi.Options{Worker: w, Peers: peers, Commit: commit(), Hosts: append(f.hosts, advertised), Version: version(), Log: log}),
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute,
		ErrorLog: log.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Debug}),
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	served := make(chan error, 1)
	go func() {
		served <- server.Serve(listener)
		stop()
	}()
	log.Info("listening", "address", listener.Addr().String(), "version", version())

	err = w.Run(ctx)
	closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = server.Shutdown(closing)
	if serveErr := <-served; !errors.Is(serveErr, http.ErrServerClosed) {
		err = errors.Join(err, serveErr)
	}
	log.Info("stopped")
	return err
}

func listen(f *workerFlags) (net.Listener, error) {
	address, err := net.ResolveTCPAddr("tcp", f.listen)
	if err != nil {
		return nil, fmt.Errorf("--listen %q is not HOST:PORT: %w", f.listen, err)
	}
	if !address.IP.IsLoopback() && !f.noAuth {
		return nil, fmt.Errorf("--listen %s is open to other machines, and whoever reaches the API controls the cluster; "+
			"if the network keeps others out, add --no-auth", f.listen)
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	return listener, nil
}

func openEtcd(ctx context.Context, f *workerFlags, log hclog.Logger) (client *clientv3.Client, release func(), err error) {
	if len(f.etcd) == 0 {
		server, err := embedded.Start(ctx, f.dataDir, log)
		if err != nil {
			return nil, nil, err
		}
		return server.Client(), server.Close, nil
	}
	// gRPC's own backoff grows to two minutes, which would add as much to an outage.
	reconnect := backoff.DefaultConfig
	reconnect.BaseDelay, reconnect.MaxDelay = 100*time.Millisecond, time.Second
	client, err = clientv3.New(clientv3.Config{
		Endpoints: f.etcd, Logger: zap.NewNop(),
		// Without pings, a connection that has been cut off in silence would be used for ever.
		DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: 3 * time.Second,
		DialOptions: []grpc.DialOption{grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: 3 * time.Second})},
	})
	if err != nil {
		return nil, nil, fmt.Errorf("--etcd: %w", err)
	}
	return client, func() { _ = client.Close() }, nil
}
