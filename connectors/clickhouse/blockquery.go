package clickhouse

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"maps"
	"mime/multipart"
	"net/url"
	"slices"

	"millrace/connectors/column"
)

// codeColumnNotInBlock is what the format function gives for data without a row, unless that is Native.
const codeColumnNotInBlock = 10

// blockQuery is a SELECT from a block that travels with it, as the table millrace_block.
type blockQuery struct {
	look  TableState
	trial trial
	// selectFrom makes the query, given the SQL of the block's rows with all their columns.
	selectFrom func(rows string) string
	params     url.Values
}

// newBlockQuery takes the settings that an insert of the block would have.
func (l TableState) newBlockQuery(t trial, selectFrom func(rows string) string, block column.Body) blockQuery {
	params := forResult(l.release.settingsFor(block))
	l.release.allowTypes(params, t.columns())
	// The query's own text must mean what it says, whatever the profile.
	maps.Copy(params, url.Values{"data_type_default_nullable": {"0"}, "flatten_nested": {"0"}, "aggregate_functions_null_for_empty": {"0"}})
	params.Set("millrace_block_format", "RawBLOB")
	params.Set("millrace_block_structure", "data String")
	params.Set("max_threads", "1")
	return blockQuery{look: l, trial: t, selectFrom: selectFrom, params: params}
}

// runWithoutRows runs the same query with the same settings, on a block that has only its header.
func (q blockQuery) runWithoutRows(ctx context.Context, block column.Body) error {
	if block.Format != column.Native {
		empty := column.Body{Format: block.Format}
		if block.Format == column.RowWise || block.Format == "RowBinaryWithNamesAndTypes" {
			empty.Parts = block.Parts[:1]
		}
		// With this error the format and the types are sound, but the rest of the query is untried.
		if _, err := q.run(ctx, empty); !hasCode(err, codeColumnNotInBlock) {
			return err
		}
	}
	_, err := q.run(ctx, emptyNative(q.trial.parsed))
	return err
}

func emptyNative(columns []columnDef) column.Body {
	const rows = 0
	header := append(binary.AppendUvarint(nil, uint64(len(columns))), rows)
	for _, c := range columns {
		for _, text := range []string{c.name, c.typ} {
			header = append(binary.AppendUvarint(header, uint64(len(text))), text...)
		}
	}
	return column.Body{Format: column.Native, Parts: [][]byte{header}}
}

func (q blockQuery) run(ctx context.Context, block column.Body) ([][]string, error) {
	ctx, cancel := context.WithTimeout(ctx, insertTimeout)
	defer cancel()
	if block.Format == column.RowWise && !q.look.release.typedDefaults {
		block = withoutHeader(block)
	}
	sql := q.selectFrom(q.trial.whole(q.trial.block(block.Format)))

	// Writes to a buffer cannot fail.
	var frame bytes.Buffer
	form := multipart.NewWriter(&frame)
	_ = form.WriteField("query", sql)
	_, _ = form.CreateFormFile("millrace_block", "block")
	head := bytes.Clone(frame.Bytes())
	frame.Reset()
	_ = form.Close()

	body := newUpload(ctx, column.Body{Parts: slices.Concat([][]byte{head}, block.Parts, [][]byte{frame.Bytes()})}, nil, false, noFence)
	defer func() {
		cancel()
		_, _ = body.end()
	}()
	req, err := q.look.endpoint.request(ctx, q.params, io.NopCloser(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", form.FormDataContentType())
	reply, err := q.look.endpoint.send(req)
	if err != nil {
		return nil, err
	}
	return decodeRows(reply)
}
