package worker

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"millrace/connectors"
	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/coordinator"
	"millrace/internal/dbname"
	"millrace/internal/topic"
	"millrace/worker/api"
	"millrace/worker/audit"
	"millrace/worker/budget"
	"millrace/worker/preview"
	"millrace/worker/scan"
)

// inspect runs work that reads records, with memory from the budget. It may run it again with more.
func (w *Worker) inspect(ctx context.Context, work func(*budget.Reservation) error) error {
	account := w.budget.Open()
	defer account.Close()
	started := false
	_, err := account.Run(ctx, min(2*scan.Memory, w.Budget/8), w.budget.LargestResend(), func(m *budget.Reservation) error {
		started = true
		return work(m)
	})
	if tooLarge, ok := errors.AsType[*budget.TooLargeError](err); ok {
		return fault.Setupf("%v. The request %w", tooLarge.Cause, tooLarge)
	} else if err != nil && !started {
		return api.Errorf(api.Unavailable, "the worker has no memory to spare; try again, or ask another")
	}
	return err
}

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
	_, problems = w.Environment.Validate(ctx, whole)
	var result preview.Result
	err := w.inspect(ctx, func(m *budget.Reservation) (err error) {
		result, err = preview.Run(ctx, parsed, limit, m)
		return err
	})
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
	client := kafka.Open(config.Kafka)
	defer client.Close()
	ledger := state.Ledgers[name]
	job := audit.Job{Config: config, Progress: progress}
	job.IsShared = func(topic string, table dbname.Table) bool {
		others := state.OtherFeeders(name, topic, table)
		return slices.ContainsFunc(others, func(other coordinator.Feeder) bool { return other.Topic != topic })
	}
	// Dead letters are read after the offsets, since a batch sends them before it commits.
	if job.Dead, err = w.deadOffsets(ctx, name); err != nil {
		return audit.Report{}, err
	}
	starts, err := client.Offsets(ctx, toKafka(ledger.Active), kafka.Earliest)
	if err != nil {
		return audit.Report{}, unavailable(config, err)
	}
	for _, id := range ledger.Active {
		p, at := id, positions[id]
		if from := max(starts[p], ledger.Began[id].Offset); from < at.Offset {
			job.Ranges = append(job.Ranges, scan.Range{Partition: p, From: topic.Position{Offset: from, TopicID: at.TopicID, Epoch: -1}, To: at.Offset})
		}
	}
	var report audit.Report
	err = w.inspect(ctx, func(m *budget.Reservation) (err error) {
		job.Source, job.Memory = m.Bound(scan.Kafka{Client: client}), m
		report, err = audit.Run(ctx, job)
		return err
	})
	if fault.KindOf(err) == fault.Setup {
		return report, api.Errorf(api.Invalid, "%s", config.Redact(err.Error()))
	}
	return report, unavailable(config, err)
}

// deadOffsets returns, in order, the offsets whose dead letters no replay has taken.
func (w *Worker) deadOffsets(ctx context.Context, name string) (map[topic.Partition][]int64, error) {
	dead := map[topic.Partition][]int64{}
	err := w.eachLetter(ctx, name, func(_ *connectors.Config, _ int64, l kafka.DeadLetter) bool {
		dead[l.Record.Partition] = append(dead[l.Record.Partition], l.Record.Offset)
		return true
	})
	for offsets := range maps.Values(dead) {
		slices.Sort(offsets)
	}
	return dead, err
}
