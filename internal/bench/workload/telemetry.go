package workload

import (
	"fmt"
	"math/rand/v2"
)

// Telemetry is 282 bytes of JSON, with a UUID and a string of escaped JSON.
func Telemetry() Workload {
	const columns = "event_id UUID, tenant LowCardinality(String), name LowCardinality(String), " +
		"properties String, value Float32, ts DateTime64(3, 'UTC')"
	regions := []string{"eu-west-1", "us-east-1", "us-west-2", "ap-east-1"}
	return Workload{
		Name: "telemetry", Rows: 5_000_000,
		Columns: columns,
		Layout:  "PARTITION BY toYYYYMM(ts) ORDER BY (tenant, name, ts, event_id)",
		Peer:    Peer{Format: "JSONEachRow", Columns: columns, Select: "*"},
		Proof:   "length(properties) + toUInt64(round(value * 100)) + toUnixTimestamp64Milli(ts)",
		generate: func(i int, r *rand.Rand) ([]byte, uint64) {
			properties := fmt.Sprintf(`{"path":"/api/v2/invoices/%06d","status":%d,"region":"%s","session":"%016x",`+
				`"latency_ms":%d}`,
				r.IntN(1e6), 200+100*r.IntN(4), pick(r, regions), r.Uint64(), r.IntN(1000))
			cents, at := r.IntN(100_000), eventTime(i, r)
			message := fmt.Appendf(nil,
				`{"event_id":"%s","tenant":"tenant-%03d","name":"%s","properties":%q,"value":%d.%02d,"ts":"%s"}`,
				randomUUID(r), r.IntN(200), pick(r, eventNames), properties, cents/100, cents%100, at.Format(dateTimeMilli))
			return message, uint64(len(properties)+cents) + uint64(at.UnixMilli())
		},
	}
}

func randomUUID(r *rand.Rand) string {
	return fmt.Sprintf("%08x-%04x-4%03x-%04x-%012x", r.Uint32(), r.IntN(1<<16), r.IntN(1<<12),
		0x8000+r.IntN(1<<14), r.Int64N(1<<48))
}
