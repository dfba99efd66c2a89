package translate

import (
	"maps"
	"testing"
)

func TestAKeyThatIsNotReadIsRefused(t *testing.T) {
	tr := New(map[string]string{
		"c.group.id":          " g ",
		"c.bootstrap.servers": "SASL_SSL://k:9092",
		"c.sasl.jaas.config":  `Module required username=u password="a\"b";`,
		"c.max.poll.records":  "1",
		"c.novel":             "1",
		"other":               "1",
	})
	tr.JavaConsumer("c.")
	want := map[string]string{
		"kafka.group": "g", "kafka.brokers": "k:9092", "kafka.sasl.user": "u", "kafka.sasl.password": `a"b`,
	}
	if !maps.Equal(tr.Config, want) || tr.Origin["kafka.group"] != "c.group.id" {
		t.Errorf("got %v from %v", tr.Config, tr.Origin)
	}
	if len(tr.Problems) != 1 || tr.Problems[0].Key != "c.novel" || len(tr.Unread) != 1 {
		t.Errorf("the problems are %v, and %v is unread", tr.Problems, tr.Unread)
	}
}

func TestAParserSettingIsKeptOnlyWhereTheServerParses(t *testing.T) {
	const name = "format_csv_null_representation"
	for format, kept := range map[string]bool{"clickhouse:CSV": true, "csv": false} {
		tr := New(nil)
		tr.Config["format"] = format
		tr.ClickHouseSetting(name, "'NA'", "settings")
		if (tr.Config["clickhouse.settings."+name] == "NA") != kept || (tr.Problems == nil) != kept {
			t.Errorf("%s gives %v and %v", format, tr.Config, tr.Problems)
		}
	}
}
