package api

// About is the reply to GET /.
type About struct {
	// Version is the level of Kafka Connect's API that the worker serves.
	Version string `json:"version"`
	Commit  string `json:"commit"`
	// ClusterID is the id of the Millrace cluster, since each connector may read another Kafka.
	ClusterID       string `json:"kafka_cluster_id"`
	MillraceVersion string `json:"millrace_version"`
}

// Health is the reply to GET /health.
type Health struct {
	Status  string `json:"status"`
	Message string `json:"message"`
}

// Message is a reply that holds one sentence.
type Message struct {
	Message string `json:"message"`
}

// Logger is Kafka Connect's description of a logger, and the body that sets its level.
type Logger struct {
	Level string `json:"level"`
	// LastModified is in milliseconds since 1970, and null if the level was never set through the API.
	LastModified *int64 `json:"last_modified"`
}

// ClusterStatus describes the workers.
type ClusterStatus struct {
	Leader  string         `json:"leader"`
	Workers []WorkerStatus `json:"workers"`
	// Error is set while etcd is unavailable.
	Error string `json:"error,omitempty"`
}

// WorkerStatus describes one worker.
type WorkerStatus struct {
	ID       string `json:"id"`
	Address  string `json:"address"`
	Draining bool   `json:"draining"`
	// Partitions counts the partitions whose offsets its tasks hold.
	Partitions  int  `json:"partitions"`
	Unreachable bool `json:"unreachable"`
}

// Overview holds everything that the console's lists show, so that they need only one request.
type Overview struct {
	// Admin says whether the caller has the admin role.
	Admin      bool             `json:"admin"`
	Leader     string           `json:"leader"`
	Error      string           `json:"error,omitempty"`
	Workers    []WorkerOverview `json:"workers"`
	Connectors []Summary        `json:"connectors"`
}

// WorkerOverview is a worker's status with its memory and its rate.
type WorkerOverview struct {
	WorkerStatus
	Memory        int64   `json:"memory"`
	Budget        int64   `json:"budget"`
	RowsPerSecond float64 `json:"rows_per_second"`
}

// Rebalance is the reply to a rebalance.
type Rebalance struct {
	DryRun bool   `json:"dry_run"`
	Moves  []Move `json:"moves"`
}

// Move is one partition's change of worker in a rebalance.
type Move struct {
	Connector      string `json:"connector"`
	Topic          string `json:"topic"`
	Partition      int32  `json:"partition"`
	From           string `json:"from"`
	To             string `json:"to"`
	BytesPerSecond int64  `json:"bytes_per_second"`
}
