package clickhouse

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"mime/multipart"
	"slices"
	"strings"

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
	sql, checks := dryRunSQL(body, tables)
	rows, err := look.queryBlock(ctx, sql, body.Parts)
	if err != nil {
		// An error that comes without the rows too is not theirs, and must make no dead letter.
		if _, always := look.queryBlock(ctx, sql, nil); always != nil && sameCode(err, always) {
			return nil, fmt.Errorf("cannot try the rows on %s: %w", look.Table.Name, err)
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

// dryRunSQL selects the number of each refused row, and the index of the check that refuses it.
// The format function takes defaults in its structure, which a table sent with a query does not.
func dryRunSQL(body column.Body, tables []*node) (sql string, checks []check) {
	known := map[string]bool{}
	parsed := parsedColumns(body, tables[0])
	for _, c := range parsed {
		known[c.name] = true
	}
	sql = fmt.Sprintf("format(%s, %s, (SELECT any(data) FROM millrace_block))", literal(body.Format), literal(join(parsed, func(c columnDef) string {
		if len(c.value) == 0 {
			return identifier(c.name) + " " + c.typ
		}
		return identifier(c.name) + " " + c.typ + " DEFAULT " + c.value.String()
	})))

	// Aliases may use one another in any order, as defaults do.
	items, evaluated := []string{"rowNumberInAllBlocks() AS millrace_row"}, []string{"0"}
	for _, n := range tables {
		for _, c := range n.columns {
			if known[c.name] {
				continue
			}
			value := "defaultValueOfTypeName(" + literal(c.typ) + ")"
			if known[c.name] = true; len(c.value) > 0 {
				value = c.cast()
			}
			if items = append(items, value+" AS "+identifier(c.name)); c.kind != "ALIAS" && len(c.value) > 0 {
				evaluated = append(evaluated, identifier(c.name))
			}
		}
		if n.partitionKey != nil {
			evaluated = append(evaluated, n.partitionKey.String())
		}
		checks = append(checks, n.checks...)
	}
	verdicts := []string{"materialize(ignore(" + strings.Join(evaluated, ", ") + "))"}
	for _, check := range checks {
		verdicts = append(verdicts, "ifNull(("+check.condition.String()+") != 1, 1)")
	}
	items = append(items, "indexOf(["+strings.Join(verdicts, ", ")+"], 1) AS millrace_check")
	return fmt.Sprintf("SELECT [toString(millrace_row), toString(millrace_check - 2)] FROM (SELECT %s FROM %s) "+
		"WHERE millrace_check > 0 ORDER BY millrace_row", strings.Join(items, ", "), sql), checks
}

// parsedColumns returns the columns that the format reads or fills, in its order.
func parsedColumns(body column.Body, table *node) []columnDef {
	var parsed []columnDef
	for _, d := range body.Columns {
		c, _ := table.column(d.Name)
		parsed = append(parsed, columnDef{name: d.Name, typ: d.Type, value: c.value})
	}
	if len(parsed) == 0 {
		return slices.DeleteFunc(slices.Clone(table.columns), func(c columnDef) bool { return c.derived() || c.kind == "EPHEMERAL" })
	}
	// A default may read a column that is left out. Put what it would be in its place.
	var resolve func(value expr, depth int) string
	resolve = func(value expr, depth int) string {
		sql := value.String()
		for _, name := range slices.Compact(slices.Sorted(slices.Values(value.names()))) {
			c, ok := table.column(name)
			if !ok || depth > len(table.columns) || slices.ContainsFunc(parsed, func(p columnDef) bool { return p.name == name }) {
				continue
			}
			missing := "defaultValueOfTypeName(" + literal(c.typ) + ")"
			if len(c.value) > 0 {
				missing = "CAST(" + resolve(c.value, depth+1) + ", " + literal(c.typ) + ")"
			}
			sql = fmt.Sprintf("arrayMap(%s -> %s, [%s])[1]", identifier(name), sql, missing)
		}
		return sql
	}
	for i := range parsed {
		parsed[i].value = parse(resolve(parsed[i].value, 0))
	}
	return parsed
}

// queryBlock runs a query with the settings of an insert, and the block as the table millrace_block.
func (l Look) queryBlock(ctx context.Context, sql string, parts [][]byte) ([][]string, error) {
	ctx, cancel := context.WithTimeout(ctx, insertTimeout)
	defer cancel()
	params := forResult(maps.Clone(l.release.settings))
	params.Set("millrace_block_format", "RawBLOB")
	params.Set("millrace_block_structure", "data String")
	params.Set("max_threads", "1")
	params.Set("allow_suspicious_low_cardinality_types", "1")

	// Writes to a buffer cannot fail.
	var frame bytes.Buffer
	form := multipart.NewWriter(&frame)
	_ = form.WriteField("query", sql)
	_, _ = form.CreateFormFile("millrace_block", "block")
	head := bytes.Clone(frame.Bytes())
	frame.Reset()
	_ = form.Close()

	body := newUpload(ctx, slices.Concat([][]byte{head}, parts, [][]byte{frame.Bytes()}), false, noFence)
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
