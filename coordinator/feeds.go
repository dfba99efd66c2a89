package coordinator

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// Feed says that a connector loads a topic into a table, or has done so.
type Feed struct {
	Topic string
	// TopicID is empty before Kafka 2.8. Kafka is the id of its cluster.
	TopicID string
	Kafka   string
	Target  *Destination
	FeedState
}

// FeedState says how a connector got a feed, and whether it still has it.
type FeedState struct {
	// Past is set once the connector's config no longer asks for the feed, or another has taken it over.
	Past bool `json:"past,omitempty"`
	// TakenBy names the connector that continued from this one's offsets, and is responsible for its rows.
	TakenBy string `json:"taken_by,omitempty"`
	// Inherited is set in the feed of that other connector.
	Inherited bool `json:"inherited,omitempty"`
	// Allowed is set if the config lets the feed overlap with others.
	Allowed bool `json:"allowed,omitempty"`
}

// Destination is a table, or all those that a topic's messages may choose. It is shared, and never changes.
type Destination struct {
	TablePattern
	// Server is empty if ClickHouse could not be reached.
	Server string `json:"server,omitempty"`
	// Tables are all that have had a name which fits the pattern, at any time.
	Tables []TableID `json:"tables,omitempty"`
}

// TablePattern is a table's name. With ByMessage, it is all names that start with Name and end with Suffix.
type TablePattern struct {
	Database  string `json:"database"`
	Name      string `json:"name"`
	ByMessage bool   `json:"by_message,omitempty"`
	Suffix    string `json:"suffix,omitempty"`
}

// TableID is one replica of a table. Path and Created, where known, are common to all its replicas.
type TableID struct {
	Server  string `json:"server"`
	UUID    string `json:"uuid"`
	Path    string `json:"path,omitempty"`
	Created string `json:"created,omitempty"`
}

func (p TablePattern) String() string {
	if p.ByMessage {
		return p.Database + "." + p.Name + "*" + p.Suffix
	}
	return p.Database + "." + p.Name
}

// meets reports whether any name could fit both patterns.
func (p TablePattern) meets(o TablePattern) bool {
	switch {
	case p.Database != o.Database:
		return false
	case !p.ByMessage && !o.ByMessage:
		return p.Name == o.Name
	case !p.ByMessage:
		return o.meets(p)
	case !o.ByMessage:
		return strings.HasPrefix(o.Name, p.Name) && strings.HasSuffix(o.Name, p.Suffix)
	}
	return (strings.HasPrefix(p.Name, o.Name) || strings.HasPrefix(o.Name, p.Name)) &&
		(strings.HasSuffix(p.Suffix, o.Suffix) || strings.HasSuffix(o.Suffix, p.Suffix))
}

func (id TableID) sameTable(o TableID) bool {
	switch {
	case id.Created != "" && o.Created != "":
		return id.Path == o.Path && id.Created == o.Created
	case id.Server == o.Server:
		return id.UUID == o.UUID
	}
	return id.Path != "" && id.Path == o.Path
}

// SharesTable reports whether both destinations have had some table. Without ids, it compares names.
func (d *Destination) SharesTable(o *Destination) bool {
	if d.Server == "" || o.Server == "" {
		return d.meets(o.TablePattern)
	}
	return slices.ContainsFunc(d.Tables, func(id TableID) bool { return slices.ContainsFunc(o.Tables, id.sameTable) })
}

// Meets is SharesTable, but also counts a table that is yet to be created under a name that both use.
func (d *Destination) Meets(o *Destination) bool {
	return d.SharesTable(o) || (d.Server == o.Server && d.meets(o.TablePattern))
}

// With returns the destination as it was found later, and keeps the tables that it had before.
func (d *Destination) With(later *Destination) *Destination {
	merged := &Destination{
		TablePattern: later.TablePattern,
		Server:       cmp.Or(later.Server, d.Server),
		Tables:       slices.Clone(d.Tables),
	}
	for _, id := range later.Tables {
		if !slices.Contains(merged.Tables, id) {
			merged.Tables = append(merged.Tables, id)
		}
	}
	return merged
}

// SameTopic reports whether two feeds read one topic. A topic of the same name in another Kafka
// cluster is another topic, and so is one that was deleted and created again.
func (f Feed) SameTopic(o Feed) bool {
	if f.TopicID != "" && o.TopicID != "" {
		return f.Topic == o.Topic && f.TopicID == o.TopicID
	}
	return f.Topic == o.Topic && (f.Kafka == o.Kafka || f.Kafka == "" || o.Kafka == "")
}

// Overlaps reports whether two current feeds load one topic into one table.
func (f Feed) Overlaps(o Feed) bool { return f.SameTopic(o) && f.Target.Meets(o.Target) }

// Feeds is all that one connector loads and has loaded, by topic. It outlives the connector.
type Feeds map[string][]Feed

// Current returns the feed that the connector's config last asked for.
func (fs Feeds) Current(topic string) (Feed, bool) {
	i := slices.IndexFunc(fs[topic], func(f Feed) bool { return !f.Past })
	if i < 0 {
		return Feed{}, false
	}
	return fs[topic][i], true
}

// Clone returns a copy that may be changed.
func (fs Feeds) Clone() Feeds {
	clone := Feeds{}
	for topic, feeds := range fs {
		clone[topic] = slices.Clone(feeds)
	}
	return clone
}

// feedGroup is the stored form. It names a destination once, so that 10,000 topics fit one etcd request.
type feedGroup struct {
	Kafka  string       `json:"kafka,omitempty"`
	Target *Destination `json:"target"`
	FeedState
	// Topics holds each topic's id.
	Topics map[string]string `json:"topics"`
}

// MarshalJSON writes groups of the feeds that differ only in their topic.
func (fs Feeds) MarshalJSON() ([]byte, error) {
	groups := []feedGroup{}
	// A group's JSON, before it has topics, serves as its key.
	byText := map[string]feedGroup{}
	for _, topic := range slices.Sorted(maps.Keys(fs)) {
		for _, f := range fs[topic] {
			group := feedGroup{Kafka: f.Kafka, Target: f.Target, FeedState: f.FeedState}
			text, err := json.Marshal(group)
			if err != nil {
				return nil, err
			}
			if _, exists := byText[string(text)]; !exists {
				group.Topics = map[string]string{}
				byText[string(text)] = group
				groups = append(groups, group)
			}
			byText[string(text)].Topics[topic] = f.TopicID
		}
	}
	return json.Marshal(groups)
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (fs *Feeds) UnmarshalJSON(data []byte) error {
	var groups []feedGroup
	err := json.Unmarshal(data, &groups)
	*fs = Feeds{}
	for _, g := range groups {
		target := cmp.Or(g.Target, &Destination{})
		for topic, id := range g.Topics {
			feed := Feed{Topic: topic, TopicID: id, Kafka: g.Kafka, Target: target, FeedState: g.FeedState}
			(*fs)[topic] = append((*fs)[topic], feed)
		}
	}
	return err
}
