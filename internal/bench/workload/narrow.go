package workload

import (
	"fmt"
	"math/rand/v2"
	"time"
)

// Narrow is 63 bytes of JSON in three fields.
func Narrow() Workload {
	const columns = "user_id UInt64, event String, ts DateTime('UTC')"
	return Workload{
		Name: "narrow", Rows: 10_000_000,
		Columns: columns,
		Layout:  "ORDER BY (user_id, ts)",
		Peer:    Peer{Format: "JSONEachRow", Columns: columns, Select: "*"},
		Proof:   "user_id + length(event) + toUInt64(ts)",
		generate: func(i int, r *rand.Rand) ([]byte, uint64) {
			user, event, at := r.IntN(1e6), pick(r, eventNames), eventTime(i, r)
			message := fmt.Appendf(nil, `{"user_id":%d,"event":"%s","ts":"%s"}`, user, event, at.Format(time.DateTime))
			return message, uint64(user+len(event)) + uint64(at.Unix())
		},
	}
}
