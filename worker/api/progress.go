package api

import (
	"time"

	"millrace/worker/metrics"
	"millrace/worker/task"
)

// PartitionStatus describes one partition of a connector.
type PartitionStatus struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Worker    string `json:"worker"`
	// Offset is the next one to load.
	Offset int64 `json:"offset"`
	// End is the high watermark. End and Lag are null while Kafka does not answer.
	End   *int64 `json:"end"`
	Lag   *int64 `json:"lag"`
	State State  `json:"state"`
	Error string `json:"error,omitempty"`
	// Cause says in one word what Error describes.
	Cause metrics.Cause `json:"cause,omitempty"`
}

// BatchState says whether a pending batch needs an operator's decision.
type BatchState string

// The states of a pending batch.
const (
	BatchPending BatchState = "pending"
	BatchInDoubt BatchState = "in-doubt"
)

// BatchStatus describes a pending batch.
type BatchStatus struct {
	ID     string        `json:"id"`
	State  BatchState    `json:"state"`
	Task   int           `json:"task"`
	Time   time.Time     `json:"time"`
	Ranges []RangeStatus `json:"ranges"`
	Error  string        `json:"error,omitempty"`
	// Blocks and Choices are set once an attempt has failed.
	Blocks  []task.HeldBlock `json:"blocks,omitempty"`
	Choices []task.Action    `json:"choices,omitempty"`
}

// RangeStatus is the offsets of one partition from From up to, but not including, To.
type RangeStatus struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	From      int64  `json:"from"`
	To        int64  `json:"to"`
}

// ResolveRequest is an operator's decision on a batch.
type ResolveRequest struct {
	Action task.Action `json:"action"`
	// Table, unless it is empty, limits the decision to one table's blocks or to the block with that token.
	Table string `json:"table"`
}

// DeadLetter is a record that waits in the dead-letter topic.
type DeadLetter struct {
	// Position is its offset in the dead-letter topic. Topic, Partition and Offset say where it came from.
	Position  int64     `json:"position"`
	Topic     string    `json:"topic"`
	Partition int32     `json:"partition"`
	Offset    int64     `json:"offset"`
	Time      time.Time `json:"time,omitzero"`
	// Replays counts the replays in which it failed again.
	Replays int      `json:"replays"`
	Column  string   `json:"column,omitempty"`
	Error   string   `json:"error"`
	Key     *Bytes   `json:"key"`
	Value   *Bytes   `json:"value"`
	Headers []Header `json:"headers,omitempty"`
	// LoadedInto names the tables that have the record already, if a view rejected it.
	LoadedInto []string `json:"loaded_into,omitempty"`
}

// Header is a header of a dead letter's original record.
type Header struct {
	Name  string `json:"name"`
	Value *Bytes `json:"value"`
}

// Bytes shows the start of the given bytes: as text if they are UTF-8, or else in base64. Size counts all of them.
type Bytes struct {
	Size   int     `json:"size"`
	Text   *string `json:"text,omitempty"`
	Base64 []byte  `json:"base64,omitempty"`
}

// Replay is the positions in the dead-letter topic that a replay covers: From up to, but not including, To.
type Replay struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

// DeadLetterSummary counts a connector's dead letters.
type DeadLetterSummary struct {
	// Waiting counts those that a listing would show.
	Waiting int64 `json:"waiting"`
	// Replay is the latest replay. It is nil if there was none, or if what it did is no longer known.
	Replay *ReplayResult `json:"replay,omitempty"`
}

// ReplayResult says what has become of the dead letters that a replay covers.
type ReplayResult struct {
	Replay
	// Loaded includes those that the connector's filter dropped.
	Loaded      int64 `json:"loaded"`
	FailedAgain int64 `json:"failed_again"`
	Remaining   int64 `json:"remaining"`
}
