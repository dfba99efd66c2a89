package clickhouse_test

import (
	"fmt"
	"slices"
	"testing"

	"millrace/connectors/clickhouse"
	"millrace/connectors/clickhouse/indoubt"
	"millrace/connectors/clickhouse/internal/rig"
	"millrace/connectors/fault"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

func TestUsers(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	grants := rig.DocumentedGrants("SELECT, INSERT ON app.t", "SHOW TABLES ON reports.*")
	users := rig.User("loader", grants...) + rig.UserWithProfile("careless", "careless", grants...) +
		rig.UserWithProfile("bound", "bound", grants...) +
		rig.User("reader", append(slices.Clone(grants[1:]), "SELECT ON app.t")...) + rig.User("minimal", grants[0]) +
		rig.User("writer", append(slices.Clone(grants[1:]), "INSERT ON app.t")...)
	for i := range grants {
		users += rig.User(fmt.Sprint("lacks", i), slices.Delete(slices.Clone(grants), i, i+1)...)
	}
	// A server does not start with a setting that it does not know.
	newer := ""
	if chtest.Shared(t).AtLeast(t, "26.7") {
		newer = "<deduplicate_insert>disable</deduplicate_insert>"
	}
	server := chtest.New(t, chtest.Options{Users: users,
		Config: "<merge_tree><non_replicated_deduplication_window>2000</non_replicated_deduplication_window></merge_tree>",
		Profiles: "<careless>" + newer + "<insert_deduplicate>0</insert_deduplicate>" +
			"<wait_for_async_insert>0</wait_for_async_insert>" +
			"<deduplicate_blocks_in_dependent_materialized_views>0</deduplicate_blocks_in_dependent_materialized_views>" +
			"<max_insert_block_size>2</max_insert_block_size></careless>" +
			"<bound><async_insert>1</async_insert><constraints><async_insert><readonly/></async_insert></constraints></bound>"})
	db := server.NewDB(t)
	db.Exec("CREATE DATABASE app", "CREATE DATABASE reports",
		"CREATE TABLE app.t (id UInt64, n UInt8 DEFAULT 1, CONSTRAINT c CHECK id < 50)"+rig.NoWindow,
		"CREATE MATERIALIZED VIEW reports.v"+rig.NoWindow+" AS SELECT id FROM app.t")
	as := func(opts clickhouse.Options) *rig.Rig {
		opts.Password = rig.Password
		r := rig.New(t, db, opts)
		r.Name.Database = "app"
		return r
	}

	for _, name := range []string{"loader", "careless"} {
		r := as(clickhouse.Options{User: name})
		testbed.Must(t, r.Problems())
		r.Land("a", rig.IDs(0, 9))
		r.Land("a", r.Encoded("TSV", "SELECT arrayJoin(range(9)) AS id"))
		r.Want("SELECT (SELECT count() FROM app.t), (SELECT count() FROM reports.v)", "9\t9")
		r.WantRejected(rig.IDs(49, 51), "1 c")
		block := indoubt.Block{Token: "a", Since: r.State().Dedup, Inserts: 1}
		if attempts := r.ReadAttempts(t.Context(), r.State(), block); attempts != (clickhouse.Attempts{}) {
			t.Errorf("without the query log: %+v", attempts)
		}
		rig.WantResendCheck(t, r.State().Dedup, r.State().Dedup, "")
	}
	missingGrants := []string{
		"app.t", "GRANT SHOW TABLES ON `reports`", "system.parts", "system.merge_tree_settings",
		"CREATE TEMPORARY TABLE",
	}
	for i, missing := range missingGrants {
		rig.WantError(t, as(clickhouse.Options{User: fmt.Sprint("lacks", i)}).Problems(), fault.Setup, missing, "GRANT")
	}
	rig.WantError(t, as(clickhouse.Options{User: "reader"}).Problems(), fault.Setup, "grant INSERT", "`reader`")
	rig.WantError(t, as(clickhouse.Options{User: "writer"}).Problems(), fault.Setup, "grant SELECT", "ON app.t")
	rig.WantError(t, as(clickhouse.Options{User: "bound"}).Ping(t.Context()), fault.Setup, "async_insert", "profile")
	as(clickhouse.Options{User: "minimal", AtLeastOnce: true}).Land("b", rig.IDs(0, 1))

	err := rig.New(t, db, clickhouse.Options{User: "loader", Password: rig.Password + "!"}).Ping(t.Context())
	rig.WantError(t, err, fault.Setup, "clickhouse.password")
	rig.WantNoPassword(t, err)
}
