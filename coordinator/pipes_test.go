package coordinator_test

import (
	"context"
	"reflect"
	"testing"

	"github.com/hashicorp/go-hclog"

	"millrace/coordinator"
	"millrace/internal/testbed"
	"millrace/internal/testbed/etcdtest"
)

func TestPipesKeepTheirStoredForm(t *testing.T) {
	const key = "/millrace/golden/state/pipes/top"
	const golden = `{"connector":"events","sql":"SELECT {n:UInt8}, {s:Nullable(String)}","defaults":{"n":"7","s":null},` +
		`"user":"reader","password":"secret","sent_to":"ab12"}`
	pipe := coordinator.Pipe{
		Connector: "events", SQL: "SELECT {n:UInt8}, {s:Nullable(String)}", Defaults: map[string]*string{"n": new("7"), "s": nil},
		User: "reader", Password: "secret", SentTo: "ab12",
	}
	etcd := etcdtest.New(t)
	_, err := etcd.Put(t.Context(), key, golden)
	testbed.Must(t, err)

	cluster := coordinator.New(etcd, "golden", hclog.NewNullLogger())
	ctx, stop := context.WithTimeout(t.Context(), testbed.Patience)
	watched := make(chan error)
	go func() { watched <- cluster.Watch(ctx) }()
	defer func() { stop(); testbed.Must(t, <-watched) }()
	expect := func(want map[string]coordinator.Pipe) {
		t.Helper()
		if state, err := cluster.Sync(ctx); err != nil || !reflect.DeepEqual(state.Pipes, want) {
			t.Fatalf("the pipes are %+v, %v; want %+v", state.Pipes, err, want)
		}
	}
	expect(map[string]coordinator.Pipe{"top": pipe})

	for _, want := range []bool{true, false} {
		if found, err := cluster.DeletePipe(ctx, "top"); err != nil || found != want {
			t.Fatalf("found is %t, %v; want %t", found, err, want)
		}
		expect(map[string]coordinator.Pipe{})
	}
	for _, want := range []bool{true, false} {
		if created, err := cluster.PutPipe(ctx, "top", pipe); err != nil || created != want {
			t.Fatalf("created is %t, %v; want %t", created, err, want)
		}
		expect(map[string]coordinator.Pipe{"top": pipe})
	}
	stored, err := etcd.Get(ctx, key)
	testbed.Must(t, err)
	if got := string(stored.Kvs[0].Value); got != golden {
		t.Errorf("etcd holds %s, want %s", got, golden)
	}
}
