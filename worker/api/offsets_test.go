package api

import (
	"encoding/json"
	"testing"
	"time"

	"millrace/internal/topic"
)

func TestOffsetEntriesParse(t *testing.T) {
	p := topic.Partition{Topic: "t", Number: 3}
	if parsed, err := OffsetAt(p, 7).Parse(); err != nil || parsed.Partition != p || *parsed.Offset != 7 {
		t.Errorf("an offset gives %+v (%v)", parsed, err)
	}
	at := time.Date(2026, 1, 31, 12, 0, 0, 5e6, time.FixedZone("", 3600))
	if parsed, err := OffsetAtTime(p, at).Parse(); err != nil || parsed.Offset != nil || !parsed.Time.Equal(at) {
		t.Errorf("a time gives %+v (%v)", parsed, err)
	}
	if parsed, err := newOffsetEntry(p, json.RawMessage("null")).Parse(); err != nil || parsed.Offset != nil {
		t.Errorf("null gives %+v (%v)", parsed, err)
	}
	const both = `{"kafka_offset": 1, "timestamp": "2026-01-31T12:00:00Z"}`
	for _, wrong := range []string{"", "{}", `{"kafka_offset": -1}`, both} {
		if _, err := newOffsetEntry(p, json.RawMessage(wrong)).Parse(); err == nil {
			t.Errorf("the offset %q is accepted", wrong)
		}
	}
}
