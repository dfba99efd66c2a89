package pipes

import "millrace/worker"

// ConfigDiff is what storing a pipe would do.
type ConfigDiff = worker.Verdict

// DiffKeys lists the keys that differ between two configs.
var DiffKeys = worker.Changes

// New is NewService for a worker and its environment.
func New(w *worker.Worker) *Pipes { return NewService(w, w.Environment) }
