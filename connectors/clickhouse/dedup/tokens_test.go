package dedup_test

import (
	"slices"
	"strings"
	"testing"

	"millrace/connectors/clickhouse/dedup"
)

// stateOf returns the state of a replicated table t, and of one more table for each "view>table".
func stateOf(routes ...string) dedup.State {
	state := dedup.State{Queries: strings.Join(routes, ",")}
	for _, route := range append([]string{">t"}, routes...) {
		view, table, _ := strings.Cut(route, ">")
		state.Tables = append(state.Tables,
			dedup.StorageTable{Name: table, UUID: table, Shared: table, Window: 1000, Views: view, Keys: "k"})
		if view != "" {
			state.Views = append(state.Views, dedup.View{Name: view, Copy: view})
		}
	}
	return state
}

// asFirstRelease leaves out what the first release did not store.
func asFirstRelease(state dedup.State) dedup.State {
	for i := range state.Tables {
		state.Tables[i].Views = ""
		state.Tables[i].Keys = ""
	}
	return state
}

func TestEachTableIsJudgedByItsOwnRoute(t *testing.T) {
	altered := stateOf("v>u", "w>x")
	altered.Views[1].Altered = true
	for name, c := range map[string]struct {
		then, now dedup.State
		forgotten []string
	}{
		"a view is dropped":           {stateOf("v>u", "w>x"), stateOf("w>x"), nil},
		"a view is created":           {stateOf("v>u"), stateOf("v>u", "w>x"), nil},
		"and altered":                 {stateOf("v>u"), altered, []string{"x"}},
		"a view is altered":           {stateOf("v>u", "w>x"), altered, []string{"x"}},
		"a view is renamed":           {stateOf("v>u", "w>x"), stateOf("other>u", "w>x"), []string{"u"}},
		"the first release":           {asFirstRelease(stateOf("v>u")), stateOf("v>u"), nil},
		"the first release, a change": {asFirstRelease(stateOf("v>u")), stateOf("w>u"), []string{"t", "u"}},
	} {
		var forgotten []string
		for _, check := range c.then.CheckTokens(c.now) {
			if check.Forgotten != nil {
				forgotten = append(forgotten, check.Now.Name)
			}
		}
		if !slices.Equal(forgotten, c.forgotten) {
			t.Errorf("%s: %q may have forgotten the token, want %q", name, forgotten, c.forgotten)
		}
	}
}

func TestRoutesAreStoredAsBefore(t *testing.T) {
	const stored = `[{"table":"db.t"},{"table":"db.u","views":"db.v \u003e db.w"}]`
	want := []dedup.Route{dedup.NewRoute("db.t", nil), dedup.NewRoute("db.u", []string{"db.v", "db.w"})}
	got, err := dedup.ParseRoutes(stored)
	if err != nil || !slices.Equal(got, want) || dedup.FormatRoutes(want) != stored {
		t.Errorf("read %v, %v; wrote %s", got, err, dedup.FormatRoutes(want))
	}
}
