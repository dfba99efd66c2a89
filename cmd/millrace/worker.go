package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"os"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"millrace/connectors/kafka"
	"millrace/coordinator"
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
	log := newLog(f, logs)
	hclog.SetDefault(log) // for the stacks of panics
	kafka.DisableMetrics()

	budget := limitMemory(memory)
	// Like the largest records, callers borrow from the room for garbage.
	api, err := listen(f, budget/4, log)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	shutdown := api.serve(log, stop)
	log.Info("listening", "address", api.listener.Addr().String(), "version", version())
	etcd, closeEtcd, err := openEtcd(ctx, f, log)
	if errors.Is(err, context.Canceled) {
		return shutdown()
	} else if err != nil {
		return errors.Join(err, shutdown())
	}
	defer closeEtcd()

	address := f.address(api.listener.Addr().(*net.TCPAddr), hostname)
	w := worker.New(coordinator.New(etcd, f.cluster, log), worker.Options{
		ID: cmp.Or(f.id, address), Address: address, Host: hostname, LeaseTTL: f.leaseTTL,
		Budget: budget, Environment: env, Peers: api.peers, Log: log,
	})
	advertised, _, _ := net.SplitHostPort(address)
	api.open(restapi.New(restapi.Options{
		Worker: w, Peers: api.peers, Logins: api.logins, Hosts: append(f.hosts, advertised), Version: version(), Commit: commit(), Log: log,
	}))
	err = errors.Join(w.Run(ctx), shutdown())
	log.Info("stopped")
	return err
}
