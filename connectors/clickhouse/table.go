package clickhouse

import (
	"context"
	"net/url"
	"regexp"
	"slices"
	"time"
	_ "time/tzdata" // The server's zone must load in an image that has no zone files.

	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/column"
	"millrace/connectors/fault"
)

var (
	// pureFunction matches conversions and constructors. A default that calls any other is left to
	// the server, so a function that we do not know can never be frozen at one value.
	pureFunction = regexp.MustCompile(`^(_?CAST|array|tuple|map|emptyArray\w+|unhex|defaultValueOfTypeName|` +
		`to(U?Int\d+|Float\d+|Decimal\d+|Bool|String|FixedString|UUID|IPv[46]|Date|Date32|DateTime|DateTime64))$`)
	// selfDescribing matches the types whose RowBinary form depends on settings.
	selfDescribing = regexp.MustCompile(`\b(JSON|Dynamic|Variant|AggregateFunction|Object)\b`)
)

func (c columnDef) isConstant() bool {
	return len(c.value) > 0 && !c.derived() && !selfDescribing.MatchString(c.typ) &&
		!slices.ContainsFunc(c.value.Calls(), func(call string) bool { return !pureFunction.MatchString(call) }) &&
		!slices.ContainsFunc(c.value.Names(), func(name string) bool { return !slices.Contains([]string{"NULL", "true", "false"}, name) })
}

// filled returns the column's value given the SQL of its default, which may be empty.
func (c columnDef) filled(value string) string {
	if value == "" {
		return "defaultValueOfTypeName(" + sqltext.Literal(c.typ) + ")"
	}
	return "CAST(" + value + ", " + sqltext.Literal(c.typ) + ")"
}

// describe returns the root as decoders see it.
func describe(ctx context.Context, e *endpoint, release *release, r *routes, pinned map[string]bool) (*column.Table, error) {
	zone, err := time.LoadLocation(r.root.server.zone)
	if err != nil {
		return nil, fault.Setupf("cannot load the server's time zone: %w", err)
	}
	constants, err := evaluateConstants(ctx, e, release, r.root.columns)
	if err != nil {
		return nil, err
	}
	files := filingColumns(r)
	filesBy := map[string][]string{}
	for _, c := range r.root.columns {
		if source, ok := r.root.soleSource(c); ok && files[c.name] && !c.derived() {
			filesBy[source] = append(filesBy[source], c.name)
		}
	}
	table := &column.Table{Name: r.root.name, Zone: zone, BasicTimes: release.timeFormat() == "basic", WideTimes: release.wideTimes}
	for _, c := range r.root.columns {
		def := column.Def{Name: c.name, Type: c.typ, InPartitionKeyOrTTL: files[c.name], KeyColumnsDerived: filesBy[c.name]}
		constant, isConstant := constants[c.name]
		switch {
		case c.derived():
			table.Derived = append(table.Derived, c.name)
			continue
		case pinned[c.name]:
			def.Default = column.DefaultBatchTime
		case isConstant:
			def.Default, def.Constant = column.DefaultConstant, []byte(constant)
		case len(c.value) > 0:
			def.Default = column.DefaultComputed
		}
		table.Columns = append(table.Columns, def)
	}
	return table, nil
}

// conversion matches the functions that turn a time into another, and so 1970 into about 1970.
var conversion = regexp.MustCompile(`^(to[A-Z]\w*|date_?[tT]runc|add[A-Z]\w*|_?CAST)$`)

// soleSource returns the column of which c's default is only a conversion.
func (d *definition) soleSource(c columnDef) (string, bool) {
	names := c.value.Names()
	if len(names) != 1 || slices.ContainsFunc(c.value.Calls(), func(call string) bool { return !conversion.MatchString(call) }) {
		return "", false
	}
	_, ok := d.column(names[0])
	return names[0], ok
}

// evaluateConstants returns the constant defaults in RowBinary, by column.
func evaluateConstants(ctx context.Context, e *endpoint, r *release, columns []columnDef) (map[string]string, error) {
	columns = slices.DeleteFunc(slices.Clone(columns), func(c columnDef) bool { return !c.isConstant() })
	constants := map[string]string{}
	if len(columns) == 0 {
		return constants, nil
	}
	params := url.Values{}
	r.allowTypes(params, columns)
	rows, err := e.queryWith(ctx, params, "SELECT ["+sqltext.Join(columns, func(c columnDef) string {
		return "CAST(formatRow('RowBinary', " + c.filled(c.value.String()) + "), 'String')"
	})+"]")
	switch {
	case fault.KindOf(err) == fault.Setup:
		return constants, nil // Some default throws. The server will say so for the rows that need it.
	case err != nil:
		return nil, err
	case len(rows) != 1 || len(rows[0]) != len(columns):
		return nil, errBadReply
	}
	for i, c := range columns {
		constants[c.name] = rows[0][i]
	}
	return constants, nil
}

// filingColumns returns the columns that a partition key or a TTL reads, here or on a shard,
// also by way of MATERIALIZED ones.
func filingColumns(r *routes) map[string]bool {
	files := map[string]bool{}
	for _, n := range append(r.rootShards(), r.root) {
		pending := append(n.partitionKey.Names(), n.ttl.Names()...)
		for _, c := range n.columns {
			pending = append(pending, c.ttl.Names()...)
		}
		for ; len(pending) > 0; pending = pending[1:] {
			if c, ok := n.column(pending[0]); ok && !files[c.name] {
				files[c.name] = true
				if c.derived() {
					pending = append(pending, c.value.Names()...)
				}
			}
		}
	}
	return files
}
