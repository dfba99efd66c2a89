package dedup_test

import (
	"fmt"
	"maps"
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
	altered.Views[1].Version = "2"
	altered.Views[1].ServerStarted = 5000
	// The server has started again so soon after the ALTER that the two cannot be told apart.
	restarted := altered
	restarted.Views = slices.Clone(altered.Views)
	restarted.Views[1].ServerStarted = 9000
	for name, c := range map[string]struct {
		then, now dedup.State
		forgotten []string
	}{
		"a view is dropped":           {stateOf("v>u", "w>x"), stateOf("w>x"), nil},
		"a view is created":           {stateOf("v>u"), stateOf("v>u", "w>x"), nil},
		"and altered":                 {stateOf("v>u"), altered, []string{"x"}},
		"a view is altered":           {stateOf("v>u", "w>x"), altered, []string{"x"}},
		"it was altered before":       {altered, altered, nil},
		"and the server restarts":     {altered, restarted, []string{"x"}},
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

func TestAReplayGoesOnlyToTheTablesThatLackTheRecord(t *testing.T) {
	const stored = `{"into":[{"table":"t"},{"table":"u","views":"a"}],"lacking":[{"table":"u","views":"b"}],` +
		`"identities":{"t":"a7fcb5bd3d322451","u":"7447f1d6e7592c98"}}`
	loaded, err := dedup.ParseLoaded(stored)
	if err != nil || loaded.String() != stored || !maps.Equal(loaded.Identities, stateOf("a>u").Identities()) {
		t.Fatalf("read %s, %v; the identities are %v", loaded, err, stateOf("a>u").Identities())
	}
	renamed := stateOf("a>u", "b>u")
	renamed.Tables[0].Name = "renamed"
	for name, c := range map[string]struct {
		now  dedup.State
		want string
	}{
		"no change":                   {stateOf("a>u", "b>u"), "[u (behind b)]"},
		"the other view is dropped":   {stateOf("b>u"), "[u (behind b)]"},
		"the other view is renamed":   {stateOf("c>u", "b>u"), "[u (behind b)]"},
		"the failing view is dropped": {stateOf("a>u"), "[]"},
		"a new view":                  {stateOf("c>x", "a>u", "b>u"), "[u (behind b) x (behind c)]"},
		"the table is renamed":        {renamed, "[u (behind b)]"},
	} {
		if got := fmt.Sprint(loaded.StillLacking(c.now)); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
