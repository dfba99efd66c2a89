package workload

import (
	"bytes"
	"fmt"
	"math"
	"testing"

	"millrace/internal/testbed/chtest"
)

func TestMessagesFillTheirTables(t *testing.T) {
	const n = 2000
	sizes := map[string]float64{"narrow": 63, "telemetry": 282, "wide": 1600}
	for _, w := range []Workload{Narrow(), Telemetry(), Wide()} {
		t.Run(w.Name, func(t *testing.T) {
			var messages []byte
			var sum uint64
			for i := range n {
				message, proof := w.Message(i)
				if again, _ := w.Message(i); !bytes.Equal(message, again) {
					t.Fatalf("message %d differs the second time", i)
				}
				messages, sum = append(messages, message...), sum+proof
			}
			if mean := float64(len(messages)) / n; math.Abs(mean/sizes[w.Name]-1) > 0.03 {
				t.Errorf("a message has %.0f bytes, want about %.0f", mean, sizes[w.Name])
			}
			db := chtest.NewDB(t)
			db.Exec(fmt.Sprintf("CREATE TABLE t (%s) ENGINE MergeTree %s", w.Columns, w.Layout),
				"INSERT INTO t FORMAT JSONEachRow "+string(messages))
			if got, want := db.Text("SELECT count(), sum("+w.Proof+") FROM t"), fmt.Sprintf("%d\t%d", n, sum); got != want {
				t.Errorf("count and proof are %q, want %q", got, want)
			}
		})
	}
}
