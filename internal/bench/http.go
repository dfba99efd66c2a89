package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"millrace/internal/bench/workload"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/workertest"
)

const requestLines, senders = 1000, 4

// An httpBench is a worker that is fed and queried over connections that stay open.
type httpBench struct {
	*bench
	worker *workertest.Worker
	client *http.Client
	out    io.Writer
}

// runHTTP measures how fast the API takes events while a connector loads them, and compares a pipe with the same
// query sent straight to ClickHouse.
func runHTTP(ctx context.Context, args []string, out io.Writer) error {
	flags := flag.NewFlagSet("bench http", flag.ContinueOnError)
	requests := flags.Int("requests", 2000, "requests of 1,000 events, and queries by each route")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() > 0 || *requests < 1 {
		return errors.New("http takes only --requests, above 0")
	}
	b, err := startBench(ctx, options{})
	if err != nil {
		return err
	}
	defer b.close()
	h := &httpBench{bench: b, client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: senders}}, out: out}
	if h.worker, err = workertest.Start(ctx, "--kafka", b.broker.Brokers()); err != nil {
		return err
	}
	defer h.worker.Close()
	fmt.Fprintf(out, "%d cores, kfake, %d partitions, %d senders\n", runtime.NumCPU(), partitions, senders)

	w := workload.Narrow()
	w.Rows = *requests * requestLines
	bodies, proof := make([][]byte, *requests), uint64(0)
	for i := range w.Rows {
		message, share := w.Message(i)
		bodies[i/requestLines] = append(append(bodies[i/requestLines], message...), '\n')
		proof += share
	}
	load := func(ctx context.Context, w workload.Workload, db chtest.Client) (result, error) {
		if err := h.sendEvents(ctx, w, db, bodies); err != nil {
			return result{}, err
		}
		return result{}, h.compareQueries(ctx, db, *requests)
	}
	_, err = b.runOnce(ctx, w, loader{settings: chtest.Window, load: load}, proof)
	return err
}

func (h *httpBench) sendEvents(ctx context.Context, w workload.Workload, db chtest.Client, bodies [][]byte) error {
	if err := h.broker.CreateTopic(ctx, w.Name, partitions); err != nil {
		return err
	}
	config := map[string]string{
		"topics": w.Name, "clickhouse.url": db.URL, "clickhouse.database": db.Database, "clickhouse.table": "target",
	}
	if err := h.worker.Create(ctx, "bench", config); err != nil {
		return err
	}
	var sending errgroup.Group
	sending.SetLimit(senders)
	start := time.Now()
	for _, body := range bodies {
		sending.Go(func() error {
			_, err := h.request(ctx, http.MethodPost, h.worker.URL+"/v0/events?name=bench", body)
			return err
		})
	}
	if err := sending.Wait(); err != nil {
		return err
	}
	acknowledged := time.Since(start)
	last, err := awaitRows(ctx, db, "target", w.Rows)
	peak, peakErr := peakMiB(h.worker.Pid())
	if err = errors.Join(err, peakErr); err == nil {
		fmt.Fprintf(h.out, "events: %.0f/s acknowledged (target: 200000), %.0f/s into the table; worker's peak %.0f MiB\n",
			float64(w.Rows)/acknowledged.Seconds(), float64(w.Rows)/last.at.Sub(start).Seconds(), peak)
	}
	return err
}

// compareQueries takes the two routes in turn, so that both meet the same load.
func (h *httpBench) compareQueries(ctx context.Context, db chtest.Client, n int) error {
	const sql = "SELECT event, count() AS n FROM target WHERE user_id = {user:UInt64} GROUP BY event ORDER BY event"
	pipe := map[string]string{"connector": "bench", "sql": sql}
	if err := h.worker.Call(ctx, http.MethodPut, "/v0/pipes/bench", pipe, nil); err != nil {
		return err
	}
	direct := url.Values{"database": {db.Database}, "default_format": {"JSONEachRow"}, "query": {sql}}
	routes := [2]string{db.URL + "/?" + direct.Encode() + "&param_user=", h.worker.URL + "/v0/pipes/bench.ndjson?user="}
	var millis [2][]float64
	for i := range n {
		var replies [2]string
		for turn := range routes {
			route, start := (i+turn)%2, time.Now()
			reply, err := h.request(ctx, http.MethodGet, fmt.Sprint(routes[route], i), nil)
			if err != nil {
				return err
			}
			replies[route], millis[route] = reply, append(millis[route], time.Since(start).Seconds()*1000)
		}
		if replies[0] != replies[1] {
			return fmt.Errorf("ClickHouse answers %q, and the pipe %q", replies[0], replies[1])
		}
	}
	alone, piped := slices.Sorted(slices.Values(millis[0]))[n/2], slices.Sorted(slices.Values(millis[1]))[n/2]
	fmt.Fprintf(h.out, "query, median: %.2f ms direct, %.2f ms as a pipe; %.2f ms added (target: under 2)\n",
		alone, piped, piped-alone)
	return nil
}

func (h *httpBench) request(ctx context.Context, method, address string, body []byte) (string, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	response, err := h.client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	var reply strings.Builder
	if _, err = io.Copy(&reply, response.Body); err == nil && response.StatusCode/100 != 2 {
		err = fmt.Errorf("%s: %s", response.Status, reply.String())
	}
	return reply.String(), err
}
