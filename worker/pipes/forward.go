package pipes

import "millrace/worker"

// ConfigDiff is what storing a pipe would do.
type ConfigDiff = worker.Verdict

// DiffKeys lists the keys that differ between two configs.
var DiffKeys = worker.Changes
