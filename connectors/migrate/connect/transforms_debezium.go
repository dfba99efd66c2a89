package connect

import (
	"cmp"
	"slices"
	"strings"
)

// unwrap translates Debezium's ExtractNewRecordState. That transform leaves a message that is not a change event as
// it is, so each edit has a condition on the field "op".
func (c *chain) unwrap() {
	const (
		live    = `op in ["c", "r", "u"]`
		deleted = `op == "d"`
		either  = `op in ["c", "r", "u", "d"]`
	)
	if len(c.edits) > 0 {
		c.Refuse(c.prefix+"type", "must come before the other transforms that change the value")
	}
	key := c.prefix + "delete.tombstone.handling.mode"
	if c.Unread[key] == "" {
		key = c.prefix + "delete.handling.mode"
	}
	mode := strings.ToLower(c.Read(key))
	c.addEdit(live, "pick", "$.after")
	switch mode {
	case "rewrite", "rewrite-with-tombstone":
		c.dropRows(`op in ["t", "m"]`)
		c.addEdit(deleted, "pick", "$.before")
		c.addEdit(live, "set-text", "__deleted", "false")
		c.addEdit(deleted, "set-text", "__deleted", "true")
	case "", "drop", "none", "tombstone", "delete-to-tombstone":
		c.dropRows(`op in ["d", "t", "m"]`)
	default:
		c.Refuse(key, "%q is not drop, tombstone, rewrite, rewrite-with-tombstone or delete-to-tombstone", mode)
	}
	prefix := "__"
	if _, given := c.Unread[c.prefix+"add.fields.prefix"]; given {
		prefix = c.Read(c.prefix + "add.fields.prefix")
	}
	for _, item := range c.List(c.prefix+"add.fields", ",") {
		field, name, _ := strings.Cut(item, ":")
		c.addEdit(either, "set", prefix+cmp.Or(name, strings.ReplaceAll(field, ".", "_")), "$."+eventPath(field))
	}
	if c.Take(c.prefix+"add.headers") != "" {
		c.headerChange = c.prefix
	}
	c.Ignore(c.prefix, "add.headers.prefix", "drop.tombstones", "delete.handling.mode")
}

// eventPath says where in a change event Debezium looks for a field of add.fields.
func eventPath(field string) string {
	switch {
	case strings.Contains(field, "."), slices.Contains([]string{"op", "ts_ms", "ts_us", "ts_ns"}, field):
		return field
	case slices.Contains([]string{"id", "total_order", "data_collection_order"}, field):
		return "transaction." + field
	}
	return "source." + field
}
