package worker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"millrace/connectors"
	"millrace/connectors/clickhouse"
	"millrace/connectors/column"
	"millrace/connectors/kafka"
	"millrace/coordinator"
)

const (
	// locateTime bounds the questions about one connector's topics and tables, and otherLocateTime
	// those about a connector that is only being compared with.
	locateTime, otherLocateTime = 10 * time.Second, 2 * time.Second
)

// wantedFeed is a feed that a config asks for.
type wantedFeed struct {
	coordinator.Feed
	// empty is set if its tables are certain to hold no rows.
	empty bool
}

// findFeeds asks both servers what a config's names stand for.
func findFeeds(ctx context.Context, config *connectors.Config) ([]wantedFeed, error) {
	ctx, cancel := context.WithTimeout(ctx, locateTime)
	defer cancel()
	client := kafka.Open(config.Kafka)
	defer client.Close()
	topics, err := config.FindTopics(ctx, client)
	if err != nil {
		return nil, err
	}
	return locateFeeds(ctx, config, client, topics)
}

// locateFeeds returns a feed for each topic. With an error, those hold only names.
func locateFeeds(ctx context.Context, config *connectors.Config, client *kafka.Client, topics []kafka.Topic) ([]wantedFeed, error) {
	if len(topics) == 0 {
		return nil, nil
	}
	ctx, cancel := kafka.WithTimeout(ctx, locateTime)
	defer cancel()
	targets := map[column.TablePattern]*coordinator.Destination{}
	for _, topic := range topics {
		pattern := config.Mapper.Pattern(topic.Name)
		targets[pattern] = &coordinator.Destination{TablePattern: coordinator.TablePattern(pattern)}
	}
	server := clickhouse.Open(config.ClickHouse)
	defer server.Close()
	cluster, err := client.ClusterID(ctx)
	var locations map[column.TablePattern]clickhouse.Location
	if err == nil {
		locations, err = server.Locate(ctx, slices.Collect(maps.Keys(targets)))
	}
	for pattern, location := range locations {
		targets[pattern].Server = location.Server
		for _, id := range location.Tables {
			targets[pattern].Tables = append(targets[pattern].Tables, coordinator.TableID(id))
		}
	}
	feeds := make([]wantedFeed, len(topics))
	for i, topic := range topics {
		pattern := config.Mapper.Pattern(topic.Name)
		feeds[i].Feed = coordinator.Feed{Topic: topic.Name, TopicID: topic.ID, Kafka: cluster, Target: targets[pattern]}
		feeds[i].Allowed = config.AllowOverlap
		feeds[i].empty = locations[pattern].Empty
	}
	return feeds, err
}

// storedFeeds returns a copy of a connector's feeds. One that an earlier release started has no
// record yet; its feeds are then those of its topics that it has offsets for, by name.
func (w *Worker) storedFeeds(state *coordinator.State, name string) coordinator.Feeds {
	stored, recorded := state.Feeds[name]
	feeds := stored.Clone()
	if state.Connectors[name].Target == "" {
		for _, list := range feeds {
			for i := range list {
				list[i].Past = true
			}
		}
		return feeds
	}
	l, ledger := w.locals.get(state, name), state.Ledgers[name]
	if recorded || l.config.Mapper == nil {
		return feeds
	}
	for _, p := range ledger.Active {
		if len(feeds[p.Topic]) == 0 && l.config.Subscribes(p.Topic) {
			target := &coordinator.Destination{TablePattern: coordinator.TablePattern(l.config.Mapper.Pattern(p.Topic))}
			feeds[p.Topic] = []coordinator.Feed{{Topic: p.Topic, Target: target, FeedState: coordinator.FeedState{Allowed: l.config.AllowOverlap}}}
		}
	}
	return feeds
}

// refreshFeeds brings a living connector's current feeds up to date, as far as its servers answer:
// a topic or a table may have been created since, or created again.
func (w *Worker) refreshFeeds(ctx context.Context, state *coordinator.State, name string, feeds coordinator.Feeds) {
	l := w.locals.get(state, name)
	if l.err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, otherLocateTime)
	defer cancel()
	found, _ := findFeeds(ctx, l.config)
	// A connector that is being deleted will not load what has only now taken one of its names.
	ending := state.Connectors[name].Target == coordinator.Deleted
	for _, now := range found {
		for i, f := range feeds[now.Topic] {
			if f.Past || f.Target.TablePattern != now.Target.TablePattern {
				continue
			}
			if !ending || f.TopicID == "" {
				f.TopicID = now.TopicID
				f.Kafka = now.Kafka
			}
			if !ending || !now.empty || f.Target.Server == "" {
				f.Target = f.Target.With(now.Target)
			}
			feeds[now.Topic][i] = f
		}
	}
}

// otherFeeds returns the feeds of the other connectors, living or deleted, that have one of some topics.
func (w *Worker) otherFeeds(ctx context.Context, state *coordinator.State, name string, wanted []wantedFeed) map[string]coordinator.Feeds {
	others := map[string]coordinator.Feeds{}
	var refreshes sync.WaitGroup
	defer refreshes.Wait()
	for _, other := range slices.Concat(slices.Collect(maps.Keys(state.Feeds)), slices.Collect(maps.Keys(state.Connectors))) {
		if other == name || others[other] != nil {
			continue
		}
		feeds := w.storedFeeds(state, other)
		if !slices.ContainsFunc(wanted, func(f wantedFeed) bool { return len(feeds[f.Topic]) > 0 }) {
			continue
		}
		if others[other] = feeds; state.Connectors[other].Target != "" {
			refreshes.Go(func() { w.refreshFeeds(ctx, state, other, feeds) })
		}
	}
	return others
}

// recordFeeds stores what a connector at rest has loaded: when it is first seen, and before it is deleted.
func (w *Worker) recordFeeds(ctx context.Context, state *coordinator.State, name string) error {
	feeds := w.storedFeeds(state, name)
	w.refreshFeeds(ctx, state, name, feeds)
	return w.cluster.Apply(ctx, state, coordinator.Update{Feeds: map[string]coordinator.Feeds{name: feeds}})
}

// admittedTopics are those that a connector may load. waiting says why any others are left out.
type admittedTopics struct {
	topics  []kafka.Topic
	waiting error
}

// admitTopics decides on a running connector's topics. It asks ClickHouse only when a topic or a
// table's name is new.
func (w *Worker) admitTopics(ctx context.Context, state *coordinator.State, l *local, client *kafka.Client, topics []kafka.Topic) (admittedTopics, error) {
	name := l.config.Name
	stored, recorded := state.Feeds[name]
	changed := slices.DeleteFunc(slices.Clone(topics), func(t kafka.Topic) bool {
		f, ok := stored.Current(t.Name)
		return ok && f.TopicID == t.ID && f.Target.Server != "" && f.Allowed == l.config.AllowOverlap &&
			f.Target.TablePattern == coordinator.TablePattern(l.config.Mapper.Pattern(t.Name))
	})
	if recorded && len(changed) == 0 {
		return admittedTopics{topics: topics}, nil
	}
	wanted, locateErr := locateFeeds(ctx, l.config, client, changed)
	if locateErr != nil {
		locateErr = fmt.Errorf("cannot check whether another connector loads the same: %w", locateErr)
	}
	for {
		a := w.admit(ctx, state, l.config, w.storedFeeds(state, name), wanted, locateErr)
		var err error
		if a.changes(state) {
			err = w.store(ctx, state, a)
		}
		if !errors.Is(err, coordinator.ErrStale) {
			admitted := slices.DeleteFunc(slices.Clone(topics), func(t kafka.Topic) bool { return a.refused[t.Name] != nil })
			return admittedTopics{admitted, a.firstRefusal()}, err
		}
		if state, err = w.cluster.Sync(ctx); err != nil {
			return admittedTopics{}, err
		}
		if isNew(state.Connectors[name]) || !maps.Equal(state.Connectors[name].Config, l.stored) {
			return admittedTopics{}, coordinator.ErrStale
		}
	}
}
