package pipes

import (
	"slices"
	"strings"
	"testing"

	"millrace/connectors"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/worker/api"
)

func TestAPipeIsStoredReplacedAndDeleted(t *testing.T) {
	f := newFixture(t)
	for i, sql := range []string{"SELECT 1", "SELECT 2"} {
		_, created, err := f.pipes.Put(t.Context(), pipe(sql))
		if err != nil || created != (i == 0) {
			t.Fatalf("storing %q: created is %t, %v", sql, created, err)
		}
	}
	list, err := f.pipes.List(t.Context())
	if err != nil || len(list) != 1 || list[0].SQL != "SELECT 2" {
		t.Errorf("the list is %+v, %v", list, err)
	}
	f.wantResult("", "2\n")

	testbed.Must(t, f.pipes.Delete(t.Context(), "p"))
	_, err = f.run("", false)
	wantError(t, err, api.NotFound, "Pipe p not found")
	wantError(t, f.pipes.Delete(t.Context(), "p"), api.NotFound, "Pipe p not found")
}

func TestPutAndCheckNameTheFieldThatIsWrong(t *testing.T) {
	f := newFixture(t)
	for name, c := range map[string]struct {
		edit  func(*Definition)
		field string
	}{
		"a dot in the name":     {func(d *Definition) { d.Name = "p.json" }, "name"},
		"no connector":          {func(d *Definition) { d.Connector = "" }, "connector"},
		"an unknown connector":  {func(d *Definition) { d.Connector = "other" }, "connector"},
		"too much SQL":          {func(d *Definition) { d.SQL += strings.Repeat(" ", maxSQLBytes) }, "sql"},
		"no query":              {func(d *Definition) { d.SQL = "DROP TABLE events" }, "sql"},
		"an unknown table":      {func(d *Definition) { d.SQL = "SELECT id FROM other" }, "sql"},
		"a password alone":      {func(d *Definition) { d.Password = "secret" }, "password"},
		"nothing to unhide":     {func(d *Definition) { d.User, d.Password = "u", connectors.Hidden }, "password"},
		"a default for nothing": {func(d *Definition) { d.Defaults = map[string]*string{"n": nil} }, "defaults"},
	} {
		t.Run(name, func(t *testing.T) {
			d := pipe("SELECT 1")
			c.edit(&d)
			diff, err := f.pipes.Check(t.Context(), d, nil)
			if err != nil || len(diff.Problems) != 1 || diff.Problems[0].Key != c.field {
				t.Fatalf("the check gives %+v, %v", diff.Problems, err)
			}
			_, _, err = f.pipes.Put(t.Context(), d)
			wantError(t, err, api.Invalid, c.field+": ")
		})
	}
	if list, err := f.pipes.List(t.Context()); err != nil || len(list) > 0 {
		t.Errorf("the list is %+v, %v", list, err)
	}
}

func TestCheckListsChangesAndStoresNothing(t *testing.T) {
	f := newFixture(t)
	f.put(pipe("SELECT 1"))
	d := pipe("SELECT {n:UInt8}")
	d.Defaults = map[string]*string{"n": new("7")}
	diff, err := f.pipes.Check(t.Context(), d, nil)
	testbed.Must(t, err)
	var changed []string
	for _, change := range diff.Changes {
		changed = append(changed, change.Key)
	}
	if !diff.Exists || len(diff.Problems) > 0 || !slices.Equal(changed, []string{"defaults.n", "sql"}) {
		t.Errorf("the check gives %+v", diff)
	}
	f.wantResult("", "1\n")
}

func TestAPasswordIsHiddenAndStaysWithItsAddress(t *testing.T) {
	t.Parallel()
	const user = "<reader><password>not-a-secret</password><profile>default</profile></reader>"
	f := newFixtureOn(t, chtest.New(t, chtest.Options{Users: user}).NewDB(t))
	d := pipe("SELECT currentUser()")
	d.User = "reader"
	d.Password = "not-a-secret"
	shown, _, err := f.pipes.Put(t.Context(), d)
	if err != nil || shown.Password != connectors.Hidden {
		t.Fatalf("the stored pipe is %+v, %v", shown, err)
	}
	f.put(shown)
	f.wantResult("", d.User+"\n")

	f.setConnector(chtest.NewProxy(t, f.db.URL).URL)
	_, err = f.run("", false)
	wantError(t, err, api.Conflict, "another clickhouse.url")
	_, _, err = f.pipes.Put(t.Context(), shown)
	wantError(t, err, api.Invalid, "give it again")
	f.put(d)
	f.wantResult("", d.User+"\n")
}
