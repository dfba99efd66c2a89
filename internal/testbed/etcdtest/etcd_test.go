package etcdtest

import (
	"context"
	"testing"
	"time"

	"millrace/internal/testbed"
)

func TestMemberCatchesUpAfterKill(t *testing.T) {
	c := NewCluster(t, 3)
	client := Dial(t, c.URLs())
	c.Members[0].Kill()
	testbed.EventuallyNil(t, "the other two take a write", func() error {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := client.Put(ctx, "k", "v")
		return err
	})
	testbed.Must(t, c.Members[0].Restart(t.Context()))
	got, err := Dial(t, c.Members[0].URL()).Get(t.Context(), "k")
	testbed.Must(t, err)
	if got.Count != 1 {
		t.Error("the restarted member lacks the key")
	}
}
