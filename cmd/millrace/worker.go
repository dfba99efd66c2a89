package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"runtime/debug"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"millrace/connectors/kafka"
	"millrace/coordinator"
	"millrace/restapi"
	"millrace/worker"
	"millrace/worker/budget"
)

func newWorkerCommand() *cobra.Command {
	var flags workerFlags
	cmd := &cobra.Command{
		Use:   "worker",
		Short: "Run a worker",
		Long: "Run a worker. Workers that share an etcd form a cluster.\n\n" +
			"Every flag is also a variable: --lease-ttl is MILLRACE_LEASE_TTL.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return runWorker(cmd.Context(), &flags, cmd.ErrOrStderr()) },
	}
	flags.register(cmd.Flags())
	cmd.Flags().VisitAll(func(f *pflag.Flag) { allowVariables(cmd, f.Name) })
	return cmd
}

func runWorker(ctx context.Context, f *workerFlags, logs io.Writer) error {
	memory, flagsErr := f.check()
	env, envErr := f.environment()
	hostname, hostErr := os.Hostname()
	if err := errors.Join(flagsErr, envErr, hostErr); err != nil {
		return err
	}
	log := hclog.New(&hclog.LoggerOptions{
		Name:       "millrace",
		Level:      hclog.LevelFromString(f.logLevel),
		JSONFormat: f.logJSON,
		Output:     logs,
	})
	hclog.SetDefault(log) // Recovered panics log their stacks there.
	kafka.DisableMetrics()
	budgetSize := limitMemory(memory)

	// The API's connections are outside the budget. Their memory comes from the room that is left for garbage.
	server, err := listen(f, budgetSize/4, log)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	shutdown := server.serve(log, stop)
	log.Info("listening", "address", server.listener.Addr().String(), "version", version())

	etcd, closeEtcd, err := openEtcd(ctx, f, log)
	if errors.Is(err, context.Canceled) {
		return shutdown()
	}
	if err != nil {
		return errors.Join(err, shutdown())
	}
	defer closeEtcd()

	address := f.advertisedAddress(server.listener.Addr().(*net.TCPAddr), hostname)
	w := worker.New(coordinator.New(etcd, f.cluster, log), worker.Options{
		ID:          cmp.Or(f.id, address),
		Address:     address,
		Host:        hostname,
		LeaseTTL:    f.leaseTTL,
		Budget:      budgetSize,
		Environment: env,
		Peers:       server.peers,
		Log:         log,
	})
	advertisedHost, _, _ := net.SplitHostPort(address)
	server.setHandler(restapi.New(restapi.Options{
		Worker:  w,
		Peers:   server.peers,
		Logins:  server.logins,
		Hosts:   append(f.hosts, advertisedHost),
		Version: version(),
		Commit:  commit(),
		Log:     log,
	}))
	runErr := w.Run(ctx)
	err = errors.Join(runErr, shutdown())
	log.Info("stopped")
	return err
}

// limitMemory keeps the process under a total, and returns the size of the worker's budget.
func limitMemory(total int64) int64 {
	heapLimit, budgetSize := budget.Split(total)
	debug.SetMemoryLimit(heapLimit)
	debug.SetGCPercent(300)
	return budgetSize
}
