package coordinator

import (
	"encoding/json"
	"fmt"
	"reflect"
	"testing"

	"millrace/coordinator/assign"
	"millrace/internal/dbname"
	"millrace/internal/testbed"
	"millrace/internal/topic"
)

func tableOn(server, name string) *Destination {
	return &Destination{
		TablePattern: TablePattern{Database: "db", Name: name},
		Server:       server,
		Tables:       []TableID{{Server: server, UUID: name}},
	}
}

func TestFeedsAreStoredWhole(t *testing.T) {
	feeds := Feeds{"old": {{Topic: "old", Target: tableOn("s", "t"), FeedState: FeedState{Past: true, TakenBy: "b"}}}}
	for i := range 10_000 {
		topic := fmt.Sprint("a-topic-with-a-long-name-", i)
		feeds[topic] = []Feed{{Topic: topic, TopicID: "FNzG_-HI0NcRHRSN5sXQ_A", Kafka: "k", Target: tableOn("s", "t")}}
	}
	text, err := json.Marshal(feeds)
	testbed.Must(t, err)
	var read Feeds
	testbed.Must(t, json.Unmarshal(text, &read))
	if !reflect.DeepEqual(read, feeds) || len(text) > 1<<20 {
		t.Errorf("%d bytes were read as %d topics", len(text), len(read))
	}
}

func TestOtherFeeders(t *testing.T) {
	feed := func(topic string, target *Destination, state FeedState) Feeds {
		return Feeds{topic: {{Topic: topic, Target: target, FeedState: state}}}
	}
	byMessage := &Destination{TablePattern: TablePattern{Database: "db", ByMessage: true}, Server: "s"}
	for name, c := range map[string]struct {
		other Feeds
		want  []Feeder
	}{
		"another table":        {feed("b", tableOn("s", "u"), FeedState{}), nil},
		"another server":       {feed("b", tableOn("z", "t"), FeedState{}), nil},
		"another topic":        {feed("b", tableOn("s", "t"), FeedState{}), []Feeder{{"other", "b"}}},
		"in the past":          {feed("a", tableOn("s", "t"), FeedState{Past: true}), []Feeder{{"other", "a"}}},
		"handed over":          {feed("a", tableOn("s", "t"), FeedState{Past: true, TakenBy: "c"}), nil},
		"chosen by a message":  {feed("b", byMessage, FeedState{}), []Feeder{{"other", "b"}}},
		"that is not recorded": {nil, []Feeder{{"other", "b"}}},
	} {
		state := State{
			Connectors: map[string]Connector{"c": {}, "other": {}},
			Ledgers:    map[string]Ledger{"other": {Active: assign.Set{{Topic: "b"}}}},
			Feeds:      map[string]Feeds{"c": feed("a", tableOn("s", "t"), FeedState{})},
		}
		if c.other != nil {
			state.Feeds["other"] = c.other
		}
		if got := state.OtherFeeders("c", "a", dbname.Table{Database: "db", Name: "t"}); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestReplicasWithOnePathInTwoKeepersAreTwoTables(t *testing.T) {
	ours := TableID{Server: "a", UUID: "1", Path: "p", Created: "5"}
	for other, want := range map[TableID]bool{
		{Server: "b", UUID: "2", Path: "p", Created: "5"}: true,
		{Server: "b", UUID: "2", Path: "p", Created: "6"}: false,
		{Server: "b", UUID: "2", Path: "p"}:               true,
		{Server: "a", UUID: "2", Path: "p"}:               false,
		{Server: "b", UUID: "1"}:                          false,
	} {
		if got := ours.sameTable(other); got != want {
			t.Errorf("%+v: got %v", other, got)
		}
	}
}

func TestAnOffsetBelowItsStartMayHaveLoaded(t *testing.T) {
	p := topic.Partition{Topic: "t"}
	ledger := Ledger{Parked: Checkpoints{}}
	ledger.Start(p, Checkpoint{Position: topic.Position{Offset: 100, TopicID: "first"}})
	if ledger.MayHaveLoaded("t") {
		t.Error("an offset that has not moved counts as loaded")
	}
	ledger.Parked[p] = Checkpoint{Position: topic.Position{Offset: 30, TopicID: "second"}}
	if !ledger.MayHaveLoaded("t") {
		t.Error("30 records of a topic that was created again count as nothing")
	}
}
