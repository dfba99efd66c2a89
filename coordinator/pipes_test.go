package coordinator

import (
	"testing"

	"millrace/internal/testbed/etcdtest"
)

func TestPipesAreSeenAfterASync(t *testing.T) {
	t.Parallel()
	c, _ := connect(etcdtest.New(t))
	watch(t, c)
	expect := func(got, want bool, err error, sql string) {
		t.Helper()
		state, syncErr := c.Sync(t.Context())
		if err != nil || syncErr != nil || got != want || state.Pipes["p"].SQL != sql {
			t.Fatalf("got %t and %+v (%v, %v), want %t and %q", got, state.Pipes, err, syncErr, want, sql)
		}
	}
	for i, sql := range []string{"SELECT 1", "SELECT 2"} {
		created, err := c.PutPipe(t.Context(), "p", Pipe{SQL: sql})
		expect(created, i == 0, err, sql)
	}
	for i := range 2 {
		found, err := c.DeletePipe(t.Context(), "p")
		expect(found, i == 0, err, "")
	}
}
