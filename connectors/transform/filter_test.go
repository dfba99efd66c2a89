package transform_test

import (
	"testing"

	"millrace/connectors/record"
	"millrace/connectors/transform"
)

func TestFilter(t *testing.T) {
	rec := message(`{"n": 7, "type": "click", "count": 2, "price": 1.5, "user": {"tags": ["a", "b"]}, ` +
		`"a b": true, "at": "2024-01-15"}`)
	rec.Key = []byte(`{"id": 5}`)
	rec.Headers = []record.Header{{Key: []byte("env"), Value: []byte("prod")}}
	for text, want := range map[string]bool{
		`n > 5 && type == "click"`: true,
		`count == 3`:               false,
		`price * 2 == 3`:           true,
		`user.tags[1] == "b" && user.tags[-1] == "b"`:    true,
		`"c" in user.tags`:                               false,
		`any(user.tags, # startsWith "a")`:               true,
		`user.address.city == nil && user?.x?.y == nil`:  true,
		`(absent ?? 0) > 5`:                              false,
		`$["a b"] && $.n == 7`:                           true,
		`let m = {a: n}; m.a == 7`:                       true,
		`_headers.env == "prod" && "env" in _headers`:    true,
		`_key.id == 5 && _key contains "id"`:             true,
		`_topic == "t" && _partition + _offset == 45`:    true,
		`_timestamp < date(at) && type matches "^cl.*$"`: true,
	} {
		got, err := run(t, transform.Options{Filter: text}, rec)
		if kept, dropped := len(got.rows) == 1, got.dropped == 1; err != nil || kept != want || dropped == want {
			t.Errorf("%s: kept %v, counted as dropped %v, error %v", text, kept, dropped, err)
		}
	}
	for text, cause := range map[string]string{
		`absent > 5`:            "??",
		`n`:                     "not true or false",
		`len(1..n*1000000) > 0`: "budget",
	} {
		_, err := run(t, transform.Options{Filter: text}, rec)
		wantBadRecord(t, err, cause)
	}
}
