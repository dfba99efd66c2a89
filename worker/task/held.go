package task

import (
	"millrace/connectors/clickhouse"
	"millrace/connectors/fault"
	"millrace/worker/metrics"
)

// HeldBatch is a batch whose last attempt failed.
type HeldBatch struct {
	ID    string `json:"id"`
	Error string `json:"error"`
	// Public is Error without anything that may quote a record.
	Public string      `json:"public,omitempty"`
	Blocks []HeldBlock `json:"blocks"`
}

// HeldBlock is a block of a held batch.
type HeldBlock struct {
	Table string `json:"table"`
	Token string `json:"token"`
	// Doubt says why the block is in doubt, if it is.
	Doubt string `json:"doubt,omitempty"`
	// SQL has queries that help to decide on a block that may have landed.
	SQL []string `json:"sql,omitempty"`
	// Public is Doubt without anything that may quote a record.
	Public string `json:"public,omitempty"`
	// Only names the one table that the block is for, if the others have its rows already.
	Only string `json:"only,omitempty"`
	// Summary is set for a block in doubt whose records could be read.
	Summary *BlockSummary `json:"summary,omitempty"`
}

// show removes what a caller of the API may not see.
func (b *HeldBatch) show(withPayload bool) {
	b.Error = metrics.ShownText(b.Error, b.Public, withPayload)
	for i := range b.Blocks {
		k := &b.Blocks[i]
		k.Doubt = metrics.ShownText(k.Doubt, k.Public, withPayload)
		k.Public = ""
		if k.Summary != nil && !withPayload {
			k.Summary = k.Summary.withoutContents()
		}
	}
}

func (b *batch) report(redact func(string) string) HeldBatch {
	report := HeldBatch{ID: b.ID, Error: redact(b.err.Error()), Public: redact(fault.Public(b.err))}
	for _, k := range b.blocks {
		doubt := metrics.ProblemOf(k.doubt, redact)
		r := HeldBlock{Table: redact(k.Table.String()), Token: k.Token, Doubt: doubt.Text, Public: doubt.Public}
		if only := k.dedup.Only; only != nil {
			r.Only = redact(only.Route.String())
		}
		if k.isInDoubt() && k.summary != nil {
			r.Summary = k.summary.redacted(redact)
		}
		if k.mayHaveLanded() {
			ranges := offsetsOnly(b.rangesOf(k))
			for _, sql := range clickhouse.DiagnosticSQL(k.Table, k.origin, k.Token, k.dedup.DedupState, ranges) {
				r.SQL = append(r.SQL, redact(sql))
			}
		}
		report.Blocks = append(report.Blocks, r)
	}
	return report
}
