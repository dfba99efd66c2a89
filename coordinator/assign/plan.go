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
	// Pin is set by Rebalance. While the workers and partitions are those that it was made for,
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
	layouts := s.layouts()
	quotas := setQuotas(layouts, len(s.Workers))
	plans := make([]Plan, len(layouts))
	for i, l := range layouts {
		l.deal(quotas[i])
		plans[i] = l.plan(s)
	}
	return plans
}

// layout is one connector's partitions by worker, while a plan is being made.
type layout struct {
	Connector
	// shares is indexed like Snapshot.Workers.
	shares []Set
	// free partitions have no worker.
	free   []topic.Partition
	pinned bool
}

func (s Snapshot) layouts() []*layout {
	index := make(map[string]int, len(s.Workers))
	for i, worker := range s.Workers {
		index[worker] = i
	}
	layouts := make([]*layout, len(s.Connectors))
	for i, c := range s.Connectors {
		l := &layout{Connector: c, shares: make([]Set, len(s.Workers))}
		placed := make([]bool, len(c.Partitions))
		for _, task := range c.Plan.Tasks {
			w, works := index[task.Worker]
			for _, p := range task.Partitions {
				if at, exists := slices.BinarySearchFunc(c.Partitions, p, topic.Partition.Compare); works && exists {
					placed[at] = true
					l.shares[w] = append(l.shares[w], p)
				}
			}
		}
		for at, p := range c.Partitions {
			if !placed[at] {
				l.free = append(l.free, p)
			}
		}
		l.pinned = c.Plan.Pin != 0 && c.Plan.Pin == s.pin(c) && len(l.free) == 0
		layouts[i] = l
	}
	return layouts
}

func (s Snapshot) pin(c Connector) uint64 {
	h := fnv.New64a()
	_, _ = fmt.Fprint(h, s.Workers, c.TasksMax, len(c.Partitions))
	return h.Sum64()
}

// deal moves partitions until each worker has its quota. It takes them at even steps and hands them
// out in turn, so that each of several topics ends up spread too.
func (l *layout) deal(quota []int) {
	var short []int
	for w, share := range l.shares {
		surplus := len(share) - quota[w]
		if surplus < 0 {
			short = append(short, w)
		}
		if surplus <= 0 {
			continue
		}
		var kept Set
		for i, p := range share {
			if (i+1)*surplus/len(share) > i*surplus/len(share) {
				l.free = append(l.free, p)
			} else {
				kept = append(kept, p)
			}
		}
		l.shares[w] = kept
	}
	slices.SortFunc(l.free, topic.Partition.Compare)
	for len(short) > 0 {
		short = slices.DeleteFunc(short, func(w int) bool {
			l.shares[w], l.free = append(l.shares[w], l.free[0]), l.free[1:]
			return len(l.shares[w]) == quota[w]
		})
	}
}
