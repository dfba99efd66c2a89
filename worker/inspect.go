package worker

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"millrace/connectors"
	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/connectors/record"
	"millrace/worker/audit"
	"millrace/worker/preview"
	"millrace/worker/scan"
)

// inspectMemory is what a preview or an audit takes from the budget.
const inspectMemory = 2 * scan.Memory

// Preview shows what a config would make of up to limit records. If it names a connector, it may
// leave that one's secrets hidden.
func (w *Worker) Preview(ctx context.Context, config map[string]string, limit int) (preview.Result, error) {
	state, _ := w.State(ctx)
	whole, problems := connectors.Unhide(config, state.Connectors[config["name"]].Config)
	whole["name"] = cmp.Or(whole["name"], "preview")
	parsed, unparsed := w.Environment.Parse(whole)
	if problems = append(problems, unparsed...); len(problems) > 0 {
		return preview.Result{}, problems
	}
	ctx, cancel := context.WithTimeout(ctx, kafkaTime)
	defer cancel()
	account := w.budget.Open()
	defer account.Close()
	if err := account.ReserveWhole(ctx, inspectMemory); err != nil {
		return preview.Result{}, Refuse(Unavailable, "the worker has no memory to spare for a preview; try again, or ask another")
	}
	_, problems = w.Environment.Validate(ctx, whole)
	result, err := preview.Run(ctx, parsed, limit)
	if err != nil && len(problems) > 0 {
		return result, problems
	}
	for _, p := range problems {
		result.Problems = append(result.Problems, p.Key+": "+p.Message)
	}
	return result, unavailable(parsed, err)
}

// Audit compares what a connector has committed, and Kafka still has, with its tables.
func (w *Worker) Audit(ctx context.Context, name string, progress func(audit.Report)) (audit.Report, error) {
	config, state, err := w.Config(ctx, name)
	if err != nil {
		return audit.Report{}, err
	}
	positions, _, err := w.progress(ctx, name)
	if err != nil {
		return audit.Report{}, err
	}
	account := w.budget.Open()
	defer account.Close()
	if err := account.ReserveWhole(ctx, inspectMemory); err != nil {
		return audit.Report{}, err
	}
	client := kafka.Open(config.Kafka)
	defer client.Close()
	ledger := state.Ledgers[name]
	job := audit.Job{Config: config, Source: scan.Kafka{Client: client}, Progress: progress}
	// Dead letters are read after the offsets, since a batch sends them before it commits.
	if job.Dead, err = w.deadOffsets(ctx, name); err != nil {
		return audit.Report{}, err
	}
	starts, err := client.Offsets(ctx, toKafka(ledger.Active), kafka.Earliest)
	if err != nil {
		return audit.Report{}, unavailable(config, err)
	}
	for _, id := range ledger.Active {
		p, at := record.Partition(id), positions[id]
		if from := max(starts[p], ledger.Began[id].Offset); from < at.Offset {
			job.Ranges = append(job.Ranges, scan.Range{Partition: p, From: kafka.Position{Offset: from, TopicID: at.TopicID, Epoch: -1}, To: at.Offset})
		}
	}
	report, err := audit.Run(ctx, job)
	if fault.KindOf(err) == fault.Setup {
		return report, Refuse(Invalid, "%s", config.Redact(err.Error()))
	}
	return report, unavailable(config, err)
}

// deadOffsets returns, in order, the offsets whose dead letters no replay has taken.
func (w *Worker) deadOffsets(ctx context.Context, name string) (map[record.Partition][]int64, error) {
	dead := map[record.Partition][]int64{}
	err := w.eachLetter(ctx, name, func(_ *connectors.Config, _ int64, l kafka.DeadLetter) bool {
		dead[l.Record.Partition] = append(dead[l.Record.Partition], l.Record.Offset)
		return true
	})
	for offsets := range maps.Values(dead) {
		slices.Sort(offsets)
	}
	return dead, err
}
