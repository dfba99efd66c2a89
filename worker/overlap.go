package worker

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"millrace/connectors"
	"millrace/connectors/fault"
	"millrace/coordinator"
)

// admission is the decision on the feeds that one connector's config asks for.
type admission struct {
	config *connectors.Config
	update coordinator.Update
	// added holds the feeds that are new to the connector.
	added coordinator.Feeds
	// refused holds, by topic, why a feed may not be loaded.
	refused map[string]error
	// takenOver holds the topics that go on from the connector named by start.from.
	takenOver map[string]bool
}

// admit decides on some feeds of a config, and changes own to match. Those that the connector has
// already go on, whoever else loads them. unchecked, if set, is why no new one can be compared with others.
func (w *Worker) admit(ctx context.Context, state *coordinator.State, config *connectors.Config, own coordinator.Feeds, wanted []wantedFeed, unchecked error) *admission {
	a := &admission{config: config, added: coordinator.Feeds{}, refused: map[string]error{}, takenOver: map[string]bool{}}
	a.update.Feeds = map[string]coordinator.Feeds{config.Name: own}
	for topic := range own {
		if !config.Subscribes(topic) {
			endFeed(own, topic)
		}
	}
	var fresh []wantedFeed
	for _, f := range wanted {
		if old, ok := own.Current(f.Topic); ok && (old.Kafka == f.Kafka || old.Kafka == "" || f.Kafka == "") && old.Target.Meets(f.Target) {
			setFeed(own, f.Feed)
		} else if unchecked != nil {
			a.refused[f.Topic] = unchecked
		} else {
			fresh = append(fresh, f)
		}
	}
	if len(fresh) == 0 {
		return a
	}
	a.update.Exclusive = true
	others := w.otherFeeds(ctx, state, config.Name, fresh)
	checkInherited := sync.OnceValue(func() error { return w.checkInherited(ctx, state, config, fresh) })
	for _, f := range fresh {
		endFeed(own, f.Topic)
		err := a.compare(state, others, f)
		if a.takenOver[f.Topic] {
			err = checkInherited()
		}
		if err != nil {
			delete(a.takenOver, f.Topic)
			a.refused[f.Topic] = err
			continue
		}
		f.Inherited = a.takenOver[f.Topic]
		setFeed(own, f.Feed)
		setFeed(a.added, f.Feed)
	}
	if len(a.takenOver) > 0 {
		a.takeOver(state, others[config.StartConnector], fresh)
	}
	return a
}

// compare says why a new feed is refused, or notes that it is taken over.
func (a *admission) compare(state *coordinator.State, others map[string]coordinator.Feeds, f wantedFeed) error {
	takes, successor := false, ""
	handedOver := slices.ContainsFunc(state.Feeds[a.config.Name][f.Topic], func(own coordinator.Feed) bool {
		return own.TakenBy != "" && own.Overlaps(f.Feed)
	})
	for _, name := range slices.Sorted(maps.Keys(others)) {
		i := slices.IndexFunc(others[name][f.Topic], func(other coordinator.Feed) bool { return overlaps(state.Ledgers[name], other, f) })
		switch {
		case i < 0:
		case name == a.config.StartConnector && canTakeOver(state, a.config, f):
			takes = true
		case name == a.config.StartConnector && atRest(state, name) && !state.Ledgers[a.config.Name].Settled() && !a.config.AllowOverlap:
			return fault.Setupf("this connector can take the offsets of connector %s for topic %s only while it is STOPPED itself; stop it first", name, f.Topic)
		case !a.config.AllowOverlap:
			return overlapError(state, name, others[name][f.Topic][i], f)
		case handedOver && others[name][f.Topic][i].Inherited:
			successor = name
		}
	}
	if takes {
		a.takenOver[f.Topic] = true
	} else if successor != "" {
		return fault.Setupf("connector %s has taken topic %s over from this one, so its rows would come twice, whatever overlap says. "+
			"To take it back, stop both and set start.from=connector:%[1]s. To load it twice, use another name", successor, f.Topic)
	}
	return nil
}

// overlaps reports whether a feed would load rows that another connector, with that ledger, loads or has loaded.
func overlaps(ledger coordinator.Ledger, other coordinator.Feed, f wantedFeed) bool {
	switch {
	case other.TakenBy != "" || !other.SameTopic(f.Feed):
		return false
	case !other.Past:
		return other.Target.Meets(f.Target)
	}
	return !f.empty && other.Target.SharesTable(f.Target) && (other.Inherited || ledger.MayHaveLoaded(f.Topic))
}

func overlapError(state *coordinator.State, name string, other coordinator.Feed, f wantedFeed) error {
	who, first := "connector "+name+" loads", "stop "+name+" and set"
	if state.Connectors[name].Target == "" {
		who, first = "the deleted connector "+name+" has loaded", "set"
	} else if other.Past {
		who = "connector " + name + " has loaded"
	}
	if last, ok := state.Feeds[name].Current(f.Topic); ok && other.Past && last.SameTopic(other) && !last.Target.Meets(other.Target) {
		return fault.Setupf("%s topic %s into %s, so its rows would come twice. It then went on into %s, so its offsets may lie beyond where %[3]s ends. "+
			"Set overlap=allow. To repeat no row, also keep this connector STOPPED until you have set its offsets to that end",
			who, f.Topic, other.Target.TablePattern, last.Target.TablePattern)
	}
	return fault.Setupf("%s topic %s into %s, so its rows would come twice. To go on from where it ends, %s start.from=connector:%s. "+
		"If the two load different rows, or you want them twice, set overlap=allow",
		who, f.Topic, other.Target.TablePattern, first, name)
}

// setFeed makes a feed its topic's current one. That takes in any earlier feed of the same tables.
func setFeed(feeds coordinator.Feeds, f coordinator.Feed) {
	var kept []coordinator.Feed
	for _, old := range feeds[f.Topic] {
		if old.Past && !old.SameTopic(f) || !old.Target.Meets(f.Target) {
			kept = append(kept, old)
			continue
		}
		f.Target = old.Target.With(f.Target)
		f.Inherited = f.Inherited || old.Inherited
	}
	feeds[f.Topic] = append(kept, f)
}

func endFeed(feeds coordinator.Feeds, topic string) {
	for i := range feeds[topic] {
		feeds[topic][i].Past = true
	}
}

// changes reports whether there is anything to store.
func (a *admission) changes(state *coordinator.State) bool {
	stored, recorded := state.Feeds[a.config.Name]
	before, _ := stored.MarshalJSON()
	after, _ := a.update.Feeds[a.config.Name].MarshalJSON()
	return !recorded || !bytes.Equal(before, after)
}

func (a *admission) firstRefusal() error {
	topics := slices.Sorted(maps.Keys(a.refused))
	switch len(topics) {
	case 0:
		return nil
	case 1:
		return fmt.Errorf("topic %s is not loaded: %w", topics[0], a.refused[topics[0]])
	}
	return fmt.Errorf("%d topics are not loaded, such as %s: %w", len(topics), topics[0], a.refused[topics[0]])
}

// admitConfig decides on a config that is to be stored.
func (w *Worker) admitConfig(ctx context.Context, state *coordinator.State, config *connectors.Config, wanted []wantedFeed) (*admission, connectors.Problems) {
	var old *connectors.Config
	if !isNew(state.Connectors[config.Name]) {
		old = w.locals.get(state, config.Name).config
	}
	starts := config.StartConnector != "" && (old == nil || old.StartConnector != config.StartConnector)
	if starts {
		if err := checkStartConnector(state, config, wanted); err != nil {
			return nil, connectors.Problems{{Key: "start.from", Message: err.Error()}}
		}
	}
	own := w.storedFeeds(state, config.Name)
	if old != nil && endsAFeed(own, wanted) {
		w.refreshFeeds(ctx, state, config.Name, own)
	}
	a := w.admit(ctx, state, config, own.Clone(), wanted, nil)
	if starts {
		a.copyOffsets(state, wanted)
	}
	for _, topic := range slices.Sorted(maps.Keys(a.refused)) {
		// A topic that waits already is no reason to refuse a change to something else.
		_, loads := own.Current(topic)
		if loads || old == nil || old.Mapper == nil || !old.Subscribes(topic) || old.Mapper.Pattern(topic) != config.Mapper.Pattern(topic) {
			return nil, connectors.Problems{{Key: "overlap", Message: config.Redact(a.refused[topic].Error())}}
		}
	}
	return a, nil
}

// endsAFeed reports whether a config leaves out a current feed. What that has loaded must then be
// recorded while the old config can still find it.
func endsAFeed(own coordinator.Feeds, wanted []wantedFeed) bool {
	kept := map[string]bool{}
	for _, f := range wanted {
		old, ok := own.Current(f.Topic)
		kept[f.Topic] = ok && old.Overlaps(f.Feed)
	}
	for topic := range own {
		if _, current := own.Current(topic); current && !kept[topic] {
			return true
		}
	}
	return false
}

// store writes an admission.
func (w *Worker) store(ctx context.Context, state *coordinator.State, a *admission) error {
	// The two may share a group, and the first no longer mirrors a topic once it has handed it over.
	if from := a.config.StartConnector; len(a.takenOver) > 0 && state.Connectors[from].Target != "" {
		sealing, cancel := context.WithTimeout(ctx, otherLocateTime)
		defer cancel()
		_ = w.seal(sealing, state, from)
	}
	return w.cluster.Apply(ctx, state, a.update)
}
