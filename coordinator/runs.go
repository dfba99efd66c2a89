package coordinator

import (
	"context"
	"errors"
	"slices"
	"strconv"

	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	kindRuns = "runs"
	maxRuns  = 16
)

// Run is the time for which one task owned a journal, from Own until it stopped.
type Run struct {
	ID string `json:"id"`
	// Writes counts the journal's writes, up to the run's last.
	Writes int64 `json:"writes"`
}

// Runs is the history of one task's journal. A task's commits to Kafka name its run and its last
// write. An etcd that has not seen that write is a copy, or was restored from a backup.
type Runs struct {
	// Latest has the oldest first.
	Latest []Run `json:"latest"`
	// Dropped counts the writes of the runs before those.
	Dropped int64 `json:"dropped,omitempty"`
}

// Last returns the latest run, or the zero Run.
func (r Runs) Last() Run {
	if len(r.Latest) == 0 {
		return Run{}
	}
	return r.Latest[len(r.Latest)-1]
}

// Next returns the history after one more write by a run.
func (r Runs) Next(id string) Runs {
	next := Run{ID: id, Writes: r.Last().Writes + 1}
	earlier := slices.DeleteFunc(slices.Clone(r.Latest), func(run Run) bool { return run.ID == id })
	if len(earlier) >= maxRuns {
		r.Dropped = earlier[0].Writes
		earlier = earlier[1:]
	}
	r.Latest = append(earlier, next)
	return r
}

// Has reports whether the history holds a write of a run.
func (r Runs) Has(id string, write int64) bool {
	return slices.ContainsFunc(r.Latest, func(run Run) bool { return run.ID == id && write <= run.Writes })
}

// Runs reads the history of each of a connector's tasks.
func (c *Cluster) Runs(ctx context.Context, connector string) (map[int]Runs, error) {
	prefix := c.tasksPrefix(kindRuns, connector)
	reply, err := c.commit(ctx, nil, clientv3.OpGet(prefix, clientv3.WithPrefix()))
	if err != nil {
		return nil, err
	}
	byTask := map[int]Runs{}
	for _, kv := range reply.Responses[0].GetResponseRange().Kvs {
		runs, err := decode[Runs](kv)
		task, nameErr := strconv.Atoi(string(kv.Key[len(prefix):]))
		if err = errors.Join(err, nameErr); err != nil {
			return nil, err
		}
		byTask[task] = runs
	}
	return byTask, nil
}

// Runs is Cluster.Runs for the task's connector.
func (o *Ownership) Runs(ctx context.Context) (map[int]Runs, error) {
	return o.session.cluster.Runs(ctx, o.connector)
}
