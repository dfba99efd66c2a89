package dedup_test

import (
	"encoding/json"
	"reflect"
	"testing"
	"time"

	"millrace/connectors/clickhouse/dedup"
	"millrace/connectors/clickhouse/internal/rig"
	"millrace/internal/testbed"
)

func TestStateIsStoredAsBefore(t *testing.T) {
	const stored = `{"time":"2026-01-02T03:04:05.006Z","unproven":true,"definition":"d","queries":"q",` +
		`"shards":"s","keys":"k","stores":[` +
		`{"name":"db.t","uuid":"u","server":"h","shared":"p","release":"26.7",` +
		`"count":1,"window":2,"seconds":3,"clock":4,"uptime":5}],` +
		`"views":[{"name":"db.v","copy":"c","version":"n","altered":true}]}`
	want := dedup.State{Time: time.Date(2026, 1, 2, 3, 4, 5, 6e6, time.UTC), Unproven: true, Definition: "d",
		Queries: "q", Shards: "s", Keys: "k",
		Tables: []dedup.StorageTable{
			{
				Name: "db.t", UUID: "u", Server: "h", Shared: "p", Release: "26.7", Count: 1, Window: 2, Seconds: 3,
				Clock: 4, Uptime: 5,
			},
		},
		Views: []dedup.View{{Name: "db.v", Copy: "c", Version: "n", Altered: true}}}
	var got dedup.State
	testbed.Must(t, json.Unmarshal([]byte(stored), &got))
	if text, _ := json.Marshal(want); string(text) != stored || !reflect.DeepEqual(got, want) {
		t.Errorf("wrote %s\nread %+v", text, got)
	}
	if got := dedup.Digest("a", "bc"); got != "5310a58788781ab2" {
		t.Errorf("the digest is now %s", got)
	}
}

func TestResendSafetyOfOneTable(t *testing.T) {
	const minute = 60_000
	replicated := dedup.StorageTable{
		UUID: "u", Server: "a", Shared: "p", Count: 10, Window: 1000, Seconds: 3600, Clock: 100 * minute,
	}
	single := dedup.StorageTable{UUID: "u", Server: "a", Count: 10, Window: 1000, Clock: 100 * minute, Uptime: 2}
	for _, c := range []struct {
		then   dedup.StorageTable
		change func(*dedup.StorageTable)
		reason string
	}{
		{replicated, func(s *dedup.StorageTable) { s.Count += 499; s.Clock += 29 * minute }, ""},
		{replicated, func(s *dedup.StorageTable) { s.Server, s.UUID, s.Clock = "b", "v", s.Clock-1000 }, ""},
		{replicated, func(s *dedup.StorageTable) { s.Count += 500 }, "window"},
		{replicated, func(s *dedup.StorageTable) { s.Count += 500; s.Window *= 10 }, "window"},
		{replicated, func(s *dedup.StorageTable) { s.Count-- }, "fewer"},
		{replicated, func(s *dedup.StorageTable) { s.Clock += 30 * minute }, "have passed"},
		{replicated, func(s *dedup.StorageTable) { s.Clock += 6 * minute; s.Seconds = 600 }, "have passed"},
		{replicated, func(s *dedup.StorageTable) { s.Clock -= 2 * minute }, "went back"},
		{replicated, func(s *dedup.StorageTable) { s.UUID = "v" }, "replaced"},
		{replicated, func(s *dedup.StorageTable) { s.Release = "27.1" }, "27.1"},
		{single, func(s *dedup.StorageTable) { s.Clock += 9000*minute + 999; s.Uptime += 9000 * 60 }, ""},
		{single, func(s *dedup.StorageTable) { s.Clock += 2500 }, "restarted"},
		{single, func(s *dedup.StorageTable) { s.Server = "b" }, "another server"},
	} {
		now := c.then
		c.change(&now)
		rig.WantResendCheck(t, dedup.State{Tables: []dedup.StorageTable{c.then}},
			dedup.State{Tables: []dedup.StorageTable{now}}, c.reason)
	}
}
