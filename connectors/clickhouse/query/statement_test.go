package query_test

import (
	"strings"
	"testing"

	"millrace/connectors/clickhouse"
)

func TestStatements(t *testing.T) {
	for sql, want := range map[string]string{
		"\uFEFF-- {x:Date}\r\nselect { a : UInt8 }, '{b:Date}; it''s \\' {c:Date}', " +
			"{a:UInt8}; /* a /* b */ {d:Date} */": "a",

		"WITH $x${b:Date}$x$ AS `{c:Date}` SELECT {z:String}, {a:Date} # {d:Date}": "z a",
		"SELECT name FROM system.settings WHERE value = {a:String}":                "a",
		"SELECT * FROM {table:Identifier}":                                         "cannot be of type Identifier",
		"SELECT {a:Array(Array(UInt8))}":                                           "cannot be of type",
		"SELECT 1 settings /**/ max_threads = {n:UInt8}":                           "SETTINGS",
		"SELECT 1 SETTINGS\u00a0max_threads=7":                                     "SETTINGS",
		"SELECT ‘'’ SETTINGS max_threads=7 --'":                                    "SETTINGS",
		"SELECT {a:UInt8}, {a:String}":                                             "one type",
		"SELECT 1; DROP TABLE t":                                                   "one SELECT",
		"DROP TABLE t":                                                             "one SELECT",
	} {
		s, err := clickhouse.ParseStatement(sql)
		var names []string
		for _, p := range s.Parameters {
			names = append(names, p.Name)
		}
		wrongNames := err == nil && strings.Join(names, " ") != want
		wrongError := err != nil && (len(want) < 4 || !strings.Contains(err.Error(), want))
		if wrongNames || wrongError {
			t.Errorf("%s gives %q, %v; want %s", sql, names, err, want)
		}
	}
}
