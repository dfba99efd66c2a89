package ingest

import (
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/klauspost/compress/gzip"

	"millrace/worker/api"
	"millrace/worker/budget"
)

// read returns the body, decompressed, in memory that the loan covers.
func (in *Handler) read(ctx context.Context, loan *budget.Loan, r Request) (text []byte, err error) {
	switch {
	case r.Length > int64(in.bodyLimit):
		err = budget.ErrTooLarge
	case r.Length >= 0:
		text, err = loan.ReadAll(ctx, r.Body, int(r.Length))
	default:
		text, err = loan.ReadAll(ctx, r.Body, in.bodyLimit)
	}
	if err == nil && r.Gzip {
		text, err = inflate(ctx, loan, text, in.bodyLimit)
	}
	switch {
	case errors.Is(err, budget.ErrTooLarge):
		return nil, api.Errorf(api.TooLarge, "the body is over this worker's limit of %d MiB, decompressed; send fewer lines at a time", in.bodyLimit>>20)
	case err != nil && !errors.Is(err, budget.ErrFull):
		return nil, api.Errorf(api.Invalid, "the body cannot be read (%v); send it whole, and as its Content-Encoding says", err)
	case bytes.HasPrefix(text, []byte("\x1f\x8b")):
		return nil, api.Errorf(api.Invalid, "the body is gzip; compress it once, and send the header Content-Encoding: gzip")
	}
	return text, err
}

// inflate measures before it keeps anything, so that a bomb costs no memory.
func inflate(ctx context.Context, loan *budget.Loan, packed []byte, limit int) ([]byte, error) {
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	size, err := io.Copy(io.Discard, io.LimitReader(reader, int64(limit)+1))
	if size > int64(limit) {
		err = budget.ErrTooLarge
	}
	if err == nil {
		err = loan.Grow(ctx, int(size))
	}
	if err == nil {
		err = reader.Reset(bytes.NewReader(packed))
	}
	if err != nil {
		return nil, err
	}
	defer loan.Shrink(cap(packed))
	text := make([]byte, size)
	_, err = io.ReadFull(reader, text)
	return text, err
}
