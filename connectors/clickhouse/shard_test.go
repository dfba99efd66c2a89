package clickhouse

import (
	"fmt"
	"strings"
	"testing"

	"millrace/connectors/clickhouse/catalog"
)

func TestTokensPickTheSameShardsAsBefore(t *testing.T) {
	shards := []catalog.Shard{{Number: 1, Weight: 1}, {Number: 2, Weight: 0}, {Number: 3, Weight: 2}}
	var picked []int64
	for _, token := range strings.Split("abcdefgh", "") {
		picked = append(picked, shardFor(token, shards))
	}
	if got := fmt.Sprint(picked); got != "[3 1 3 3 3 1 3 1]" {
		t.Errorf("tokens now pick the shards %s", got)
	}
}
