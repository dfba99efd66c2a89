package clickhouse

import (
	"fmt"
	"testing"
	"time"

	"millrace/internal/dbname"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

// BenchmarkLook gives the time of a look as a multiple of that of SELECT 1.
func BenchmarkLook(b *testing.B) {
	for _, crowd := range []int{0, 1000} {
		db := chtest.NewDB(b)
		db.Exec("CREATE TABLE t (id UInt64)"+byID,
			fmt.Sprintf("INSERT INTO t SELECT number FROM numbers(%d) SETTINGS max_partitions_per_insert_block = 0", crowd))
		for i := range crowd {
			db.Exec(fmt.Sprintf("CREATE TABLE other%d (id UInt64) ENGINE = Null", i))
		}
		c, name := Open(Options{URLs: []string{db.URL}}), dbname.Table{Database: db.Name, Name: "t"}
		b.Cleanup(c.Close)
		_, err := c.InspectNow(b.Context(), name)
		testbed.Must(b, err)
		b.Run(fmt.Sprint(crowd, " parts and tables"), func(b *testing.B) {
			var looks, peers time.Duration
			for b.Loop() {
				began := time.Now()
				_, err := c.InspectNow(b.Context(), name)
				testbed.Must(b, err)
				looked := time.Now()
				_, err = c.endpoints[0].query(b.Context(), "SELECT ['1']")
				testbed.Must(b, err)
				looks, peers = looks+looked.Sub(began), peers+time.Since(looked)
			}
			b.ReportMetric(float64(looks)/float64(peers), "x-select-1")
		})
	}
}
