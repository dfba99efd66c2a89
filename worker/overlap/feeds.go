// Package overlap keeps two connectors from loading the same topic into the same table.
//
// A feed is a topic and the table that a connector loads it into. etcd records the current and past feeds of
// every connector, deleted ones too. A new feed is admitted only if it overlaps no other connector's, or if
// the config says overlap=allow, or if it takes over that connector's offsets with start.from.
package overlap

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"millrace/connectors"
	"millrace/connectors/clickhouse"
	"millrace/connectors/column"
	"millrace/connectors/kafka"
	"millrace/coordinator"
	"millrace/worker/configs"
)

const (
	// locateTimeout bounds the queries about the topics and tables of the connector that is being admitted.
	locateTimeout = 10 * time.Second
	// otherConnectorTimeout bounds the queries about any other connector, whose servers may be gone.
	otherConnectorTimeout = 2 * time.Second
)

// Checker admits and records feeds.
type Checker struct {
	Cluster *coordinator.Cluster
	Configs *configs.Cache
}

// WantedFeed is a feed that a config selects.
type WantedFeed struct {
	coordinator.Feed
	// empty is set if its tables are certain to hold no rows.
	empty bool
}

// FindFeeds queries Kafka and ClickHouse for the ids of a config's topics and tables. Feeds are compared by
// id, because one server may have several addresses, and a name may be used again.
func FindFeeds(ctx context.Context, config *connectors.Config) ([]WantedFeed, error) {
	ctx, cancel := context.WithTimeout(ctx, locateTimeout)
	defer cancel()
	client := kafka.Open(config.Kafka)
	defer client.Close()
	topics, err := config.FindTopics(ctx, client)
	if err != nil {
		return nil, err
	}
	return locateFeeds(ctx, config, client, topics)
}

// locateFeeds returns a feed for each topic. It does so even with an error, but the tables then have no ids.
func locateFeeds(
	ctx context.Context, config *connectors.Config, client *kafka.Client, topics []kafka.Topic,
) ([]WantedFeed, error) {
	if len(topics) == 0 {
		return nil, nil
	}
	ctx, cancel := kafka.WithTimeout(ctx, locateTimeout)
	defer cancel()
	targets := map[column.TablePattern]*coordinator.Destination{}
	for _, t := range topics {
		targets[config.Mapper.Pattern(t.Name)] = &coordinator.Destination{TablePattern: tablePattern(config, t.Name)}
	}
	server := clickhouse.Open(config.ClickHouse)
	defer server.Close()
	kafkaID, err := client.ClusterID(ctx)
	var locations map[column.TablePattern]clickhouse.Location
	if err == nil {
		locations, err = server.Locate(ctx, slices.Collect(maps.Keys(targets)))
	}
	for pattern, location := range locations {
		target := targets[pattern]
		target.Server = location.Server
		for _, id := range location.Tables {
			target.Tables = append(target.Tables, coordinator.TableID(id))
		}
	}
	feeds := make([]WantedFeed, len(topics))
	for i, t := range topics {
		pattern := config.Mapper.Pattern(t.Name)
		feeds[i].Feed = coordinator.Feed{Topic: t.Name, TopicID: t.ID, Kafka: kafkaID, Target: targets[pattern]}
		feeds[i].Allowed = config.AllowOverlap
		feeds[i].empty = locations[pattern].Empty
	}
	return feeds, err
}

func tablePattern(config *connectors.Config, topicName string) coordinator.TablePattern {
	return coordinator.TablePattern(config.Mapper.Pattern(topicName))
}

// RecordFeeds stores what a connector that is not running has loaded. The leader calls it when it finds no
// record of that, and before it removes the connector.
func (c Checker) RecordFeeds(ctx context.Context, state *coordinator.State, name string) error {
	feeds := c.storedFeeds(state, name)
	c.refreshFeeds(ctx, state, name, feeds)
	return c.Cluster.Apply(ctx, state, coordinator.Update{Feeds: map[string]coordinator.Feeds{name: feeds}})
}

// storedFeeds returns a copy of a connector's feeds. All feeds of a deleted connector are marked as Past.
func (c Checker) storedFeeds(state *coordinator.State, name string) coordinator.Feeds {
	stored, recorded := state.Feeds[name]
	feeds := stored.Clone()
	if !configs.Exists(state, name) {
		for topicName := range feeds {
			endFeed(feeds, topicName)
		}
		return feeds
	}
	config := c.Configs.Get(state, name).Config
	if recorded || config.Mapper == nil {
		return feeds
	}
	// An earlier release recorded no feeds. Derive them, without ids, from the topics that have offsets.
	for _, p := range state.Ledgers[name].Active {
		if len(feeds[p.Topic]) == 0 && config.Subscribes(p.Topic) {
			target := &coordinator.Destination{TablePattern: tablePattern(config, p.Topic)}
			feed := coordinator.Feed{Topic: p.Topic, Target: target}
			feed.Allowed = config.AllowOverlap
			feeds[p.Topic] = []coordinator.Feed{feed}
		}
	}
	return feeds
}

// refreshFeeds updates the ids in an existing connector's current feeds, as far as its servers answer. A topic
// or a table may have been created, or created again, since they were recorded.
func (c Checker) refreshFeeds(ctx context.Context, state *coordinator.State, name string, feeds coordinator.Feeds) {
	connector := c.Configs.Get(state, name)
	if connector.Err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, otherConnectorTimeout)
	defer cancel()
	located, _ := FindFeeds(ctx, connector.Config)
	// A connector that is being deleted will load nothing more. So a topic or an empty table that has just
	// taken over one of its names does not belong in its record.
	deleting := state.Connectors[name].Target == coordinator.Deleted
	for _, found := range located {
		for i, feed := range feeds[found.Topic] {
			if feed.Past || feed.Target.TablePattern != found.Target.TablePattern {
				continue
			}
			if !deleting || feed.TopicID == "" {
				feed.TopicID = found.TopicID
				feed.Kafka = found.Kafka
			}
			if !deleting || !found.empty || feed.Target.Server == "" {
				feed.Target = feed.Target.With(found.Target)
			}
			feeds[found.Topic][i] = feed
		}
	}
}

// otherFeeds returns the feeds of each other connector, existing or deleted, that has one of the wanted topics.
func (c Checker) otherFeeds(
	ctx context.Context, state *coordinator.State, name string, wanted []WantedFeed,
) map[string]coordinator.Feeds {
	others := map[string]coordinator.Feeds{}
	var refreshes sync.WaitGroup
	names := slices.AppendSeq(slices.Collect(maps.Keys(state.Feeds)), maps.Keys(state.Connectors))
	for _, other := range names {
		if other == name || others[other] != nil {
			continue
		}
		feeds := c.storedFeeds(state, other)
		if !slices.ContainsFunc(wanted, func(f WantedFeed) bool { return len(feeds[f.Topic]) > 0 }) {
			continue
		}
		others[other] = feeds
		if configs.Exists(state, other) {
			refreshes.Go(func() { c.refreshFeeds(ctx, state, other, feeds) })
		}
	}
	refreshes.Wait()
	return others
}

// setFeed makes a feed the current one of its topic. Earlier feeds into the same tables are merged into it.
func setFeed(feeds coordinator.Feeds, feed coordinator.Feed) {
	var kept []coordinator.Feed
	for _, old := range feeds[feed.Topic] {
		ofEarlierTopic := old.Past && !old.SameTopic(feed)
		if ofEarlierTopic || !old.Target.Meets(feed.Target) {
			kept = append(kept, old)
			continue
		}
		feed.Target = old.Target.With(feed.Target)
		feed.Inherited = feed.Inherited || old.Inherited
	}
	feeds[feed.Topic] = append(kept, feed)
}

// endFeed marks all feeds of a topic as past.
func endFeed(feeds coordinator.Feeds, topicName string) {
	for i := range feeds[topicName] {
		feeds[topicName][i].Past = true
	}
}
