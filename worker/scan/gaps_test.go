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

// replies is a source whose reader answers each Seek with these errors, in turn.
type replies struct {
	scan.Source
	errs     []error
	consumer kafka.Consumer
}

func (r *replies) NewReader(c kafka.Consumer) scan.Reader {
	r.consumer = c
	return r
}

func (r *replies) Seek(p topic.Partition, _ topic.Position, _ uint64) {
	for _, err := range r.errs {
		r.consumer.Consume(context.Background(), []kafka.Chunk{{Partition: p, Err: err}})
	}
}

func (*replies) Stop(topic.Partition) {}
func (*replies) Close()               {}

func TestGaps(t *testing.T) {
	gap, denied := &kafka.GapError{}, fault.Setupf("no ACL")
	for name, c := range map[string]struct {
		errs    []error
		wantGap *kafka.GapError
		wantErr error
	}{
		"none":                       {errs: []error{nil}},
		"after a passing fault":      {errs: []error{errors.New("away"), gap}, wantGap: gap},
		"a lasting fault":            {errs: []error{denied}, wantErr: denied},
		"an unreadable batch beyond": {errs: []error{fault.Setupf("%w", &kafka.UnreadableError{})}},
		"a large batch beyond":       {errs: []error{fault.Setupf("%w", &memory.ShortError{})}},
	} {
		t.Run(name, func(t *testing.T) {
			p := topic.Partition{Topic: "t"}
			gaps, err := scan.Gaps(t.Context(), &replies{errs: c.errs}, map[topic.Partition]topic.Position{p: {Offset: 5}})
			if gaps[p] != c.wantGap || !errors.Is(err, c.wantErr) {
				t.Errorf("got %v and %v", gaps, err)
			}
		})
	}
}
