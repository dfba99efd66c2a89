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
		return maps.Clone(s.world.commits), s.answer()
	})
}

func (s source) CommitOffsets(ctx context.Context, offsets map[topic.Partition]int64, stamp kafka.CommitMetadata) error {
	w := s.world
	var throttle time.Duration
	w.locked(func() { throttle = w.throttle })
	if throttle > 0 {
		if err := retry.Sleep(ctx, throttle); err != nil {
			return err
		}
	}
	return do(ctx, s.runner, "mirror", func() error {
		if !w.journals[stamp.Task].Runs.Has(stamp.Run, stamp.Write) && stamp.Write > w.journals[stamp.Task].Runs.Dropped {
			w.violate("mirror", "a commit names write %d of task %d, which etcd does not have", stamp.Write, stamp.Task)
		}
		if w.commits == nil {
			w.commits = map[topic.Partition]kafka.Commit{}
		}
		for p, offset := range offsets {
			if stamp.Resets == w.ledger.Resets {
				w.checkOffset(p, offset)
			}
			w.commits[p] = kafka.Commit{Offset: offset, Metadata: stamp}
		}
		return s.answer()
	})
}

func (s store) Runs(ctx context.Context) (map[int]coordinator.Runs, error) {
	return call(ctx, s.runner, "runs", func() (map[int]coordinator.Runs, error) {
		runs := map[int]coordinator.Runs{}
		for id, j := range s.world.journals {
			runs[id] = j.Runs
		}
		return runs, s.answer()
	})
}

// AddGroupCommits stores nothing: a simulated ledger has no list, so it expects every commit.
func (s store) AddGroupCommits(ctx context.Context, _ string, partitions assign.Set) error {
	return do(ctx, s.runner, "add mirrored", func() error {
		for _, p := range partitions {
			if _, committed := s.world.commits[p]; !committed {
				s.world.violate("mirror", "%s is noted as mirrored, but has no commit", p)
			}
		}
		return nil
	})
}

// checkUnloaded stands for the table's word on partitions that have no commit yet.
func (r *runner) checkUnloaded(ctx context.Context, _ coordinator.Checkpoints) error {
	return do(ctx, r, "unloaded", nothing)
}
