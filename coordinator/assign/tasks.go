package assign

import (
	"maps"
	"slices"

	"millrace/internal/topic"
)

// plan turns shares into tasks. A worker keeps its task's id, and with it the journal.
func (l *layout) plan(s Snapshot) Plan {
	// own is the task that each worker goes on with: the one that had its partitions, if any.
	own := map[string]Task{}
	// rest holds the old tasks, and then those of them that no share was found for.
	rest := map[int]string{}
	for _, id := range l.Journals {
		rest[id] = ""
	}
	for _, task := range l.Plan.Tasks {
		rest[task.ID] = task.Worker
		if other, ok := own[task.Worker]; !ok || len(task.Partitions) > len(other.Partitions) {
			own[task.Worker] = task
		}
	}
	present := func(worker string) bool {
		return slices.Contains(s.Workers, worker) || slices.Contains(s.Draining, worker)
	}

	var plan Plan
	var unnumbered []Task
	for w, share := range l.shares {
		if len(share) == 0 {
			continue
		}
		slices.SortFunc(share, topic.Partition.Compare)
		task := Task{Worker: s.Workers[w], Partitions: share}
		if old, ok := own[task.Worker]; ok {
			task.ID = old.ID
			plan.Tasks = append(plan.Tasks, task)
		} else {
			unnumbered = append(unnumbered, task)
		}
	}
	// A new task takes the lowest id that no present worker runs, a lost worker's journal included.
	id := 0
	for _, task := range unnumbered {
		for worker, used := rest[id]; used && present(worker); worker, used = rest[id] {
			id++
		}
		task.ID = id
		plan.Tasks = append(plan.Tasks, task)
		id++
	}
	for _, task := range plan.Tasks {
		delete(rest, task.ID)
	}

	hosts := s.Workers
	if len(plan.Tasks) > 0 {
		hosts = nil
		for _, task := range plan.Tasks {
			hosts = append(hosts, task.Worker)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(rest)) {
		worker := rest[id]
		switch {
		case !slices.Contains(l.Journals, id):
			continue
		case present(worker):
		case len(hosts) > 0:
			worker = hosts[id%len(hosts)]
		default:
			worker = ""
		}
		plan.Tasks = append(plan.Tasks, Task{ID: id, Worker: worker})
	}
	slices.SortFunc(plan.Tasks, func(a, b Task) int { return a.ID - b.ID })
	if l.pinned {
		plan.Pin = l.Plan.Pin
	}
	return plan
}
