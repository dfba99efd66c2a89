package infer

import (
	"context"
	"errors"
	"slices"

	"millrace/connectors/column"
	"millrace/connectors/format"
	"millrace/connectors/format/debezium"
	"millrace/connectors/record"
)

// ForDebezium adapts the given columns to a ReplacingMergeTree that holds Debezium's changes. The table's key is made
// of the fields of the records' keys, which Debezium fills with the primary key of the source table.
func ForDebezium(
	ctx context.Context, defs []column.Def, keys format.Format, records []record.Record,
) ([]column.Def, error) {
	foundKey := false
	out := format.Builder{Row: func(key *format.Value) error {
		for field := range key.Children {
			if i := slices.IndexFunc(defs, func(d column.Def) bool { return d.Name == field.Name }); i >= 0 {
				defs[i].Role = column.RoleKey
				foundKey = true
			}
		}
		return nil
	}}
	for i := 0; i < len(records) && !foundKey; i++ {
		key := record.Record{Partition: records[i].Partition, Value: records[i].Key, Headers: records[i].Headers}
		_ = keys.NewDecoder().Decode(ctx, &key, &out) // after an error, the next record's key is tried
		out.Reset()
	}
	if !foundKey {
		return nil, errors.New("no record's key names the source table's primary key; " +
			"create the table by hand, ordered by that")
	}
	defs = slices.DeleteFunc(defs, func(d column.Def) bool {
		return d.Name == debezium.Version || d.Name == debezium.Deleted
	})
	return append(defs,
		column.Def{Name: debezium.Version, Type: "UInt64", Role: column.RoleVersion},
		column.Def{Name: debezium.Deleted, Type: "UInt8", Role: column.RoleDeleted}), nil
}
