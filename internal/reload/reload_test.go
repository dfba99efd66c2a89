package reload

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
)

func TestTheLastGoodValueStays(t *testing.T) {
	path := filepath.Join(t.TempDir(), "number")
	write := func(text string) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Error(err)
		}
	}
	parse := func(content []byte) (int, error) { return strconv.Atoi(string(content)) }
	write("1")
	synctest.Test(t, func(t *testing.T) {
		current, err := File(hclog.NewNullLogger(), "--number", parse, path)
		if err != nil {
			t.Fatal(err)
		}
		for _, step := range []struct {
			text string
			want int
		}{{"half written", 1}, {"2", 2}} {
			write(step.text)
			time.Sleep(maxAge) // The clock is synctest's, so this takes no time.
			if got := current(); got != step.want {
				t.Errorf("with %q in the file, the value is %d, want %d", step.text, got, step.want)
			}
		}
	})
}
