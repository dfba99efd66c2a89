package scan_test

import (
	"context"
	"errors"
	"testing"

	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/connectors/memory"
	"millrace/internal/topic"
	"millrace/worker/scan"
)

// errorSource is a source whose reader answers each Seek with these errors, in turn.
type errorSource struct {
	scan.Source
	errs     []error
	consumer kafka.Consumer
}

func (r *errorSource) NewReader(c kafka.Consumer) scan.Reader {
	r.consumer = c
	return r
}

func (r *errorSource) Seek(p topic.Partition, _ topic.Position, _ uint64) {
	for _, err := range r.errs {
		r.consumer.Consume(context.Background(), []kafka.Chunk{{Partition: p, Err: err}})
	}
}

func (*errorSource) Stop(topic.Partition) {}
func (*errorSource) Close()               {}

func TestGaps(t *testing.T) {
	gap, denied := &kafka.GapError{}, fault.Setupf("no ACL")
	for name, c := range map[string]struct {
		errs    []error
		wantGap *kafka.GapError
		wantErr error
	}{
		"none":                       {errs: []error{nil}},
		"after a transient fault":    {errs: []error{errors.New("away"), gap}, wantGap: gap},
		"a setup fault":              {errs: []error{denied}, wantErr: denied},
		"an unreadable batch beyond": {errs: []error{fault.Setupf("%w", &kafka.UnreadableError{})}},
		"a large batch beyond":       {errs: []error{fault.Setupf("%w", &memory.ShortError{})}},
	} {
		t.Run(name, func(t *testing.T) {
			p := topic.Partition{Topic: "t"}
			positions := map[topic.Partition]topic.Position{p: {Offset: 5}}
			gaps, err := scan.Gaps(t.Context(), &errorSource{errs: c.errs}, positions)
			if gaps[p] != c.wantGap || !errors.Is(err, c.wantErr) {
				t.Errorf("got %v and %v", gaps, err)
			}
		})
	}
}
