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

// blockToken returns a block's insert_deduplication_token. It is a hash of which records the block has, and not of
// their encoding, so it stays the same after an added column or an upgrade. id is random, so that records which are
// loaded again after a rewind are not mistaken for a resend.
func blockToken(id string, table dbname.Table, ranges coordinator.Ranges) string {
	text := fmt.Appendf(nil, "%s\n%x\n%x\n", id, table.Database, table.Name)
	for _, r := range ranges {
		text = fmt.Appendf(text, "%s %s %d %d %d\n", r.Partition.Topic, r.TopicID, r.Partition.Number, r.From, r.To)
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:])
}

// generationOf returns a short hash of a config's frozen keys, under which the journal stores them.
func generationOf(frozen map[string]string) string {
	var text []byte
	for _, key := range slices.Sorted(maps.Keys(frozen)) {
		text = fmt.Appendf(text, "%x=%x\n", key, frozen[key])
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:8])
}
