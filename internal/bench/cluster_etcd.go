package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"millrace/internal/retry"
	"millrace/internal/testbed/workertest"
)

// reportTraffic counts the workers' requests to etcd, from etcd's own metrics.
func (f *fleet) reportTraffic(ctx context.Context, when string, window time.Duration, out io.Writer) error {
	// The last batch commits after its rows have landed.
	if err := retry.Sleep(ctx, flushInterval); err != nil {
		return err
	}
	before, err := f.etcdCounters(ctx)
	if err != nil {
		return err
	}
	began := time.Now()
	if err := retry.Sleep(ctx, window); err != nil {
		return err
	}
	after, err := f.etcdCounters(ctx)
	if err != nil {
		return err
	}
	var rates [4]float64
	for i, name := range []string{
		"grpc_server_msg_received_total", "etcd_server_proposals_committed_total",
		"etcd_network_client_grpc_received_bytes_total", "etcd_network_client_grpc_sent_bytes_total",
	} {
		if _, ok := after[name]; !ok {
			return fmt.Errorf("etcd has no metric %s", name)
		}
		rates[i] = (after[name] - before[name]) / time.Since(began).Seconds()
	}
	// Every member commits every write.
	fmt.Fprintf(out, "%-8s etcd, a second: %.1f requests, %.1f writes, %.1f KiB in, %.1f KiB out\n",
		when, rates[0], rates[1]/float64(len(f.etcd.Members)), rates[2]/1024, rates[3]/1024)
	return nil
}

// etcdCounters adds each metric up over its labels and the members.
func (f *fleet) etcdCounters(ctx context.Context) (map[string]float64, error) {
	sums := map[string]float64{}
	for _, m := range f.etcd.Members {
		_, text, err := workertest.API{URL: m.URL()}.Raw(ctx, http.MethodGet, "/metrics", nil)
		if err != nil {
			return nil, err
		}
		for line := range strings.Lines(string(text)) {
			fields := strings.Fields(line)
			if value, err := strconv.ParseFloat(fields[len(fields)-1], 64); err == nil {
				name, _, _ := strings.Cut(fields[0], "{")
				sums[name] += value
			}
		}
	}
	return sums, nil
}
