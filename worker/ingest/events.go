// Package events produces the lines of HTTP requests to a connector's topic.
package ingest

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"

	"millrace/connectors"
	"millrace/connectors/kafka"
	"millrace/connectors/kafka/produce"
	"millrace/connectors/record"
	"millrace/coordinator"
	"millrace/worker"
	"millrace/worker/api"
	"millrace/worker/budget"
)

const maxBodyBytes = 64 << 20

// Handler takes events for all connectors. It is safe for concurrent use.
type Handler struct {
	worker *worker.Worker
	share  *budget.Share
	// bodyLimit and lineLimit are lower on a worker with little memory.
	bodyLimit, lineLimit int

	mu      sync.Mutex
	outlets map[string]*outlet
}

// Request is some NDJSON for a connector.
type Request struct {
	Connector string
	// Topic may be empty if the connector has only one.
	Topic string
	Body  io.Reader
	// Length is that of Body, or -1 if it is not known.
	Length     int64
	Gzip, Wait bool
}

// Receipt says what Kafka has acknowledged.
type Receipt struct {
	Successful  int           `json:"successful_rows"`
	Quarantined int           `json:"quarantined_rows"`
	Lines       []Quarantined `json:"quarantined,omitempty"`
	// Warning says when the dead-letter topic deletes those lines, if it does.
	Warning string `json:"warning,omitempty"`
}

// Quarantined is a line that became a dead letter.
type Quarantined struct {
	Line  int    `json:"line"`
	Error string `json:"error"`
}

// New returns the intake of a worker.
func New(w *worker.Worker) *Handler {
	memory := w.Memory().Limit()
	return &Handler{
		worker: w, share: w.Memory().Share(memory * 3 / 8), outlets: map[string]*outlet{},
		bodyLimit: int(min(maxBodyBytes, memory/2)), lineLimit: int(min(record.MaxMessageBytes, memory/5)),
	}
}

// Post reads and checks the whole body before it produces any of it.
func (in *Handler) Post(ctx context.Context, r Request) (Receipt, error) {
	config, state, err := in.worker.SeenConfig(ctx, r.Connector)
	if err == nil {
		err = admit(config, state, &r)
	}
	if err != nil {
		return Receipt{}, err
	}
	d := &delivery{outlet: in.outlet(config), topic: r.Topic}
	if err = in.deliver(ctx, d, r); err == nil && r.Wait && d.receipt.Successful > 0 {
		err = d.await(ctx, in.worker.Cluster())
	}
	return d.receipt, refusal(config, err)
}

func (in *Handler) deliver(ctx context.Context, d *delivery, r Request) error {
	loan := in.share.Loan()
	defer loan.Release()
	text, err := in.read(ctx, loan, r)
	if err != nil {
		return err
	}
	bad, longest, err := screen(text, in.lineLimit)
	if err != nil {
		return err
	}
	if err := loan.Grow(ctx, sendingBytes(len(text), longest, len(bad))); err != nil {
		return err
	}
	err = d.send(ctx, text, bad)
	if d.receipt.Quarantined > 0 {
		in.worker.CountDeadLetters(r.Connector, d.receipt.Quarantined, d.receipt.Warning)
	}
	return err
}

// admit refuses what the connector would not load, and fills in the topic.
func admit(config *connectors.Config, state *coordinator.State, r *Request) error {
	if r.Topic == "" && len(config.Topics) == 1 {
		r.Topic = config.Topics[0]
	}
	topics := strings.Join(config.Topics, ", ")
	if config.TopicsRegex != nil {
		topics = "those that match its topics.regex"
	}
	switch target := state.Connectors[r.Connector].Target; {
	case target == coordinator.Deleted:
		return api.NoConnector(r.Connector)
	case !slices.Contains([]string{"json", "connect-json", "clickhouse:JSONEachRow"}, config.Mapping.Format):
		return api.Errorf(api.Invalid, "connector %s has format=%s, and events are JSON; use a connector with format=json",
			r.Connector, config.Redact(config.Mapping.Format))
	case config.Mapping.Envelope != "":
		return api.Errorf(api.Invalid, "connector %s has an envelope, which needs each key's changes in one partition, "+
			"and events have no key; use a connector without one", r.Connector)
	case r.Topic == "" || !config.Subscribes(r.Topic):
		return api.Errorf(api.Invalid, "name one of connector %s's topics with topic=NAME: %s", r.Connector, config.Redact(topics))
	case !state.Ledgers[r.Connector].Started && config.StartFrom != kafka.Earliest:
		return api.Errorf(api.Conflict, "connector %s has no offsets yet, and its start.from could pass these events over; start it first", r.Connector)
	case r.Wait && target != coordinator.Running:
		return api.Errorf(api.Conflict, "connector %s is %s; resume it, or send without wait=true", r.Connector, target)
	}
	return nil
}

func refusal(config *connectors.Config, err error) error {
	_, worded := errors.AsType[*api.Error](err)
	switch {
	case err == nil || worded:
		return err
	case errors.Is(err, budget.ErrFull), errors.Is(err, produce.ErrBusy):
		return api.Errorf(api.Busy, "%v; nothing was stored, so send it again in a moment", err)
	case errors.Is(err, produce.ErrTooLarge):
		return api.Errorf(api.TooLarge, "%s", config.Redact(err.Error()))
	}
	return api.Errorf(api.Unavailable, "%s", config.Redact(err.Error()))
}
