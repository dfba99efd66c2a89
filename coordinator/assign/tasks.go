package assign

import (
	"maps"
	"slices"

	"millrace/internal/topic"
)

// plan turns shares into tasks. A worker keeps its task's id, and with it the journal.
func (pl *placement) plan(s Snapshot) Plan {
	// oldWorkers has the worker of each old task. It is "" for a journal that the last plan lacks.
	oldWorkers := map[int]string{}
	for _, id := range pl.Journals {
		oldWorkers[id] = ""
	}
	for _, task := range pl.Plan.Tasks {
		oldWorkers[task.ID] = task.Worker
	}
	tasks := pl.loadingTasks(s, oldWorkers)
	plan := Plan{Tasks: append(tasks, pl.endingTasks(s, oldWorkers, tasks)...)}
	slices.SortFunc(plan.Tasks, func(a, b Task) int { return a.ID - b.ID })
	if pl.pinned {
		plan.Pin = pl.Plan.Pin
	}
	return plan
}

// loadingTasks returns a task for each worker that has a share.
func (pl *placement) loadingTasks(s Snapshot, oldWorkers map[int]string) []Task {
	// A worker that had several tasks continues the one with the most partitions.
	continued := map[string]Task{}
	for _, task := range pl.Plan.Tasks {
		if other, ok := continued[task.Worker]; !ok || len(task.Partitions) > len(other.Partitions) {
			continued[task.Worker] = task
		}
	}
	var tasks, unnumbered []Task
	for w, share := range pl.shares {
		if len(share) == 0 {
			continue
		}
		slices.SortFunc(share, topic.Partition.Compare)
		task := Task{Worker: s.Workers[w], Partitions: share}
		if old, ok := continued[task.Worker]; ok {
			task.ID = old.ID
			tasks = append(tasks, task)
		} else {
			unnumbered = append(unnumbered, task)
		}
	}
	// A new task takes the lowest id that no member runs. So it may take over a lost worker's journal.
	isRunning := func(id int) bool {
		worker, used := oldWorkers[id]
		return used && s.isMember(worker)
	}
	id := 0
	for _, task := range unnumbered {
		for isRunning(id) {
			id++
		}
		task.ID = id
		tasks = append(tasks, task)
		id++
	}
	return tasks
}

// endingTasks returns a task without partitions for each journal that none of the loading tasks continues.
// Such a task settles the journal's batches and parks its offsets.
func (pl *placement) endingTasks(s Snapshot, oldWorkers map[int]string, loading []Task) []Task {
	// A lost worker's journal goes to a worker that runs the connector anyway, if there is one.
	var candidates []string
	continued := map[int]bool{}
	for _, task := range loading {
		candidates = append(candidates, task.Worker)
		continued[task.ID] = true
	}
	if len(candidates) == 0 {
		candidates = s.Workers
	}
	var tasks []Task
	for _, id := range slices.Sorted(maps.Keys(oldWorkers)) {
		if continued[id] || !slices.Contains(pl.Journals, id) {
			continue
		}
		task := Task{ID: id}
		if s.isMember(oldWorkers[id]) {
			task.Worker = oldWorkers[id]
		} else if len(candidates) > 0 {
			task.Worker = candidates[id%len(candidates)]
		}
		tasks = append(tasks, task)
	}
	return tasks
}

func (s Snapshot) isMember(worker string) bool {
	return slices.Contains(s.Workers, worker) || slices.Contains(s.Draining, worker)
}
