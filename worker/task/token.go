package task

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"

	"millrace/coordinator"
	"millrace/internal/dbname"
)

// blockToken is a block's hash. It names the records and not their encoding, so it survives an
// added column and an upgrade; and it holds a random id, so a rewind is never taken for a resend.
func blockToken(id string, table dbname.Table, ranges coordinator.Ranges) string {
	text := fmt.Appendf(nil, "%s\n%x\n%x\n", id, table.Database, table.Name)
	for _, r := range ranges {
		text = fmt.Appendf(text, "%s %s %d %d %d\n", r.Partition.Topic, r.TopicID, r.Partition.Number, r.From, r.To)
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:])
}

// generationOf names a config's frozen keys.
func generationOf(frozen map[string]string) string {
	var text []byte
	for _, key := range slices.Sorted(maps.Keys(frozen)) {
		text = fmt.Appendf(text, "%x=%x\n", key, frozen[key])
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:8])
}
