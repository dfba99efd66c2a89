package live

import (
	"fmt"
	"strings"
	"testing"

	"millrace/connectors"
	"millrace/internal/testbed/chtest"
)

func TestValidateWithAUserOfFewQueriesAtOnce(t *testing.T) {
	db := chtest.New(t, chtest.Options{
		Users:    "<bound><password>secret</password><profile>bound</profile></bound>",
		Profiles: "<bound><max_concurrent_queries_for_user>4</max_concurrent_queries_for_user></bound>",
	}).NewDB(t)
	topics := []string{"missing"}
	for i := range 2 * maxConcurrentChecks {
		topics = append(topics, fmt.Sprint("t", i))
		db.Exec(fmt.Sprint("CREATE TABLE t", i, " (id UInt64) ENGINE MergeTree ORDER BY id ", chtest.Window))
	}
	_, problems := Validate(t.Context(), connectors.Environment{},
		map[string]string{
			"name": "events", "kafka.brokers": "", "topics": strings.Join(topics, ","),
			"clickhouse.url": db.URL, "clickhouse.database": db.Name, "clickhouse.user": "bound",
			"clickhouse.password": "secret",
		})
	if len(problems) != 2 || !problems.HasUnder("kafka.brokers") ||
		!strings.Contains(problems.Error(), "missing does not exist") {
		t.Errorf("got %v", problems)
	}
}
