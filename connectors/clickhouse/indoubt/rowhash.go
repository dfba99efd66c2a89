package indoubt

import (
	"cmp"
	"encoding/binary"
	"slices"

	"millrace/connectors/clickhouse/schema"
	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/clickhouse/transport"
)

// rowHash holds two hashes of a row: one of its origin, and one of its origin and values.
type rowHash struct{ origin, values uint64 }

func (h rowHash) compareOrigin(other rowHash) int { return cmp.Compare(h.origin, other.origin) }

func (h rowHash) compare(other rowHash) int {
	return cmp.Or(h.compareOrigin(other), cmp.Compare(h.values, other.values))
}

// hashesSQL selects one string, which holds the 16 bytes of a rowHash for each row of the source, in order.
func (s Search) hashesSQL(source string) string {
	hash := func(values string) string {
		return "formatRow('RowBinary', sipHash64(formatRow('RowBinary', " + values + ")))"
	}
	value := func(c schema.Column) string {
		// The binary form of JSON depends on how a part has stored its paths, so its text is hashed.
		if c.HasVariableEncoding() {
			return "formatRow('TSV', " + sqltext.Identifier(c.Name) + ")"
		}
		return sqltext.Identifier(c.Name)
	}
	origin := sqltext.Join(s.Origin.Columns(), sqltext.Identifier)
	values := sqltext.Join(s.comparedColumns(), value)
	return "SELECT [arrayStringConcat(groupArray(millrace_hash))] FROM (" +
		"SELECT concat(" + hash(origin) + ", " + hash(origin+", "+values) + ") AS millrace_hash FROM " + source + ")"
}

// comparedColumns returns the columns that hold what the block sends. An EPHEMERAL column is not stored, so the columns
// that are computed from it are compared in its place.
func (s Search) comparedColumns() (compared []schema.Column) {
	root := s.State.Graph.Root
	var pending []string
	for _, sent := range s.Body.Columns {
		pending = append(pending, sent.Name)
	}
	for i := 0; i < len(pending); i++ {
		c, _ := root.Column(pending[i])
		if c.Kind != schema.Ephemeral {
			compared = append(compared, c)
			continue
		}
		for _, other := range root.Columns {
			if slices.Contains(other.Value.Names(), c.Name) && !slices.Contains(pending, other.Name) {
				pending = append(pending, other.Name)
			}
		}
	}
	return compared
}

// splitHashes reads the result of hashesSQL.
func splitHashes(rows [][]string) ([]rowHash, error) {
	const size = 16
	if len(rows) != 1 || len(rows[0]) != 1 || len(rows[0][0])%size != 0 {
		return nil, transport.ErrBadReply
	}
	data := []byte(rows[0][0])
	hashes := make([]rowHash, 0, len(data)/size)
	for pair := range slices.Chunk(data, size) {
		hashes = append(hashes, rowHash{
			origin: binary.LittleEndian.Uint64(pair),
			values: binary.LittleEndian.Uint64(pair[size/2:]),
		})
	}
	return hashes, nil
}
