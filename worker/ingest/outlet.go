package ingest

import (
	"context"
	"sync"
	"time"

	"millrace/connectors"
	"millrace/connectors/kafka"
	"millrace/connectors/kafka/produce"
	"millrace/coordinator"
	"millrace/internal/topic"
)

const (
	// idleTime is how long an unused outlet keeps its connections.
	idleTime = time.Minute
	// lookTime is how often a connector's offsets are read while requests wait, however many they are.
	lookTime = 25 * time.Millisecond
)

// outlet is what the requests for one config of a connector share.
type outlet struct {
	config   *connectors.Config
	client   *kafka.Client
	producer *produce.Producer
	idle     *time.Timer

	mu        sync.Mutex
	looked    time.Time
	positions coordinator.Checkpoints
}

// outlet returns that of a config. One that is closed under a request goes on working for it.
func (in *Handler) outlet(config *connectors.Config) *outlet {
	in.mu.Lock()
	defer in.mu.Unlock()
	if o := in.outlets[config.Name]; o != nil && o.config == config {
		o.idle.Reset(idleTime)
		return o
	}
	client := kafka.Open(config.Kafka)
	o := &outlet{config: config, client: client, producer: produce.New(client)}
	o.idle = time.AfterFunc(idleTime, func() {
		client.Close()
		in.mu.Lock()
		defer in.mu.Unlock()
		if in.outlets[config.Name] == o {
			delete(in.outlets, config.Name)
		}
	})
	in.outlets[config.Name] = o
	return o
}

// position returns how far a partition has been loaded, as of a recent look.
func (o *outlet) position(ctx context.Context, cluster *coordinator.Cluster, p topic.Partition) coordinator.Checkpoint {
	o.mu.Lock()
	defer o.mu.Unlock()
	if time.Since(o.looked) >= lookTime {
		// Without etcd no offset is known, and the wait goes on.
		o.positions, _, _ = cluster.Progress(ctx, o.config.Name)
		o.looked = time.Now()
	}
	return o.positions[p]
}
