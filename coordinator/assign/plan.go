// Package assign decides which worker loads which partition, as a pure function of a snapshot.
package assign

import (
	"fmt"
	"hash/fnv"
	"slices"

	"millrace/internal/topic"
)

// Snapshot is all that a plan depends on. Its order breaks ties, so callers keep it sorted.
type Snapshot struct {
	// Workers take partitions.
	Workers []string
	// Draining workers take none, but keep their tasks until those are empty.
	Draining   []string
	Connectors []Connector
}

// Connector is one connector's part of a snapshot.
type Connector struct {
	Name string
	// TasksMax is 0 for no cap.
	TasksMax   int
	Partitions Set
	// Journals lists the tasks that hold partitions. Each needs a worker until it holds none.
	Journals []int
	Plan     Plan
}

// Plan is one connector's tasks, sorted by id.
type Plan struct {
	Tasks []Task `json:"tasks"`
	// Pin is set by Rebalance. While the workers and partitions are the ones that it was made for,
	// the plan follows measured load and is not evened out by count.
	Pin uint64 `json:"pin,omitempty"`
}

// Task is one connector's share on one worker. One without partitions is on its way out.
type Task struct {
	ID int `json:"id"`
	// Worker is empty while no worker can take the task.
	Worker     string `json:"worker"`
	Partitions Set    `json:"partitions"`
}

// Worker returns the worker that is to run a task, or "" if there is none.
func (p Plan) Worker(task int) string {
	if i := slices.IndexFunc(p.Tasks, func(t Task) bool { return t.ID == task }); i >= 0 {
		return p.Tasks[i].Worker
	}
	return ""
}

// Equal reports whether two plans say the same.
func (p Plan) Equal(o Plan) bool {
	return p.Pin == o.Pin && slices.EqualFunc(p.Tasks, o.Tasks, func(a, b Task) bool {
		return a.ID == b.ID && a.Worker == b.Worker && slices.Equal(a.Partitions, b.Partitions)
	})
}

// Plans returns a plan for each connector, in the snapshot's order. Within a connector, shares
// differ by at most one partition; across connectors, workers' totals are as even as those shares
// allow; and a partition moves only if one of the two needs it.
func Plans(s Snapshot) []Plan {
	placements := s.placements()
	quotas := computeQuotas(placements, len(s.Workers))
	plans := make([]Plan, len(placements))
	for i, pl := range placements {
		pl.moveToQuotas(quotas[i])
		plans[i] = pl.plan(s)
	}
	return plans
}

// placement is one connector's partitions by worker, while a plan is being made.
type placement struct {
	Connector
	// shares is indexed like Snapshot.Workers.
	shares []Set
	// unassigned partitions have no worker.
	unassigned []topic.Partition
	// pinned is set if the plan is from Rebalance and still applies.
	pinned bool
}

// placements returns where the partitions are under the last plans.
func (s Snapshot) placements() []*placement {
	index := make(map[string]int, len(s.Workers))
	for i, worker := range s.Workers {
		index[worker] = i
	}
	placements := make([]*placement, len(s.Connectors))
	for i, c := range s.Connectors {
		pl := &placement{Connector: c, shares: make([]Set, len(s.Workers))}
		placed := make([]bool, len(c.Partitions))
		for _, task := range c.Plan.Tasks {
			w, takesPartitions := index[task.Worker]
			for _, p := range task.Partitions {
				at, exists := slices.BinarySearchFunc(c.Partitions, p, topic.Partition.Compare)
				if takesPartitions && exists {
					placed[at] = true
					pl.shares[w] = append(pl.shares[w], p)
				}
			}
		}
		for at, p := range c.Partitions {
			if !placed[at] {
				pl.unassigned = append(pl.unassigned, p)
			}
		}
		pl.pinned = c.Plan.Pin != 0 && c.Plan.Pin == s.pin(c) && len(pl.unassigned) == 0
		placements[i] = pl
	}
	return placements
}

// pin returns the value of Plan.Pin: a hash of the things whose change ends the pin.
func (s Snapshot) pin(c Connector) uint64 {
	h := fnv.New64a()
	_, _ = fmt.Fprint(h, s.Workers, c.TasksMax, len(c.Partitions))
	return h.Sum64()
}

// moveToQuotas moves partitions until each worker has its quota. It takes a worker's surplus at
// even intervals of its sorted partitions and hands them out round robin, so each topic is spread too.
func (pl *placement) moveToQuotas(quota []int) {
	var belowQuota []int
	for w, share := range pl.shares {
		surplus := len(share) - quota[w]
		if surplus < 0 {
			belowQuota = append(belowQuota, w)
		}
		if surplus <= 0 {
			continue
		}
		var kept Set
		for i, p := range share {
			if (i+1)*surplus/len(share) > i*surplus/len(share) {
				pl.unassigned = append(pl.unassigned, p)
			} else {
				kept = append(kept, p)
			}
		}
		pl.shares[w] = kept
	}
	slices.SortFunc(pl.unassigned, topic.Partition.Compare)
	for len(belowQuota) > 0 {
		belowQuota = slices.DeleteFunc(belowQuota, func(w int) bool {
			pl.shares[w] = append(pl.shares[w], pl.unassigned[0])
			pl.unassigned = pl.unassigned[1:]
			return len(pl.shares[w]) == quota[w]
		})
	}
}
