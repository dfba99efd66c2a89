package transport

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ClickHouse/ch-go/compress"

	"millrace/connectors/column"
	"millrace/connectors/format"
	"millrace/internal/testbed"
)

// shuffled has parts on both sides of each size at which an upload gathers or splits them.
func shuffled(t *testing.T, r *rand.Rand) column.Body {
	rows := column.Compile(&column.Table{Columns: []column.Def{{Name: "text", Type: "String"},
		{Name: "id", Type: "UInt64"}}}, nil).NewRows()
	for i := range 300 << r.IntN(8) {
		text, id := format.Value{Kind: format.Text, S: strings.Repeat("x", r.IntN(40))}, format.OfInt(r.Int64N(1000))
		if r.IntN(3000) == 0 {
			text.S = strings.Repeat("y", r.IntN(2*maxChunk))
		}
		testbed.Must(t, errors.Join(rows.Put(0, &text), rows.Put(1, &id), rows.EndRow(int64(i))))
	}
	return column.Encode([]column.Span{{Rows: rows, To: rows.Len()}}, time.Time{}).After([]byte("INSERT\n"))
}

func TestSortedUploadHoldsItsLastByte(t *testing.T) {
	t.Parallel()
	order := []string{"id"}
	for seed := range uint64(24) {
		r := rand.New(rand.NewPCG(seed, 0))
		body, lz4, reads := shuffled(t, r), seed&1 != 0, seed&2 != 0
		var want []byte
		for part := range body.Sorted(order) {
			want = append(want, part...)
		}
		if bytes.Equal(want, slices.Concat(body.Parts...)) {
			t.Fatalf("seed %d: the block was not sorted", seed)
		}

		var wire bytes.Buffer
		atFence := 0
		u := newUpload(t.Context(), body, order, lz4, func(context.Context) error { atFence = wire.Len(); return nil })
		var from io.Reader = u
		if reads {
			from = struct{ io.Reader }{u}
		}
		_, err := io.Copy(struct{ io.Writer }{&wire}, from)
		if passed, _ := u.end(); err != nil || !passed || atFence != wire.Len()-1 {
			t.Errorf("seed %d: the fence came after %d of %d bytes: %v", seed, atFence, wire.Len(), err)
		}
		size := int64(wire.Len())
		if from = &wire; lz4 {
			from = compress.NewReader(from)
		}
		got := make([]byte, len(want))
		if _, err := io.ReadFull(from, got); err != nil || !bytes.Equal(got, want) || wire.Len() > 0 {
			t.Errorf("seed %d: other bytes were sent: %v", seed, err)
		}

		u = newUpload(t.Context(), body, order, lz4, NoFence)
		_, err = io.CopyN(io.Discard, u, r.Int64N(size))
		testbed.Must(t, err)
		passed, _ := u.end()
		if n, err := u.Read(got); passed || n > 0 || !errors.Is(err, errUploadClosed) {
			t.Errorf("seed %d: an upload that was ended early gave %d bytes and %v", seed, n, err)
		}
	}
}
