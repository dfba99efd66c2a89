package api

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"millrace/connectors"
	"millrace/coordinator"
)

// SinkType is Kafka Connect's type of every connector that Millrace runs.
const SinkType = "sink"

// ConnectorInfo is Kafka Connect's description of a connector. Its secrets are hidden.
type ConnectorInfo struct {
	Name   string            `json:"name"`
	Config map[string]string `json:"config"`
	Tasks  []TaskID          `json:"tasks"`
	Type   string            `json:"type"`
}

// TaskID names a task.
type TaskID struct {
	Connector string `json:"connector"`
	Task      int    `json:"task"`
}

// TaskInfo is Kafka Connect's description of a task.
type TaskInfo struct {
	ID     TaskID            `json:"id"`
	Config map[string]string `json:"config"`
}

// ExpandedConnector is one entry of GET /connectors?expand=status&expand=info.
type ExpandedConnector struct {
	Status *Status        `json:"status,omitempty"`
	Info   *ConnectorInfo `json:"info,omitempty"`
}

// TopicList holds the topics that a connector loads.
type TopicList struct {
	Topics []string `json:"topics"`
}

// CreateRequest is the body of POST /connectors.
type CreateRequest struct {
	Name         string     `json:"name"`
	Config       ConfigBody `json:"config"`
	InitialState string     `json:"initial_state,omitempty"`
}

// PreviewRequest is the body of POST /preview.
type PreviewRequest struct {
	Name   string      `json:"name,omitempty"`
	Config ConfigBody  `json:"config"`
	Limit  json.Number `json:"limit"`
}

// CheckPipeRequest is the body of POST /v0/pipes/NAME/check. The client sends a typed pipe, while the
// server takes its fields raw, so that it can report an unknown one.
type CheckPipeRequest[Pipe any] struct {
	Pipe Pipe `json:"pipe"`
	// Config, unless it is nil, is the config that the pipe's connector is about to get.
	Config map[string]string `json:"config"`
}

// ConfigBody is a config as users write it. Its values may be numbers, booleans and lists as well as text.
type ConfigBody map[string]json.RawMessage

// NewConfigBody encodes a config whose values are all text.
func NewConfigBody(config map[string]string) ConfigBody {
	body := make(ConfigBody, len(config))
	for key, value := range config {
		body[key], _ = json.Marshal(value) // a string always encodes
	}
	return body
}

// Flatten returns the values as text, and the keys whose value is null. It joins a list with commas.
func (b ConfigBody) Flatten() (config map[string]string, nulls []string, err error) {
	config = make(map[string]string, len(b))
	for key, raw := range b {
		var text string
		switch raw[0] {
		case 'n':
			nulls = append(nulls, key)
			continue
		case '"':
			err = json.Unmarshal(raw, &text)
		case '[', '{':
			var list []string
			err = json.Unmarshal(raw, &list)
			text = strings.Join(list, ",")
		default:
			text = string(raw)
		}
		if err != nil {
			return nil, nil, Errorf(Invalid, `the value of %q is not text; a config is one flat object, `+
				`such as {"topics": "events", "clickhouse.url": "http://localhost:8123"}`, key)
		}
		config[key] = text
	}
	return config, nulls, nil
}

// ConfigDiff says what storing a connector's config, or a pipe, would do.
type ConfigDiff struct {
	Exists bool `json:"exists"`
	// Changes are the keys that differ from the stored ones, sorted by name.
	Changes  []KeyChange         `json:"changes"`
	Problems connectors.Problems `json:"problems"`
	// NewFeeds are the pairs of topic and table that the connector would begin to load. With them, a client
	// can find an overlap between two configs of which neither is stored yet.
	NewFeeds coordinator.Feeds `json:"new_feeds,omitempty"`
}

// KeyChange is one key's old and new value, with nil for an absent key. Secrets are hidden, so From and To
// may be equal.
type KeyChange struct {
	Key  string  `json:"key"`
	From *string `json:"from"`
	To   *string `json:"to"`
}

// DiffKeys compares the real values of two sets of keys, and shows them as hide returns them.
func DiffKeys(before, after map[string]string, hide func(map[string]string) map[string]string) []KeyChange {
	shownBefore, shownAfter := hide(before), hide(after)
	all := map[string]string{}
	maps.Copy(all, before)
	maps.Copy(all, after)
	changes := []KeyChange{}
	for _, key := range slices.Sorted(maps.Keys(all)) {
		change := KeyChange{Key: key, From: valueOf(shownBefore, key), To: valueOf(shownAfter, key)}
		if change.From == nil || change.To == nil || before[key] != after[key] {
			changes = append(changes, change)
		}
	}
	return changes
}

func valueOf(config map[string]string, key string) *string {
	if value, ok := config[key]; ok {
		return &value
	}
	return nil
}
