package simulation

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"millrace/coordinator"
	"millrace/coordinator/assign"
	"millrace/internal/topic"
)

// journal is one task's keys in etcd.
type journal struct {
	coordinator.Journal
	// text is what the next owner reads.
	text  []byte
	owner *runner
}

// store is one ownership of a journal. The real one retries a write until it knows whether it was applied. To a
// task, a lost request or reply therefore cached like a slow write, which may apply after the task has given up.
type store struct{ *runner }

func (r *runner) owns() bool { return r.world.journals[r.id].owner == r }

func (s store) Save(ctx context.Context, j coordinator.Journal) error {
	_, err := s.Move(ctx, j, nil, nil)
	return err
}

func (s store) Move(
	ctx context.Context, j coordinator.Journal, park, claim assign.Set,
) (coordinator.Journal, error) {
	w := s.world
	return call(ctx, s.runner, "write", func() (_ coordinator.Journal, err error) {
		if !s.owns() {
			w.reach("write fenced")
			return j, coordinator.ErrFenced
		}
		if len(park)+len(claim) > 0 {
			if w.target != coordinator.Running {
				claim = nil
			}
			w.checkParking(park)
			j.Checkpoints = w.ledger.Move(s.id, j.Checkpoints, park, claim)
			w.changed()
		}
		stored := w.journals[s.id]
		w.checkJournal(stored.Journal, j)
		stored.Journal = j
		stored.text, err = json.Marshal(j)
		return j, err
	})
}

func (j *journal) read() (opened coordinator.Journal, err error) {
	if j.text != nil {
		err = json.Unmarshal(j.text, &opened)
	}
	opened.Configs = j.Configs
	opened.Runs = j.Runs
	return opened, err
}

func (s store) Fence(ctx context.Context) error {
	return do(ctx, s.runner, "fence", func() error {
		if !s.owns() {
			s.world.reach("insert fenced")
			return coordinator.ErrFenced
		}
		return s.maybeFail()
	})
}

func (s store) maybeFail() error {
	if s.world.fault("etcd error", 8) {
		return errors.New("etcd is away")
	}
	return nil
}

func (s store) AddLateInsertGuard(ctx context.Context, c coordinator.LateInsertGuard) error {
	w := s.world
	return do(ctx, s.runner, "add late-insert guard", func() error {
		w.reach("late-insert guard")
		w.ledger.LateInsertGuards = append(slices.Clone(w.ledger.LateInsertGuards), c)
		w.changed()
		return s.maybeFail()
	})
}

// changed follows a change in etcd. After a delay each, the leader plans again and every worker reconciles.
func (w *world) changed() {
	w.revision++
	w.after(w.latency(), w.replan)
	for _, worker := range w.workers {
		w.after(w.latency(), func() { worker.whenAwake(worker.reconcile) })
	}
}

func (w *world) replan() {
	state := coordinator.State{
		Members:    map[string]coordinator.Member{},
		Connectors: map[string]coordinator.Connector{connector: {Target: w.target}},
		Ledgers:    map[string]coordinator.Ledger{connector: w.ledger},
		Plans:      map[string]assign.Plan{connector: w.plan},
	}
	for _, worker := range w.workers {
		if !worker.expired {
			state.Members[worker.name] = worker.Member
		}
	}
	if plan := assign.Plans(state.Snapshot(func(string) int { return 0 }))[0]; !plan.Equal(w.plan) {
		w.logf("plan %v", plan.Tasks)
		w.plan = plan
		w.changed()
	}
}

// offset returns a partition's stored offset.
func (w *world) offset(p topic.Partition) int64 {
	for _, j := range w.journals {
		if at, held := j.Checkpoints[p]; held {
			return at.Offset
		}
	}
	return w.ledger.Parked[p].Offset
}

func (w *world) park(p topic.Partition, offset int64) {
	w.ledger.Parked = maps.Clone(w.ledger.Parked)
	w.ledger.Parked[p] = coordinator.Checkpoint{Position: topic.Position{Offset: offset, Epoch: topic.NoEpoch}}
}

// replay requests a replay of all the dead letters that there are now.
func (w *world) replay() {
	w.logf("replay until %d", len(w.logs[deadLetterPartition]))
	if w.ledger.Replay == nil {
		w.park(deadLetterPartition, 0)
	}
	w.ledger.Replay = &coordinator.Replay{Topic: deadLetterTopic, Until: int64(len(w.logs[deadLetterPartition]))}
	w.changed()
}

func (w *world) setTarget(target coordinator.Target) {
	w.logf("target %s", target)
	w.target = target
	w.changed()
}

func (w *world) latency() time.Duration {
	if w.fault("slow network", 40) {
		return w.upTo(pick(w.scheduler, 100*time.Millisecond, 4*time.Second))
	}
	return w.upTo(3 * time.Millisecond)
}
