package indoubt

import (
	"slices"

	"millrace/connectors/clickhouse/dedup"
	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/clickhouse/transport"
)

// effect is what a statement does to the tokens that a table remembers.
type effect int

const (
	// altersTable is an effect of every ALTER, including the harmless ones.
	altersTable effect = iota
	dropsParts
	detachesParts
	movesParts
	lowersWindow
)

// effectsOf reads an ALTER, a TRUNCATE, a DELETE or a DROP. The statement is empty if the server could not format it.
// It could then be anything, so the worst is assumed.
func effectsOf(statement sqltext.Expr, then dedup.State) []effect {
	switch {
	case len(statement) == 0:
		return []effect{movesParts}
	case statement.At(0).Is("TRUNCATE", "DELETE"):
		return []effect{dropsParts}
	case !statement.At(0).Is("ALTER"):
		return nil
	}
	effects := []effect{altersTable}
	statement.Each(func(e sqltext.Expr) {
		for i, t := range e {
			next := e.At(i + 1)
			onParts := next.Is("PARTITION", "PART")
			switch {
			case onParts && t.Is("DROP"), t.Is("DELETE") && next.Is("WHERE", "IN"):
				effects = append(effects, dropsParts)
			case onParts && t.Is("DETACH"):
				effects = append(effects, detachesParts)
			case onParts && t.Is("REPLACE"), t.Is("TO") && next.Is("TABLE", "SHARD"):
				effects = append(effects, movesParts)
			case t.IsName() && isLoweredWindow(t.Text, e[i+1:], then):
				effects = append(effects, lowersWindow)
			}
		}
	})
	return effects
}

// isLoweredWindow reports whether a setting is a deduplication window, and the SQL after its name makes it smaller
// than it was.
func isLoweredWindow(setting string, rest sqltext.Expr, then dedup.State) bool {
	var value int64 // RESET SETTING has no value, and counts as 0.
	if rest.At(0).Is("=") {
		value = transport.Int(rest.At(1).Text)
	}
	return slices.ContainsFunc(then.Tables, func(t dedup.StorageTable) bool {
		switch setting {
		case dedup.PlainWindow:
			return t.Shared == "" && value < t.Window
		case dedup.ReplicatedWindow:
			return t.Shared != "" && value < t.Window
		case dedup.WindowSeconds:
			return value < t.Seconds
		}
		return false
	})
}
