package admin

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"millrace/connectors"
	"millrace/connectors/clickhouse"
	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/connectors/kafka/deadletter"
	"millrace/connectors/live"
	"millrace/coordinator"
	"millrace/internal/dbname"
	"millrace/internal/topic"
	"millrace/worker/api"
	"millrace/worker/audit"
	"millrace/worker/budget"
	"millrace/worker/offsets"
	"millrace/worker/preview"
	"millrace/worker/scan"
)

// withMemory runs work that reads records, with memory from the worker's budget. If the work needs more than it
// was given, it is run again from the start.
func (s *Service) withMemory(ctx context.Context, work func(*budget.Reservation) error) error {
	memory := s.worker.Memory()
	account := memory.Open()
	defer account.Close()
	initial := min(2*scan.Memory, memory.Limit()/8)
	started := false
	_, err := account.Run(ctx, initial, memory.MaxResendMemory(), func(reservation *budget.Reservation) error {
		started = true
		return work(reservation)
	})
	if tooLarge, ok := errors.AsType[*budget.TooLargeError](err); ok {
		return fault.Setupf("%v. The request %w", tooLarge.Cause, tooLarge)
	}
	if err != nil && !started {
		return api.Errorf(api.Unavailable, "the worker has no memory to spare; try again, or ask another")
	}
	return err
}

// Preview shows the rows that a config would make of up to limit records. If the config has the name of a stored
// connector, it may leave that connector's secrets hidden.
func (s *Service) Preview(ctx context.Context, config map[string]string, limit int) (preview.Result, error) {
	env := s.configs.Environment()
	state, _ := s.finder.State(ctx)
	withSecrets, problems := connectors.Unhide(config, state.Connectors[config["name"]].Config)
	withSecrets["name"] = cmp.Or(withSecrets["name"], "preview")
	parsed, parseProblems := env.Parse(withSecrets)
	problems = append(problems, parseProblems...)
	if len(problems) > 0 {
		return preview.Result{}, problems
	}

	ctx, cancel := context.WithTimeout(ctx, kafkaTimeout)
	defer cancel()
	// What the servers show to be wrong, such as a missing table, does not prevent a preview.
	_, problems = live.Validate(ctx, env, withSecrets)
	var result preview.Result
	err := s.withMemory(ctx, func(memory *budget.Reservation) (err error) {
		result, err = preview.Run(ctx, parsed, limit, memory)
		return err
	})
	if err != nil && len(problems) > 0 {
		return result, problems
	}
	for _, problem := range problems {
		result.Problems = append(result.Problems, problem.Key+": "+problem.Message)
	}
	return result, asUnavailable(parsed, err)
}

// Audit compares the records that a connector has committed, and that Kafka still has, with its tables.
func (s *Service) Audit(ctx context.Context, name string, progress func(audit.Report)) (audit.Report, error) {
	config, state, err := s.finder.Config(ctx, name)
	if err != nil {
		return audit.Report{}, err
	}
	checkpoints, _, err := offsets.Progress(ctx, s.cluster, name)
	if err != nil {
		return audit.Report{}, err
	}
	job := audit.Job{Config: config, Progress: progress}
	job.IsShared = func(topicName string, table dbname.Table) bool {
		others := state.OtherFeeders(name, topicName, table)
		return slices.ContainsFunc(others, func(other coordinator.Feeder) bool { return other.Topic != topicName })
	}
	// A batch produces its dead letters before it commits. Reading them after the offsets therefore misses none.
	if job.DeadLetterOffsets, err = s.deadLetterOffsets(ctx, name); err != nil {
		return audit.Report{}, err
	}
	client := kafka.Open(config.Kafka)
	defer client.Close()
	if job.Ranges, err = committedRanges(ctx, client, state.Ledgers[name], checkpoints); err != nil {
		return audit.Report{}, asUnavailable(config, err)
	}
	var report audit.Report
	err = s.withMemory(ctx, func(memory *budget.Reservation) (err error) {
		job.Source = memory.Bound(scan.Kafka{Client: client})
		job.Memory = memory
		report, err = audit.Run(ctx, job)
		return err
	})
	if fault.KindOf(err) == fault.Setup {
		return report, api.Errorf(api.Invalid, "%s", config.Redact(err.Error()))
	}
	return report, asUnavailable(config, err)
}

// committedRanges returns the offsets that a connector has loaded and that Kafka still has.
func committedRanges(
	ctx context.Context, client *kafka.Client, ledger coordinator.Ledger, checkpoints coordinator.Checkpoints,
) ([]scan.FetchRange, error) {
	starts, err := client.Offsets(ctx, ledger.Active, kafka.Earliest)
	if err != nil {
		return nil, err
	}
	var ranges []scan.FetchRange
	for _, p := range ledger.Active {
		checkpoint := checkpoints[p]
		first := max(starts[p], ledger.Began[p].Offset)
		if first < checkpoint.Offset {
			from := topic.Position{Offset: first, TopicID: checkpoint.TopicID, Epoch: topic.NoEpoch}
			ranges = append(ranges, scan.FetchRange{Partition: p, From: from, To: checkpoint.Offset})
		}
	}
	return ranges, nil
}

// deadLetterOffsets returns, sorted, the offsets of the records whose dead letters no replay has taken. It leaves
// out a record that only a view has rejected, and that its table has.
func (s *Service) deadLetterOffsets(ctx context.Context, name string) (map[topic.Partition][]int64, error) {
	byPartition := map[topic.Partition][]int64{}
	err := s.eachDeadLetter(ctx, name, 0, func(_ *connectors.Config, _ int64, deadLetter deadletter.Parsed) bool {
		record := deadLetter.Record
		if !slices.ContainsFunc(loadedInto(deadLetter), func(r clickhouse.Route) bool { return r.Views == "" }) {
			byPartition[record.Partition] = append(byPartition[record.Partition], record.Offset)
		}
		return true
	})
	for _, list := range byPartition {
		slices.Sort(list)
	}
	return byPartition, err
}
