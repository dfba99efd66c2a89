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
	// idleTimeout is how long an unused producer keeps its connections.
	idleTimeout = time.Minute
	// pollInterval is how often a connector's offsets are read while requests wait, however many they are.
	pollInterval = 25 * time.Millisecond
)

// producerCache keeps one producer for each connector, so that requests share their connections to Kafka.
type producerCache struct {
	mu          sync.Mutex
	byConnector map[string]*connectorProducer
}

// connectorProducer is what the requests for one config of a connector share.
type connectorProducer struct {
	config    *connectors.Config
	client    *kafka.Client
	producer  *produce.Producer
	idleTimer *time.Timer

	mu sync.Mutex
	// checkpoints are the connector's offsets as they were in etcd at polledAt.
	checkpoints coordinator.Checkpoints
	polledAt    time.Time
}

// get returns the producer for a config, and opens one if the config is new or has changed.
// If the idle timer closes a producer during a request, that request can still use it.
func (c *producerCache) get(config *connectors.Config) *connectorProducer {
	c.mu.Lock()
	defer c.mu.Unlock()
	if p := c.byConnector[config.Name]; p != nil && p.config == config {
		p.idleTimer.Reset(idleTimeout)
		return p
	}
	client := kafka.Open(config.Kafka)
	p := &connectorProducer{config: config, client: client, producer: produce.New(client)}
	p.idleTimer = time.AfterFunc(idleTimeout, func() { c.evict(p) })
	c.byConnector[config.Name] = p
	return p
}

func (c *producerCache) evict(p *connectorProducer) {
	p.client.Close()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byConnector[p.config.Name] == p {
		delete(c.byConnector, p.config.Name)
	}
}

// loadedUpTo returns how far a partition has been loaded. The answer may be up to pollInterval old.
func (p *connectorProducer) loadedUpTo(
	ctx context.Context, cluster *coordinator.Cluster, partition topic.Partition,
) topic.Position {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.polledAt) >= pollInterval {
		// If etcd does not answer, no offset is known, and the request keeps waiting.
		p.checkpoints, _, _ = cluster.Progress(ctx, p.config.Name)
		p.polledAt = time.Now()
	}
	return p.checkpoints[partition].Position
}
