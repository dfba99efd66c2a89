package client

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"

	"millrace/worker/api"
	"millrace/worker/audit"
	"millrace/worker/pipes"
	"millrace/worker/preview"
)

// ConnectorNames lists the connectors' names.
func (c *Client) ConnectorNames(ctx context.Context) ([]string, error) {
	return get[[]string](ctx, c, "/connectors")
}

// Connectors returns every connector by name. Each has its Status and its Info.
func (c *Client) Connectors(ctx context.Context) (map[string]api.ExpandedConnector, error) {
	all, err := get[map[string]api.ExpandedConnector](ctx, c, "/connectors?expand=status&expand=info")
	for name, connector := range all {
		if connector.Status == nil || connector.Info == nil {
			return nil, c.explain(&BadBodyError{URL: c.url, Err: fmt.Errorf("%q lacks its status or its info", name)})
		}
	}
	return all, err
}

// Create creates a connector that does not exist.
func (c *Client) Create(ctx context.Context, request api.CreateRequest) error {
	return c.do(ctx, http.MethodPost, "/connectors", request)
}

// Config returns a connector's config, with its secrets hidden.
func (c *Client) Config(ctx context.Context, name string) (map[string]string, error) {
	return get[map[string]string](ctx, c, pathOf("connectors", name, "config"))
}

// PutConfig creates a connector, or replaces its config.
func (c *Client) PutConfig(ctx context.Context, name string, config map[string]string) error {
	return c.do(ctx, http.MethodPut, pathOf("connectors", name, "config"), config)
}

// CheckConfig says what PutConfig would do, and changes nothing.
func (c *Client) CheckConfig(ctx context.Context, name string, config map[string]string) (api.ConfigDiff, error) {
	return call[api.ConfigDiff](ctx, c, http.MethodPost, pathOf("connectors", name, "config", "check"), config)
}

// Status describes a connector and its tasks.
func (c *Client) Status(ctx context.Context, name string) (api.Status, error) {
	return get[api.Status](ctx, c, pathOf("connectors", name, "status"))
}

// Overview describes all workers and all connectors.
func (c *Client) Overview(ctx context.Context) (api.Overview, error) {
	return get[api.Overview](ctx, c, "/overview")
}

// Pause pauses a connector. It does not wait for its batches to settle.
func (c *Client) Pause(ctx context.Context, name string) error {
	return c.do(ctx, http.MethodPut, pathOf("connectors", name, "pause"), nil)
}

// Resume resumes a paused or stopped connector.
func (c *Client) Resume(ctx context.Context, name string) error {
	return c.do(ctx, http.MethodPut, pathOf("connectors", name, "resume"), nil)
}

// Stop stops a connector. It does not wait for its batches to settle.
func (c *Client) Stop(ctx context.Context, name string) error {
	return c.do(ctx, http.MethodPut, pathOf("connectors", name, "stop"), nil)
}

// CommitFinalOffsets returns once Kafka holds the offsets of a connector that is STOPPED as final.
func (c *Client) CommitFinalOffsets(ctx context.Context, name string) error {
	return c.do(ctx, http.MethodPut, pathOf("connectors", name, "stop")+"?seal=true", nil)
}

// Restart restarts a connector's tasks.
func (c *Client) Restart(ctx context.Context, name string) error {
	return c.do(ctx, http.MethodPost, pathOf("connectors", name, "restart")+"?includeTasks=true", nil)
}

// Delete deletes a connector. If a batch does not settle, it returns before the connector is gone.
func (c *Client) Delete(ctx context.Context, name string) error {
	return c.do(ctx, http.MethodDelete, pathOf("connectors", name), nil)
}

// Offsets returns the next offset to load of each partition.
func (c *Client) Offsets(ctx context.Context, name string) (api.Offsets, error) {
	return get[api.Offsets](ctx, c, pathOf("connectors", name, "offsets"))
}

// AlterOffsets changes the given offsets of a stopped connector.
func (c *Client) AlterOffsets(ctx context.Context, name string, entries []api.OffsetEntry) error {
	return c.do(ctx, http.MethodPatch, pathOf("connectors", name, "offsets"), api.Offsets{Offsets: entries})
}

// ResetOffsets makes a stopped connector forget all its offsets.
func (c *Client) ResetOffsets(ctx context.Context, name string) error {
	return c.do(ctx, http.MethodDelete, pathOf("connectors", name, "offsets"), nil)
}

// Partitions describes a connector's partitions.
func (c *Client) Partitions(ctx context.Context, name string) ([]api.PartitionStatus, error) {
	return get[[]api.PartitionStatus](ctx, c, pathOf("connectors", name, "partitions"))
}

// Skip gets a partition past the record or the gap that blocks it. The worker checks the partition's number.
func (c *Client) Skip(ctx context.Context, name, topic, partition string) error {
	return c.do(ctx, http.MethodPost, pathOf("connectors", name, "partitions", topic, partition, "skip"), nil)
}

// Batches describes a connector's pending batches.
func (c *Client) Batches(ctx context.Context, name string) ([]api.BatchStatus, error) {
	return get[[]api.BatchStatus](ctx, c, pathOf("connectors", name, "batches"))
}

// Resolve gives the decision on a batch in doubt.
func (c *Client) Resolve(ctx context.Context, name, batch string, decision api.ResolveRequest) error {
	return c.do(ctx, http.MethodPost, pathOf("connectors", name, "batches", batch, "resolve"), decision)
}

// DeadLetters lists the dead letters that no replay has taken, from a position in the dead-letter topic on.
func (c *Client) DeadLetters(ctx context.Context, name string, from int64, limit int) ([]api.DeadLetter, error) {
	path := fmt.Sprintf("%s?from=%d&limit=%d", pathOf("connectors", name, "dead-letters"), from, limit)
	return get[[]api.DeadLetter](ctx, c, path)
}

// DeadLetterSummary counts the dead letters that wait, and says what the latest replay did.
func (c *Client) DeadLetterSummary(ctx context.Context, name string) (api.DeadLetterSummary, error) {
	return get[api.DeadLetterSummary](ctx, c, pathOf("connectors", name, "dead-letters", "summary"))
}

// Replay makes a connector load its dead letters. It does not wait for that.
func (c *Client) Replay(ctx context.Context, name string) (api.Replay, error) {
	return call[api.Replay](ctx, c, http.MethodPost, pathOf("connectors", name, "dead-letters", "replay"), nil)
}

// Preview shows the rows that a config would make of up to limit records.
func (c *Client) Preview(ctx context.Context, config map[string]string, limit int) (preview.Result, error) {
	request := api.PreviewRequest{Config: api.NewConfigBody(config), Limit: json.Number(strconv.Itoa(limit))}
	return call[preview.Result](ctx, c, http.MethodPost, "/preview", request)
}

// Audit compares a connector's topics with its tables. It calls progress about once a second, and has no timeout,
// since it takes as long as the topics are large.
func (c *Client) Audit(ctx context.Context, name string, progress func(audit.Report)) (audit.Report, error) {
	unlimited := *c
	unlimited.http = &http.Client{Transport: c.http.Transport, CheckRedirect: refuseRedirect}
	response, err := unlimited.send(ctx, http.MethodPost, pathOf("connectors", name, "audit")+"?progress", nil)
	if err != nil {
		return audit.Report{}, err
	}
	defer response.Body.Close()
	lines := json.NewDecoder(response.Body)
	for {
		// Each line is either a report or, if the audit fails after the status has been sent, an error.
		var line struct {
			audit.Report
			api.HTTPError
		}
		err := lines.Decode(&line)
		switch {
		case err != nil:
			return line.Report, c.explain(&InterruptedError{Err: err})
		case line.Code != 0:
			return line.Report, &line.HTTPError
		case line.Done:
			return line.Report, nil
		}
		progress(line.Report)
	}
}

// Cluster describes the workers.
func (c *Client) Cluster(ctx context.Context) (api.ClusterStatus, error) {
	return get[api.ClusterStatus](ctx, c, "/cluster")
}

// Drain moves a worker's partitions to the others. It does not wait for that.
func (c *Client) Drain(ctx context.Context, worker string) error {
	return c.do(ctx, http.MethodPut, pathOf("cluster", "workers", worker, "drain"), nil)
}

// Undrain lets a worker take partitions again.
func (c *Client) Undrain(ctx context.Context, worker string) error {
	return c.do(ctx, http.MethodDelete, pathOf("cluster", "workers", worker, "drain"), nil)
}

// RebalanceCluster evens out the measured load of all connectors.
func (c *Client) RebalanceCluster(ctx context.Context, dryRun bool) (api.Rebalance, error) {
	return c.rebalance(ctx, "/cluster", dryRun)
}

// RebalanceConnector evens out the measured load of one connector.
func (c *Client) RebalanceConnector(ctx context.Context, name string, dryRun bool) (api.Rebalance, error) {
	return c.rebalance(ctx, pathOf("connectors", name), dryRun)
}

func (c *Client) rebalance(ctx context.Context, path string, dryRun bool) (api.Rebalance, error) {
	return call[api.Rebalance](ctx, c, http.MethodPost, fmt.Sprintf("%s/rebalance?dry_run=%t", path, dryRun), nil)
}

// Pipes lists the pipes, with their passwords hidden.
func (c *Client) Pipes(ctx context.Context) ([]pipes.Definition, error) {
	return get[[]pipes.Definition](ctx, c, "/v0/pipes")
}

// PutPipe creates or replaces a pipe.
func (c *Client) PutPipe(ctx context.Context, pipe pipes.Definition) error {
	return c.do(ctx, http.MethodPut, pathOf("v0", "pipes", pipe.Name), pipe)
}

// CheckPipe says what PutPipe would do, and changes nothing. Unless config is nil, it assumes that the pipe's
// connector has that config.
func (c *Client) CheckPipe(
	ctx context.Context, pipe pipes.Definition, config map[string]string,
) (api.ConfigDiff, error) {
	request := api.CheckPipeRequest[pipes.Definition]{Pipe: pipe, Config: config}
	return call[api.ConfigDiff](ctx, c, http.MethodPost, pathOf("v0", "pipes", pipe.Name, "check"), request)
}
