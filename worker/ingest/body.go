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

// gzipMagic starts every gzip stream.
const gzipMagic = "\x1f\x8b"

// readBody returns the body, decompressed, in memory that the loan covers.
func readBody(ctx context.Context, loan *budget.Loan, r Request, limit int) (text []byte, err error) {
	switch {
	case r.Length > int64(limit):
		err = budget.ErrTooLarge
	case r.Length >= 0:
		text, err = loan.ReadAll(ctx, r.Body, int(r.Length))
	default:
		text, err = loan.ReadAll(ctx, r.Body, limit)
	}
	if err == nil && r.Gzip {
		text, err = gunzip(ctx, loan, text, limit)
	}
	switch {
	case errors.Is(err, budget.ErrTooLarge):
		return nil, api.Errorf(api.TooLarge,
			"the body is over this worker's limit of %d MiB, decompressed; send fewer lines at a time", limit>>20)
	case err != nil && !errors.Is(err, budget.ErrFull):
		return nil, api.Errorf(api.Invalid,
			"the body cannot be read (%v); send it whole, and as its Content-Encoding says", err)
	case bytes.HasPrefix(text, []byte(gzipMagic)):
		return nil, api.Errorf(api.Invalid, "the body is gzip; compress it once, and send the header Content-Encoding: gzip")
	}
	return text, err
}

// gunzip decompresses twice. The first pass only measures, so that a decompression bomb costs no memory.
func gunzip(ctx context.Context, loan *budget.Loan, compressed []byte, limit int) ([]byte, error) {
	reader, err := gzip.NewReader(bytes.NewReader(compressed))
	if err != nil {
		return nil, err
	}
	size, err := io.Copy(io.Discard, io.LimitReader(reader, int64(limit)+1))
	if size > int64(limit) {
		return nil, budget.ErrTooLarge
	}
	if err != nil {
		return nil, err
	}
	if err := loan.Grow(ctx, int(size)); err != nil {
		return nil, err
	}
	if err := reader.Reset(bytes.NewReader(compressed)); err != nil {
		return nil, err
	}
	defer loan.Shrink(cap(compressed))
	text := make([]byte, size)
	_, err = io.ReadFull(reader, text)
	return text, err
}
