package overlap

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"millrace/connectors"
	"millrace/connectors/kafka"
	"millrace/coordinator"
	"millrace/worker/configs"
	"millrace/worker/offsets"
)

// AdmitConfig decides on the feeds of a config that is about to be stored. It writes nothing.
func (c Checker) AdmitConfig(
	ctx context.Context, state *coordinator.State, config *connectors.Config, wanted []WantedFeed,
) (*Decision, connectors.Problems) {
	var old *connectors.Config
	if configs.Live(state.Connectors[config.Name]) {
		old = c.Configs.Get(state, config.Name).Config
	}
	newStartConnector := config.StartConnector != "" && (old == nil || old.StartConnector != config.StartConnector)
	if newStartConnector {
		if err := checkStartConnector(state, config, wanted); err != nil {
			return nil, connectors.Problems{{Key: "start.from", Message: err.Error()}}
		}
	}
	own := c.storedFeeds(state, config.Name)
	if old != nil && endsAFeed(own, wanted) {
		// Record the ids of what the feed has loaded, while the old config can still find them.
		c.refreshFeeds(ctx, state, config.Name, own)
	}
	d := c.decide(ctx, state, config, own.Clone(), wanted, nil)
	if newStartConnector {
		d.copyOffsets(state, wanted)
	}
	for _, topicName := range slices.Sorted(maps.Keys(d.refused)) {
		// A topic that the old config could not load either is no reason to refuse an unrelated change.
		_, loading := own.Current(topicName)
		if loading || !routesAlike(old, config, topicName) {
			return nil, connectors.Problems{{Key: "overlap", Message: config.Redact(d.refused[topicName].Error())}}
		}
	}
	return d, nil
}

// routesAlike reports whether an old config, which may be nil, sends a topic to the same table as a new one.
func routesAlike(old, config *connectors.Config, topicName string) bool {
	if old == nil || old.Mapper == nil || !old.Subscribes(topicName) {
		return false
	}
	return old.Mapper.Pattern(topicName) == config.Mapper.Pattern(topicName)
}

// endsAFeed reports whether the wanted feeds leave out one of the current ones.
func endsAFeed(own coordinator.Feeds, wanted []WantedFeed) bool {
	kept := map[string]bool{}
	for _, f := range wanted {
		old, ok := own.Current(f.Topic)
		kept[f.Topic] = ok && old.Overlaps(f.Feed)
	}
	for topicName := range own {
		if _, current := own.Current(topicName); current && !kept[topicName] {
			return true
		}
	}
	return false
}

// StoreConnector writes a connector and the decision on its feeds in one transaction, so that of two configs
// that overlap only one is stored. It returns coordinator.ErrStale if the decision must be taken again.
func (c Checker) StoreConnector(
	ctx context.Context, state *coordinator.State, d *Decision, connector coordinator.Connector,
) error {
	d.update.Connectors = map[string]coordinator.Connector{d.config.Name: connector}
	return c.store(ctx, state, d)
}

func (c Checker) store(ctx context.Context, state *coordinator.State, d *Decision) error {
	// The previous connector stops committing a topic's offsets once it is taken over. The two may share a
	// group, so this is the last chance to leave its final offsets there.
	previous := d.config.StartConnector
	if len(d.takenOver) > 0 && configs.Exists(state, previous) {
		committing, cancel := context.WithTimeout(ctx, otherConnectorTimeout)
		defer cancel()
		_ = offsets.CommitFinal(committing, c.Cluster, c.Configs, state, previous)
	}
	return c.Cluster.Apply(ctx, state, d.update)
}

// Admitted holds the topics that a connector may load.
type Admitted struct {
	Topics []kafka.Topic
	// LeftOut says why any other topics are not among them.
	LeftOut error
}

// AdmitTopics decides on the topics of a running connector, and records its feeds. It queries ClickHouse only
// when a topic or a table's name is new.
func (c Checker) AdmitTopics(
	ctx context.Context, state *coordinator.State, connector *configs.Connector,
	client *kafka.Client, topics []kafka.Topic,
) (Admitted, error) {
	config := connector.Config
	stored, recorded := state.Feeds[config.Name]
	changed := slices.DeleteFunc(slices.Clone(topics), func(t kafka.Topic) bool { return isRecorded(stored, config, t) })
	if recorded && len(changed) == 0 {
		return Admitted{Topics: topics}, nil
	}
	wanted, locateErr := locateFeeds(ctx, config, client, changed)
	if locateErr != nil {
		locateErr = fmt.Errorf("cannot check whether another connector loads the same: %w", locateErr)
	}
	for {
		d := c.decide(ctx, state, config, c.storedFeeds(state, config.Name), wanted, locateErr)
		var err error
		if d.changesFeeds(state) {
			err = c.store(ctx, state, d)
		}
		if !errors.Is(err, coordinator.ErrStale) {
			admitted := slices.DeleteFunc(slices.Clone(topics), func(t kafka.Topic) bool { return d.refused[t.Name] != nil })
			return Admitted{Topics: admitted, LeftOut: d.refusedError()}, err
		}
		if state, err = c.Cluster.Sync(ctx); err != nil {
			return Admitted{}, err
		}
		current := state.Connectors[config.Name]
		if !configs.Live(current) || !maps.Equal(current.Config, connector.Stored) {
			return Admitted{}, coordinator.ErrStale
		}
	}
}

// isRecorded reports whether a topic's stored feed is complete and matches the config.
func isRecorded(stored coordinator.Feeds, config *connectors.Config, t kafka.Topic) bool {
	feed, ok := stored.Current(t.Name)
	if !ok || feed.TopicID != t.ID || feed.Target.Server == "" {
		return false
	}
	return feed.Allowed == config.AllowOverlap && feed.Target.TablePattern == tablePattern(config, t.Name)
}
