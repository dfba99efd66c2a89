package schema

import "millrace/connectors/clickhouse/sqltext"

// Expiries returns the expressions that give the time at which a TTL removes or changes a row, or one of its values.
func (d *Definition) Expiries() (expressions []sqltext.Expr) {
	for _, rule := range d.TTL.Split() {
		clauses := rule.Clauses("DELETE", "WHERE", "TO", "RECOMPRESS", "GROUP")
		_, moves := clauses["TO"]
		_, recompresses := clauses["RECOMPRESS"]
		if !moves && !recompresses {
			expressions = append(expressions, clauses[""])
		}
		// The commas after GROUP BY do not separate rules.
		if _, groups := clauses["GROUP"]; groups {
			break
		}
	}
	for _, c := range d.Columns {
		if len(c.TTL) > 0 {
			expressions = append(expressions, c.TTL)
		}
	}
	return expressions
}
