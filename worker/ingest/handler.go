// Package ingest produces the lines of an HTTP request to a connector's topic, from which the connector
// loads them like any other records. Lines that are not JSON objects become dead letters.
package ingest

import (
	"context"
	"errors"
	"io"
	"strings"

	"millrace/connectors"
	"millrace/connectors/format/formats"
	"millrace/connectors/kafka"
	"millrace/connectors/kafka/produce"
	"millrace/connectors/record"
	"millrace/coordinator"
	"millrace/worker/api"
	"millrace/worker/budget"
)

const maxBodyBytes = 64 << 20

// Worker is what a Handler needs of the worker that it runs in.
type Worker interface {
	// SeenConfig returns a connector's config, and the state that it is from. It returns the same
	// pointer until the config changes.
	SeenConfig(ctx context.Context, connector string) (*connectors.Config, *coordinator.State, error)
	// CountDeadLetters adds to a connector's metrics, and logs the warning unless it is empty.
	CountDeadLetters(connector string, n int, warning string)
	Cluster() *coordinator.Cluster
	Memory() *budget.Budget
}

// Handler takes events for all connectors. It is safe for concurrent use.
type Handler struct {
	worker    Worker
	memory    *budget.Share
	producers producerCache
	// bodyLimit and lineLimit are lower on a worker with little memory.
	bodyLimit, lineLimit int
}

// Request is a body of NDJSON lines for a connector.
type Request struct {
	Connector string
	// Topic may be empty if the connector has only one.
	Topic string
	Body  io.Reader
	// Length is the size of Body, or -1 if it is not known.
	Length int64
	Gzip   bool
	// Wait delays the reply until the rows are in ClickHouse.
	Wait bool
}

// Receipt says what Kafka has acknowledged.
type Receipt struct {
	Successful  int               `json:"successful_rows"`
	Quarantined int               `json:"quarantined_rows"`
	Lines       []QuarantinedLine `json:"quarantined,omitempty"`
	// Warning says when the dead-letter topic deletes those lines, if it does.
	Warning string `json:"warning,omitempty"`
}

// QuarantinedLine is a line that became a dead letter.
type QuarantinedLine struct {
	Line  int    `json:"line"`
	Error string `json:"error"`
}

// New returns a handler whose requests together hold up to three eighths of the worker's memory budget.
func New(w Worker) *Handler {
	limit := w.Memory().Limit()
	return &Handler{
		worker:    w,
		memory:    w.Memory().Share(limit * 3 / 8),
		producers: producerCache{byConnector: map[string]*connectorProducer{}},
		bodyLimit: int(min(maxBodyBytes, limit/2)),
		lineLimit: int(min(record.MaxMessageBytes, limit/5)),
	}
}

// Post reads and checks the whole body before it produces any of it.
func (h *Handler) Post(ctx context.Context, r Request) (Receipt, error) {
	config, state, err := h.worker.SeenConfig(ctx, r.Connector)
	if err != nil {
		return Receipt{}, err
	}
	if r.Topic == "" && len(config.Topics) == 1 {
		r.Topic = config.Topics[0]
	}
	if err := checkRequest(config, state, r); err != nil {
		return Receipt{}, err
	}
	d := &delivery{connectorProducer: h.producers.get(config), topic: r.Topic}
	err = h.deliver(ctx, d, r)
	if err == nil && r.Wait && d.receipt.Successful > 0 {
		err = d.waitUntilLoaded(ctx, h.worker.Cluster())
	}
	return d.receipt, toAPIError(config, err)
}

// deliver holds the request's memory only until Kafka has the lines, and not during the wait for ClickHouse.
func (h *Handler) deliver(ctx context.Context, d *delivery, r Request) error {
	loan := h.memory.Loan()
	defer loan.Release()
	text, err := readBody(ctx, loan, r, h.bodyLimit)
	if err != nil {
		return err
	}
	bad, longest, err := validateLines(text, h.lineLimit)
	if err != nil {
		return err
	}
	if err := loan.Grow(ctx, memoryToSend(len(text), longest, len(bad))); err != nil {
		return err
	}
	err = d.send(ctx, text, bad)
	if d.receipt.Quarantined > 0 {
		h.worker.CountDeadLetters(r.Connector, d.receipt.Quarantined, d.receipt.Warning)
	}
	return err
}

// checkRequest rejects events that the connector would not load.
func checkRequest(config *connectors.Config, state *coordinator.State, r Request) error {
	target := state.Connectors[r.Connector].Target
	mayStartAfterEvents := !state.Ledgers[r.Connector].Started && config.StartFrom != kafka.Earliest
	format, _ := formats.Lookup(config.Mapping.Format)
	switch {
	case target == coordinator.Deleted:
		return api.NoConnector(r.Connector)
	case !format.AcceptsJSONLines:
		return api.Errorf(api.Invalid, "connector %s has format=%s, and events are JSON; use a connector with format=json",
			r.Connector, config.Redact(config.Mapping.Format))
	case config.Mapping.Envelope != "":
		return api.Errorf(api.Invalid, "connector %s has an envelope, which needs each key's changes in one partition, "+
			"and events have no key; use a connector without one", r.Connector)
	case r.Topic == "" || !config.Subscribes(r.Topic):
		return api.Errorf(api.Invalid, "name one of connector %s's topics with topic=NAME: %s",
			r.Connector, config.Redact(describeTopics(config)))
	case mayStartAfterEvents:
		return api.Errorf(api.Conflict,
			"connector %s has no offsets yet, and its start.from could pass these events over; start it first", r.Connector)
	case r.Wait && target != coordinator.Running:
		return api.Errorf(api.Conflict, "connector %s is %s; resume it, or send without wait=true", r.Connector, target)
	}
	return nil
}

func describeTopics(config *connectors.Config) string {
	if config.TopicsRegex != nil {
		return "those that match its topics.regex"
	}
	return strings.Join(config.Topics, ", ")
}

// toAPIError gives an error the reason that tells the caller what to do, and removes secrets from its text.
func toAPIError(config *connectors.Config, err error) error {
	_, isAPIError := errors.AsType[*api.Error](err)
	switch {
	case err == nil || isAPIError:
		return err
	case errors.Is(err, budget.ErrFull), errors.Is(err, produce.ErrBusy):
		return api.Errorf(api.Busy, "%v; nothing was stored, so send it again in a moment", err)
	case errors.Is(err, produce.ErrTooLarge):
		return api.Errorf(api.TooLarge, "%s", config.Redact(err.Error()))
	}
	return api.Errorf(api.Unavailable, "%s", config.Redact(err.Error()))
}
