package indoubt

import (
	"regexp"
	"slices"
	"strings"

	"millrace/connectors/clickhouse/dryrun"
	"millrace/connectors/clickhouse/schema"
	"millrace/connectors/clickhouse/sqltext"
)

// rowHashes is the SQL of two hashes of a row. Rows are looked up by key, and count as found if values is equal too.
//
// With origin columns, the key is the row's origin. Another load may have used the same offsets for other records, and
// values tells those apart. Without origin columns, the key is all the values that a resend would repeat.
type rowHashes struct {
	key, values string
	keyColumns  []schema.Column
}

// mayBeStoredOtherwise matches the types whose stored values may have other bytes than those that were sent. For
// example, a sparse column turns the float -0 into 0.
var mayBeStoredOtherwise = regexp.MustCompile(`AggregateFunction|Float|Point|QBit`)

func (t tableSearch) newRowHashes(rows dryrun.Rows) rowHashes {
	compared := t.comparedColumns(rows.Supplied)
	if !t.usesOrigin() {
		compared = slices.DeleteFunc(compared, func(c schema.Column) bool {
			return !t.State.IsRepeatable(t.table, c.Name) || mayBeStoredOtherwise.MatchString(c.Type)
		})
		return rowHashes{key: hashSQL(compared, t.table.PartitionID()), values: "toUInt64(0)", keyColumns: compared}
	}
	origin := t.comparedColumns(t.Origin.Columns())
	// The rows of one message may lie in several partitions.
	partition := t.table.PartitionID()
	if t.OtherValues {
		partition = "''"
	}
	return rowHashes{key: hashSQL(origin, partition), values: hashSQL(compared, "''"), keyColumns: origin}
}

func hashSQL(columns []schema.Column, prefix string) string {
	values := []string{prefix}
	for _, c := range columns {
		// The binary form of JSON depends on how a part has stored its paths, so its text is hashed.
		if c.HasVariableEncoding() {
			values = append(values, "formatRow('TSV', "+sqltext.Identifier(c.Name)+")")
		} else {
			values = append(values, sqltext.Identifier(c.Name))
		}
	}
	return "sipHash64(formatRow('RowBinary', " + strings.Join(values, ", ") + "))"
}

// comparedColumns returns the columns that hold what the table is given. An EPHEMERAL column is not stored, so the
// columns that are computed from it are compared in its place.
func (t tableSearch) comparedColumns(supplied []string) (compared []schema.Column) {
	pending := slices.Clone(supplied)
	for i := 0; i < len(pending); i++ {
		c, _ := t.table.Column(pending[i])
		if c.Kind != schema.Ephemeral {
			compared = append(compared, c)
			continue
		}
		for _, other := range t.table.Columns {
			if slices.Contains(other.Value.Names(), c.Name) && !slices.Contains(pending, other.Name) {
				pending = append(pending, other.Name)
			}
		}
	}
	return compared
}
