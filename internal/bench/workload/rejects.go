package workload

import "bytes"

// statusSQL throws for a message without a status.
const statusSQL = "toUInt16(simpleJSONExtractRaw(properties, 'status'))"

func withoutStatus(message []byte) []byte {
	return bytes.Replace(message, []byte("status"), []byte("absent"), 1)
}

// withView adds a view that reads each message's status.
func withView(w *Workload) {
	w.Views = []string{
		"CREATE TABLE statuses (tenant LowCardinality(String), status UInt16) ENGINE MergeTree ORDER BY tuple() " +
			"SETTINGS non_replicated_deduplication_window = 10000",
		"CREATE MATERIALIZED VIEW feed TO statuses AS SELECT tenant, " + statusSQL + " AS status FROM target",
	}
}

// withDefault adds a column whose default reads each message's status.
func withDefault(w *Workload) { w.Columns += ", status UInt16 DEFAULT " + statusSQL }

// rejecting is a change after which one message in 100 has no status, and becomes a dead letter.
func rejecting(change func(*Workload)) func(*Workload) {
	return func(w *Workload) {
		change(w)
		w.RejectEvery = 100
		w.Config["errors.tolerance"] = "all"
	}
}
