package simulation

import (
	"context"
	"maps"
	"time"

	"millrace/connectors/kafka"
	"millrace/coordinator"
	"millrace/coordinator/assign"
	"millrace/internal/retry"
	"millrace/internal/topic"
)

func (s source) Group(ctx context.Context, _ []topic.Partition) (kafka.Group, error) {
	return kafka.Group{}, ctx.Err()
}

func (s source) Commits(ctx context.Context, _ []topic.Partition) (map[topic.Partition]kafka.Commit, error) {
	return call(ctx, s.runner, "commits", func() (map[topic.Partition]kafka.Commit, error) {
		return maps.Clone(s.world.commits), s.maybeFail()
	})
}

func (s source) CommitOffsets(
	ctx context.Context, offsets map[topic.Partition]int64, metadata kafka.CommitMetadata,
) error {
	w := s.world
	var throttle time.Duration
	w.locked(func() { throttle = w.throttle })
	if throttle > 0 {
		if err := retry.Sleep(ctx, throttle); err != nil {
			return err
		}
	}
	return do(ctx, s.runner, "offset commit", func() error {
		runs := w.journals[metadata.Task].Runs
		if !runs.Has(metadata.Run, metadata.Write) && metadata.Write > runs.Dropped {
			w.violate("group commit", "a commit names write %d of task %d, which etcd does not have",
				metadata.Write, metadata.Task)
		}
		if w.commits == nil {
			w.commits = map[topic.Partition]kafka.Commit{}
		}
		for p, offset := range offsets {
			if metadata.Resets == w.ledger.Resets {
				w.checkOffset(p, offset)
			}
			w.commits[p] = kafka.Commit{Offset: offset, Metadata: metadata}
		}
		return s.maybeFail()
	})
}

func (s store) Runs(ctx context.Context) (map[int]coordinator.Runs, error) {
	return call(ctx, s.runner, "runs", func() (map[int]coordinator.Runs, error) {
		runs := map[int]coordinator.Runs{}
		for id, j := range s.world.journals {
			runs[id] = j.Runs
		}
		return runs, s.maybeFail()
	})
}

// AddGroupCommits stores nothing: a simulated ledger has no list, so it expects every commit.
func (s store) AddGroupCommits(ctx context.Context, _ string, partitions assign.Set) error {
	return do(ctx, s.runner, "add group commits", func() error {
		for _, p := range partitions {
			if _, committed := s.world.commits[p]; !committed {
				s.world.violate("group commit", "the ledger is to expect a commit for %s, which has none", p)
			}
		}
		return nil
	})
}

// checkUnloaded stands in for the query that checks a table for rows of partitions without a commit. It finds none.
func (r *runner) checkUnloaded(ctx context.Context, _ coordinator.Checkpoints) error {
	return do(ctx, r, "unloaded", nothing)
}
