package overlap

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
	"millrace/worker/configs"
)

// Decision says which of a config's feeds may be loaded, and holds the write to etcd that records them.
type Decision struct {
	// Added holds the admitted feeds that are new to the connector.
	Added coordinator.Feeds

	config *connectors.Config
	update coordinator.Update
	// refused holds, by topic, why a feed may not be loaded.
	refused map[string]error
	// takenOver holds the topics that go on from the connector that start.from names.
	takenOver map[string]bool
}

// decide admits or refuses each wanted feed, and changes own, the connector's feeds, to match. A feed that the
// connector has already is always admitted, whoever else loads it. If locateErr is set, the wanted feeds have
// no ids to compare, so every new one is refused with that error.
func (c Checker) decide(
	ctx context.Context, state *coordinator.State, config *connectors.Config,
	own coordinator.Feeds, wanted []WantedFeed, locateErr error,
) *Decision {
	d := &Decision{
		Added:     coordinator.Feeds{},
		config:    config,
		update:    coordinator.Update{Feeds: map[string]coordinator.Feeds{config.Name: own}},
		refused:   map[string]error{},
		takenOver: map[string]bool{},
	}
	for topicName := range own {
		if !config.Subscribes(topicName) {
			endFeed(own, topicName)
		}
	}
	var newFeeds []WantedFeed
	for _, f := range wanted {
		switch {
		case continuesFeed(own, f):
			setFeed(own, f.Feed)
		case locateErr != nil:
			d.refused[f.Topic] = locateErr
		default:
			newFeeds = append(newFeeds, f)
		}
	}
	if len(newFeeds) == 0 {
		return d
	}

	// The decision holds only as long as no other connector's feeds change.
	d.update.Exclusive = true
	others := c.otherFeeds(ctx, state, config.Name, newFeeds)
	checkInherited := sync.OnceValue(func() error { return c.checkInherited(ctx, state, config, newFeeds) })
	for _, f := range newFeeds {
		endFeed(own, f.Topic)
		takesOver, err := compare(state, config, others, f)
		if takesOver {
			err = checkInherited()
		}
		if err != nil {
			d.refused[f.Topic] = err
			continue
		}
		if takesOver {
			d.takenOver[f.Topic] = true
		}
		f.Inherited = takesOver
		setFeed(own, f.Feed)
		setFeed(d.Added, f.Feed)
	}
	if len(d.takenOver) > 0 {
		d.takeOver(state, others[config.StartConnector], newFeeds)
	}
	return d
}

// continuesFeed reports whether a wanted feed is one that the connector loads already.
func continuesFeed(own coordinator.Feeds, f WantedFeed) bool {
	old, ok := own.Current(f.Topic)
	sameKafka := old.Kafka == f.Kafka || old.Kafka == "" || f.Kafka == ""
	return ok && sameKafka && old.Target.Meets(f.Target)
}

// compare checks a new feed against the other connectors' feeds. It returns why the feed is refused, or
// else whether it takes over from the connector that start.from names.
func compare(
	state *coordinator.State, config *connectors.Config, others map[string]coordinator.Feeds, f WantedFeed,
) (takesOver bool, err error) {
	handedOver := slices.ContainsFunc(state.Feeds[config.Name][f.Topic], func(own coordinator.Feed) bool {
		return own.TakenBy != "" && own.Overlaps(f.Feed)
	})
	holdsOffsets := !state.Ledgers[config.Name].Settled()
	var successor string
	for _, name := range slices.Sorted(maps.Keys(others)) {
		theirs := others[name][f.Topic]
		i := slices.IndexFunc(theirs, func(other coordinator.Feed) bool { return overlaps(state.Ledgers[name], other, f) })
		if i < 0 {
			continue
		}
		isStartConnector := name == config.StartConnector
		switch {
		case isStartConnector && canTakeOver(state, config, f):
			takesOver = true
		case isStartConnector && isStopped(state, name) && holdsOffsets && !config.AllowOverlap:
			return false, fault.Setupf("this connector can take the offsets of connector %s for topic %s "+
				"only while it is STOPPED itself; stop it first", name, f.Topic)
		case !config.AllowOverlap:
			return false, overlapError(state, name, theirs[i], f)
		case handedOver && theirs[i].Inherited:
			successor = name
		}
	}
	if !takesOver && successor != "" {
		return false, fault.Setupf("connector %s has taken topic %s over from this one, so its rows would come twice, "+
			"whatever overlap says. To take it back, stop both and set start.from=connector:%[1]s. "+
			"To load it twice, use another name", successor, f.Topic)
	}
	return takesOver, nil
}

// overlaps reports whether a wanted feed would load rows that another connector's feed loads or has loaded.
// The ledger is that other connector's.
func overlaps(ledger coordinator.Ledger, other coordinator.Feed, f WantedFeed) bool {
	switch {
	case other.TakenBy != "" || !other.SameTopic(f.Feed):
		return false
	case !other.Past:
		return other.Target.Meets(f.Target)
	}
	// A past feed matters only if its rows may still be in the table.
	mayHaveLoaded := other.Inherited || ledger.MayHaveLoaded(f.Topic)
	return mayHaveLoaded && !f.empty && other.Target.SharesTable(f.Target)
}

// overlapError says that a wanted feed overlaps a feed of the named connector, and what to do about it.
func overlapError(state *coordinator.State, name string, other coordinator.Feed, f WantedFeed) error {
	who := "connector " + name + " loads"
	advice := "stop " + name + " and set"
	switch {
	case !configs.Exists(state, name):
		who = "the deleted connector " + name + " has loaded"
		advice = "set"
	case other.Past:
		who = "connector " + name + " has loaded"
	}
	last, ok := state.Feeds[name].Current(f.Topic)
	movedToAnotherTable := ok && other.Past && last.SameTopic(other) && !last.Target.Meets(other.Target)
	if movedToAnotherTable {
		return fault.Setupf("%s topic %s into %s, so its rows would come twice. "+
			"It then went on into %s, so its offsets may lie beyond where %[3]s ends. Set overlap=allow. "+
			"To repeat no row, also keep this connector STOPPED until you have set its offsets to that end",
			who, f.Topic, other.Target.TablePattern, last.Target.TablePattern)
	}
	return fault.Setupf("%s topic %s into %s, so its rows would come twice. "+
		"To go on from where it ends, %s start.from=connector:%s. "+
		"If the two load different rows, or you want them twice, set overlap=allow",
		who, f.Topic, other.Target.TablePattern, advice, name)
}

// changesFeeds reports whether the decision differs from what etcd has.
func (d *Decision) changesFeeds(state *coordinator.State) bool {
	stored, recorded := state.Feeds[d.config.Name]
	before, _ := stored.MarshalJSON()
	after, _ := d.update.Feeds[d.config.Name].MarshalJSON()
	return !recorded || !bytes.Equal(before, after)
}

// refusedError describes the first refused topic, or returns nil if there is none.
func (d *Decision) refusedError() error {
	topics := slices.Sorted(maps.Keys(d.refused))
	switch len(topics) {
	case 0:
		return nil
	case 1:
		return fmt.Errorf("topic %s is not loaded: %w", topics[0], d.refused[topics[0]])
	}
	return fmt.Errorf("%d topics are not loaded, such as %s: %w", len(topics), topics[0], d.refused[topics[0]])
}
