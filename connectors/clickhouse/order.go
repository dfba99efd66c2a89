package clickhouse

import (
	"slices"

	"millrace/connectors/clickhouse/sqltext"
)

// order returns the columns by which a block may be sorted before it is sent, if any.
//
// The server would sort it so itself, and checks whether it must. But a view, or a default such as
// generateSnowflakeID(), meets the rows before that, and must meet them in the order of their offsets.
func (s *survey) order() (columns []string) {
	root := s.root
	countsRows := func(c columnDef) bool {
		_, volatile := root.volatileCall(c.value)
		return volatile && !root.isClock(c)
	}
	if !root.stores() || len(root.dependents) > 0 || slices.ContainsFunc(root.columns, countsRows) {
		return nil
	}
	key := root.sortingKey
	if len(key) == 1 && key[0].Kind == sqltext.TermGroup {
		key = key[0].Inside
	}
	for _, e := range key.Split() {
		if len(e) != 1 || !e[0].IsName() {
			return nil
		}
		columns = append(columns, e[0].Text)
	}
	return columns
}
