package ddl

import (
	"errors"
	"fmt"
	"testing"

	"millrace/internal/dbname"
)

func catalogOf(t *testing.T, sql string) *Catalog {
	t.Helper()
	statements, err := Statements(sql)
	if err != nil {
		t.Fatal(err)
	}
	c := &Catalog{Database: "d"}
	for _, statement := range statements {
		if err := c.Apply(statement, "a.sql"); err != nil {
			t.Fatalf("%s: %v", statement, err)
		}
	}
	return c
}

func TestTheCatalogFollowsStatementsInOrder(t *testing.T) {
	c := catalogOf(t, `
		CREATE TABLE old (id UInt64, n UInt8 ALIAS 1, INDEX i id TYPE minmax) ENGINE = kafka('k') SETTINGS a = -1
		CREATE TABLE gone AS old
		RENAME TABLE old TO q; DROP TABLE gone
		USE e
		CREATE MATERIALIZED VIEW v TO t AS WITH s AS (SELECT * FROM d.q) SELECT id FROM s`)
	name := dbname.Table{Database: "d", Name: "q"}
	table, views := c.Find(name), c.ViewsOf(name)
	if len(c.Tables) != 2 || table == nil || len(views) != 1 {
		t.Fatalf("got the tables %v and the views %v", c.Tables, views)
	}
	got := fmt.Sprintln(table.Engine, table.EngineArgs, table.Settings, table.Columns, views[0].Target)
	if want := "Kafka ['k'] map[a:-1] [`id` UInt64 `n` UInt8 ALIAS 1] e.t\n"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestCopiedColumns(t *testing.T) {
	for list, want := range map[string]string{
		"*":              "map[a:a b:b] true",
		"a AS x, b":      "map[b:b x:a] true",
		"a + 1 AS x":     "map[] false",
		"a AS b, b AS c": "map[] false",
	} {
		c := catalogOf(t, "CREATE TABLE q (a UInt8, b UInt8, m UInt8 MATERIALIZED 1);"+
			"CREATE MATERIALIZED VIEW v TO t AS SELECT "+list+" FROM q")
		if got := fmt.Sprint(c.Tables[1].CopiedColumns(c.Tables[0])); got != want {
			t.Errorf("%s gives %s, want %s", list, got, want)
		}
	}
}

func TestTokensAreWrittenOnOneLineWithPlainQuotes(t *testing.T) {
	ts, err := Tokenize("f(“a”, #b\n[$$it's$$,/* c */−1], 'd''e')\\G")
	if want := "f(`a`, ['it\\'s', -1], 'd''e');"; err != nil || ts.String() != want {
		t.Errorf("got %s and %v, want %s", ts, err, want)
	}
}

func TestASyntaxErrorNamesItsLine(t *testing.T) {
	for _, sql := range []string{"a\n'b\n", "'a\n' )", "/*\n*/ (\n", "a\n\\b"} {
		_, err := Tokenize(sql)
		if syntax, ok := errors.AsType[*SyntaxError](err); !ok || syntax.Line != 2 {
			t.Errorf("%q gives %v", sql, err)
		}
	}
}
