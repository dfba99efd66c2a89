package clickhouse

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"mime/multipart"
	"slices"

	"millrace/connectors/column"
)

// Refusal is a row of a block that a CHECK refuses.
type Refusal struct {
	Row int
	Err error
}

// DryRun puts a block through the table's parser, defaults and constraints, and writes nothing.
// It returns every refused row if it can tell them, and else a bad record error if there is one.
func (c *Client) DryRun(ctx context.Context, look Look, body column.Body) ([]Refusal, error) {
	tables := []*node{look.survey.root}
	if shards := look.survey.rootShards(); len(shards) > 0 {
		tables = append(tables, shards[0])
	}
	refusals, err := c.dryRun(ctx, look, body, tables)
	// One message may be any number of rows when it is the server that parses it.
	if len(refusals) > 0 && !isEncoded(body) {
		return nil, refusals[0].Err
	}
	return refusals, err
}

// isEncoded tells the blocks that were written from columns.
func isEncoded(body column.Body) bool {
	return len(body.Columns) > 0 && (body.Format == column.Native || body.Format == column.RowWise)
}

func (c *Client) firstRefusal(ctx context.Context, look Look, body column.Body) error {
	refusals, err := c.DryRun(ctx, look, body)
	if len(refusals) > 0 {
		return refusals[0].Err
	}
	return err
}

// dryRun tries the block on tables, of which each feeds the next.
func (c *Client) dryRun(ctx context.Context, look Look, body column.Body, tables []*node) ([]Refusal, error) {
	if body.Format == column.RowWise && !look.release.typedDefaults {
		body = withoutHeader(body)
	}
	trial := newTrial(body, tables)
	checks := trial.checks
	rows, err := look.queryBlock(ctx, trial.of(body.Format), body.Parts)
	if err != nil {
		// An error that comes without the rows too is not theirs, and must make no dead letter.
		if _, always := look.endpoint.exec(ctx, trial.withoutRows()); always != nil {
			return nil, fmt.Errorf("cannot try the rows on %s: %w", look.Table.Name, always)
		}
		return nil, blameRows(err, look.Table.Name)
	}
	causes := make([]error, len(checks))
	for i, check := range checks {
		causes[i] = badRow(look.Table.Name, fmt.Errorf("constraint %s of %s refuses the row: CHECK %.300s",
			identifier(check.name), look.Table.Name, check.condition))
	}
	var refusals []Refusal
	for _, row := range rows {
		if len(row) != 2 || uint64(number(row[1])) >= uint64(len(checks)) {
			return nil, errBadReply
		}
		refusals = append(refusals, Refusal{Row: int(number(row[0])), Err: causes[number(row[1])]})
	}
	return refusals, nil
}

// queryBlock runs a query with the settings of an insert, and the block as the table millrace_block.
func (l Look) queryBlock(ctx context.Context, sql string, parts [][]byte) ([][]string, error) {
	ctx, cancel := context.WithTimeout(ctx, insertTimeout)
	defer cancel()
	params := forResult(maps.Clone(l.release.settings))
	params.Set("millrace_block_format", "RawBLOB")
	params.Set("millrace_block_structure", "data String")
	params.Set("max_threads", "1")

	// Writes to a buffer cannot fail.
	var frame bytes.Buffer
	form := multipart.NewWriter(&frame)
	_ = form.WriteField("query", sql)
	_, _ = form.CreateFormFile("millrace_block", "block")
	head := bytes.Clone(frame.Bytes())
	frame.Reset()
	_ = form.Close()

	body := newUpload(ctx, column.Body{Parts: slices.Concat([][]byte{head}, parts, [][]byte{frame.Bytes()})}, nil, false, noFence)
	defer func() {
		cancel()
		_, _ = body.end()
	}()
	req, err := l.endpoint.request(ctx, params, io.NopCloser(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", form.FormDataContentType())
	reply, err := l.endpoint.send(req)
	if err != nil {
		return nil, err
	}
	return decodeRows(reply)
}

func noFence(context.Context) error { return nil }
