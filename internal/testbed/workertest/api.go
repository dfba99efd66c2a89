package workertest

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"millrace/internal/testbed"
)

// API calls a worker's routes. It has its own types for the replies on purpose, so that renaming a JSON field in the
// product fails a test.
type API struct {
	URL    string
	Header http.Header // added to each request; may hold Host
}

// StatusError is a reply outside 2xx.
type StatusError struct {
	Code int
	Body string
}

func (e *StatusError) Error() string { return fmt.Sprintf("status %d: %s", e.Code, e.Body) }

// Raw sends a body as it is, and returns any reply.
func (a API) Raw(ctx context.Context, method, path string, body []byte) (status int, reply []byte, err error) {
	request, err := http.NewRequestWithContext(ctx, method, a.URL+path, bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	for name, values := range a.Header {
		request.Header[name] = values
	}
	request.Host = a.Header.Get("Host")
	response, err := testbed.HTTP.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	reply, err = io.ReadAll(response.Body)
	return response.StatusCode, reply, err
}

// Call sends in as JSON and decodes the reply into out. Either may be nil. A reply outside 2xx is a *StatusError.
func (a API) Call(ctx context.Context, method, path string, in, out any) (err error) {
	var body []byte
	if in != nil {
		if body, err = json.Marshal(in); err != nil {
			return err
		}
	}
	status, reply, err := a.Raw(ctx, method, path, body)
	switch {
	case err != nil:
		return err
	case status/100 != 2:
		return fmt.Errorf("%s %s: %w", method, path, &StatusError{Code: status, Body: string(reply)})
	case out == nil:
		return nil
	}
	return json.Unmarshal(reply, out)
}

func get[T any](ctx context.Context, a API, path string) (T, error) {
	var out T
	err := a.Call(ctx, http.MethodGet, path, nil, &out)
	return out, err
}

func connectorPath(name string) string { return "/connectors/" + url.PathEscape(name) }

// Create creates a connector.
func (a API) Create(ctx context.Context, name string, config map[string]string) error {
	return a.Call(ctx, http.MethodPost, "/connectors", map[string]any{"name": name, "config": config}, nil)
}

// Update replaces a connector's config.
func (a API) Update(ctx context.Context, name string, config map[string]string) error {
	return a.Call(ctx, http.MethodPut, connectorPath(name)+"/config", config, nil)
}

// Delete deletes a connector.
func (a API) Delete(ctx context.Context, name string) error {
	return a.Call(ctx, http.MethodDelete, connectorPath(name), nil, nil)
}

// SendCommand sends a connector the command "pause", "resume" or "stop".
func (a API) SendCommand(ctx context.Context, name, command string) error {
	return a.Call(ctx, http.MethodPut, connectorPath(name)+"/"+command, nil, nil)
}

// State is the state of a connector or a task.
type State struct {
	State    string
	WorkerID string `json:"worker_id"`
	Trace    string
}

// Status is a connector's status.
type Status struct {
	Connector State
	Tasks     []State
}

// Status returns a connector's status.
func (a API) Status(ctx context.Context, name string) (Status, error) {
	return get[Status](ctx, a, connectorPath(name)+"/status")
}

// Partition is how far one partition has loaded.
type Partition struct {
	Topic                string
	Partition            int
	Offset, End, Lag     int64
	Worker, State, Error string
}

// Partitions returns a connector's partitions.
func (a API) Partitions(ctx context.Context, name string) ([]Partition, error) {
	return get[[]Partition](ctx, a, connectorPath(name)+"/partitions")
}

// Batch is a pending batch.
type Batch struct{ ID, State, Error string }

// Batches returns a connector's pending batches.
func (a API) Batches(ctx context.Context, name string) ([]Batch, error) {
	return get[[]Batch](ctx, a, connectorPath(name)+"/batches")
}

// Cluster is the leader and the workers.
type Cluster struct {
	Leader  string
	Workers []struct {
		ID, Address string
		Draining    bool
		Partitions  int
	}
}

// Cluster returns the cluster as this worker sees it.
func (a API) Cluster(ctx context.Context) (Cluster, error) { return get[Cluster](ctx, a, "/cluster") }
