package ingest

import (
	"slices"
	"strings"
	"testing"

	"millrace/internal/testbed"
	"millrace/worker/api"
)

func TestValidateLinesFindsWhatIsNotAnObject(t *testing.T) {
	long := strings.Repeat("x", maxDecodedBytes)
	for name, c := range map[string]struct {
		text    string
		wantBad []int
	}{
		"objects":                  {"{}\n{\"a\": 1}\r\n", nil},
		"an array of objects":      {`[{"a": 1}, {"a": 2}]`, nil},
		"byte-order marks":         {"\ufeff{}\n\ufeff{}", nil},
		"blank lines are numbered": {"{}\n\n  \ntext", []int{4}},
		"other JSON":               {"{}\n1\n[1]\n[]\n\"a\"", []int{2, 3, 4, 5}},
		"a cut object":             {"{}\n{\"a\":\n{}", []int{2}},
		"long lines":               {`{"a": "` + long + "\"}\n[\"" + long + "\"]\n{\"" + long, []int{2, 3}},
	} {
		t.Run(name, func(t *testing.T) {
			bad, _, err := validateLines([]byte(c.text), 1<<20)
			testbed.Must(t, err)
			var got []int
			for _, line := range bad {
				got = append(got, line.number)
			}
			if !slices.Equal(got, c.wantBad) {
				t.Errorf("the bad lines are %v, want %v", got, c.wantBad)
			}
		})
	}
}

func TestValidateLinesRejectsTheWholeBody(t *testing.T) {
	for name, c := range map[string]struct {
		text    string
		reason  api.Reason
		message string
	}{
		"a line over the limit":  {"{}\n" + strings.Repeat("x", 101), api.TooLarge, "line 2 is over"},
		"pretty-printed JSON":    {"\n{\n\"a\":\n{}\n}", api.Invalid, "starts at line 2"},
		"several pretty objects": {"{\n}\n{\n}", api.Invalid, "starts at line 1"},
		"too many bad lines":     {strings.Repeat("x\n", maxBadLines+1), api.Invalid, "the first is line 1"},
	} {
		t.Run(name, func(t *testing.T) {
			_, _, err := validateLines([]byte(c.text), 100)
			wantError(t, err, c.reason, c.message)
		})
	}
}
