package overlap_test

import (
	"slices"
	"testing"

	"millrace/connectors/clickhouse"
	"millrace/connectors/clickhouse/internal/rig"
	"millrace/connectors/column"
	"millrace/internal/testbed"
)

func locate(r *rig.Rig, pattern column.TablePattern) clickhouse.Location {
	r.T.Helper()
	pattern.Database = r.DB.Name
	locations, err := r.Locate(r.T.Context(), []column.TablePattern{pattern})
	testbed.Must(r.T, err)
	return locations[pattern]
}

func TestLocate(t *testing.T) {
	t.Parallel()
	first, second := rig.NewCluster(t).SetUp(t, "CREATE TABLE part (id UInt64)"+rig.Plain)
	first.DB.Exec(rig.Distributed("t", "two", "id"), "CREATE TABLE past (id UInt64)"+rig.Plain,
		"INSERT INTO past VALUES (1)")
	here, there := locate(first, column.TablePattern{Name: "part"}), locate(second, column.TablePattern{Name: "part"})
	if len(here.Tables) != 1 || here.Server == there.Server || here.Tables[0] == there.Tables[0] || !here.Empty {
		t.Fatalf("two servers give %+v and %+v", here, there)
	}
	all := locate(first, column.TablePattern{Name: "t"})
	if !slices.Contains(all.Tables, here.Tables[0]) || !slices.Contains(all.Tables, there.Tables[0]) || all.Empty {
		t.Errorf("the Distributed table gives %+v", all)
	}
	chosen := locate(first, column.TablePattern{Name: "pa", ByMessage: true, Suffix: "t"})
	if len(chosen.Tables) != 2 || chosen.Empty {
		t.Errorf("the pattern gives %+v", chosen)
	}
	missing := locate(first, column.TablePattern{Name: "none"})
	if len(missing.Tables) > 0 || missing.Server != here.Server {
		t.Errorf("a missing table gives %+v", missing)
	}
}
