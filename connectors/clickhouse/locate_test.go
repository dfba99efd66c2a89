package clickhouse

import (
	"slices"
	"testing"

	"millrace/connectors/column"
	"millrace/internal/testbed"
)

func (r *rig) locate(pattern column.TablePattern) Location {
	r.t.Helper()
	pattern.Database = r.db.Name
	locations, err := r.Locate(r.t.Context(), []column.TablePattern{pattern})
	testbed.Must(r.t, err)
	return locations[pattern]
}

func TestLocate(t *testing.T) {
	t.Parallel()
	first, second := newCluster(t).setUp(t, "CREATE TABLE part (id UInt64)"+plain)
	first.db.Exec(distributed("t", "two", "id"), "CREATE TABLE past (id UInt64)"+plain, "INSERT INTO past VALUES (1)")
	here, there := first.locate(column.TablePattern{Name: "part"}), second.locate(column.TablePattern{Name: "part"})
	if len(here.Tables) != 1 || here.Server == there.Server || here.Tables[0] == there.Tables[0] || !here.Empty {
		t.Fatalf("two servers give %+v and %+v", here, there)
	}
	if all := first.locate(column.TablePattern{Name: "t"}); !slices.Contains(all.Tables, here.Tables[0]) || !slices.Contains(all.Tables, there.Tables[0]) || all.Empty {
		t.Errorf("the Distributed table gives %+v", all)
	}
	if chosen := first.locate(column.TablePattern{Name: "pa", ByMessage: true, Suffix: "t"}); len(chosen.Tables) != 2 || chosen.Empty {
		t.Errorf("the pattern gives %+v", chosen)
	}
	if missing := first.locate(column.TablePattern{Name: "none"}); len(missing.Tables) > 0 || missing.Server != here.Server {
		t.Errorf("a missing table gives %+v", missing)
	}
}
