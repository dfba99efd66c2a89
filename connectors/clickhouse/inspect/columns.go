package inspect

import (
	"context"
	"reflect"
	"slices"
	"time"
	_ "time/tzdata" // The server's time zone must load in an image that has no zone files.

	"millrace/connectors/clickhouse/catalog"
	"millrace/connectors/clickhouse/schema"
	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/clickhouse/transport"
	"millrace/connectors/column"
	"millrace/connectors/fault"
)

// describe returns the target table as the encoders need it.
func describe(ctx context.Context, s TableState) (*column.Table, error) {
	root := s.Graph.Root
	zone, err := time.LoadLocation(root.Server.Zone)
	if err != nil {
		return nil, fault.Setupf("cannot load the server's time zone: %w", err)
	}
	constants, err := evaluateConstants(ctx, s)
	if err != nil {
		return nil, err
	}
	inKey := partitionAndTTLColumns(s.Graph)
	// derivedKeys lists, for each column, the key columns whose defaults are converted from it.
	derivedKeys := map[string][]string{}
	for _, c := range root.Columns {
		if source, ok := root.ConversionSource(c); ok && inKey[c.Name] && !c.IsDerived() {
			derivedKeys[source] = append(derivedKeys[source], c.Name)
		}
	}
	table := &column.Table{
		Name:       root.Name,
		Zone:       zone,
		BasicTimes: s.Release.TimeFormat() == "basic",
		WideTimes:  s.Release.WideTimes,
	}
	for _, c := range root.Columns {
		if c.IsDerived() {
			table.Derived = append(table.Derived, c.Name)
			continue
		}
		def := column.Def{
			Name: c.Name, Type: c.Type, InPartitionKeyOrTTL: inKey[c.Name], KeyColumnsDerived: derivedKeys[c.Name],
		}
		constant, isConstant := constants[c.Name]
		switch {
		case s.preflight.lineage.batchTimeColumns[c.Name]:
			def.Default = column.DefaultBatchTime
		case isConstant:
			def.Default = column.DefaultConstant
			def.Constant = []byte(constant)
		case len(c.Value) > 0:
			def.Default = column.DefaultComputed
		}
		table.Columns = append(table.Columns, def)
	}
	return table, nil
}

func sameTable(a, b *column.Table) bool {
	return a != nil && a.Zone.String() == b.Zone.String() &&
		a.BasicTimes == b.BasicTimes && a.WideTimes == b.WideTimes &&
		slices.Equal(a.Derived, b.Derived) && reflect.DeepEqual(a.Columns, b.Columns)
}

// evaluateConstants returns the constant defaults in RowBinary, by column name.
func evaluateConstants(ctx context.Context, s TableState) (map[string]string, error) {
	columns := slices.Clone(s.Graph.Root.Columns)
	columns = slices.DeleteFunc(columns, func(c schema.Column) bool { return !c.HasConstantDefault() })
	constants := map[string]string{}
	if len(columns) == 0 {
		return constants, nil
	}
	params := transport.CatalogSettings()
	s.Release.AllowTypes(params, columns)
	values := sqltext.Join(columns, func(c schema.Column) string {
		return "CAST(formatRow('RowBinary', " + c.CastSQL(c.Value.String()) + "), 'String')"
	})
	rows, err := s.Server.QueryWith(ctx, "SELECT ["+values+"]", params)
	switch {
	case fault.KindOf(err) == fault.Setup:
		// Some default throws. All are left to the server, which will report the error for the rows that need it.
		return constants, nil
	case err != nil:
		return nil, err
	case len(rows) != 1 || len(rows[0]) != len(columns):
		return nil, transport.ErrBadReply
	}
	for i, c := range columns {
		constants[c.Name] = rows[0][i]
	}
	return constants, nil
}

// partitionAndTTLColumns returns the columns that a partition key or a TTL reads, on the root or its shards, directly
// or through MATERIALIZED columns.
func partitionAndTTLColumns(g *catalog.Graph) map[string]bool {
	found := map[string]bool{}
	for _, n := range append(g.RootShards(), g.Root) {
		pending := append(n.PartitionKey.Names(), n.TTL.Names()...)
		for _, c := range n.Columns {
			pending = append(pending, c.TTL.Names()...)
		}
		for ; len(pending) > 0; pending = pending[1:] {
			c, ok := n.Column(pending[0])
			if !ok || found[c.Name] {
				continue
			}
			found[c.Name] = true
			if c.IsDerived() {
				pending = append(pending, c.Value.Names()...)
			}
		}
	}
	return found
}
