package inspect_test

import (
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"millrace/connectors/clickhouse"
	"millrace/connectors/clickhouse/internal/rig"
	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/internal/dbname"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

func inspectNamed(r *rig.Rig, name string, since time.Time) error {
	_, err := r.Inspect(r.T.Context(), dbname.Table{Database: r.Name.Database, Name: name}, since)
	return err
}

func TestOneQueryAnswersForManyMissingTables(t *testing.T) {
	db := chtest.NewDB(t)
	address, err := url.Parse(db.URL)
	testbed.Must(t, err)
	var queries atomic.Int64
	proxy := rig.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		queries.Add(1)
		httputil.NewSingleHostReverseProxy(address).ServeHTTP(w, r)
	})
	r := rig.New(t, db, clickhouse.Options{URLs: []string{proxy.URL}})
	for _, name := range []string{"first", "second"} {
		rig.WantIs(t, inspectNamed(r, name, time.Now()), column.ErrNoTable)
	}

	queries.Store(0)
	fetched := time.Now()
	for i := range 5000 {
		rig.WantIs(t, inspectNamed(r, fmt.Sprint("t", i), fetched), column.ErrNoTable)
	}
	// A list is good for a second.
	if allowed := 1 + int64(time.Since(fetched).Seconds()); queries.Load() > allowed {
		t.Errorf("5,000 names took %d queries", queries.Load())
	}

	db.Exec("CREATE TABLE t7 (id UInt64)"+rig.Plain, "CREATE TABLE first (id UInt64)"+rig.Plain)
	fetched = time.Now()
	testbed.Must(t, inspectNamed(r, "t7", fetched))
	testbed.Must(t, inspectNamed(r, "first", fetched))
}

func TestATableOnAnotherReplicaIsNotMissing(t *testing.T) {
	replicas := chtest.NewReplicas(t)
	replicas[1].Exec("CREATE TABLE t (id UInt64)" + rig.Replicated)
	r := rig.New(t, replicas[0], clickhouse.Options{URLs: []string{replicas[0].URL, replicas[1].URL}})
	for _, name := range []string{"first", "second"} {
		rig.WantIs(t, inspectNamed(r, name, time.Now()), column.ErrNoTable)
	}
	testbed.Must(t, inspectNamed(r, "t", time.Now()))
}

func TestAHiddenTableIsNotMissing(t *testing.T) {
	testbed.Slow(t)
	users := rig.User("loader", rig.DocumentedGrants("SELECT, INSERT ON app.absent")...)
	db := chtest.New(t, chtest.Options{Users: users}).NewDB(t)
	db.Exec("CREATE DATABASE app", "CREATE TABLE app.hidden (id UInt64)"+rig.Plain)
	r := rig.New(t, db, clickhouse.Options{User: "loader", Password: rig.Password})
	r.Name.Database = "app"
	rig.WantIs(t, inspectNamed(r, "absent", time.Now()), column.ErrNoTable)
	rig.WantError(t, inspectNamed(r, "hidden", time.Now()), fault.Setup, "GRANT")
}
