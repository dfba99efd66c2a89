package coordinator

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"millrace/coordinator/assign"
	"millrace/internal/dbname"
	"millrace/internal/topic"
)

// Member is a worker. It is stored under the worker's lease.
type Member struct {
	Address string `json:"address"`
	Host    string `json:"host"`
	// Draining members get no partitions.
	Draining bool `json:"draining,omitempty"`
	// HandingOver members have given up on settling their batches: their journals go to others.
	HandingOver bool `json:"handing_over,omitempty"`
}

// Target is the state that the user wants a connector in.
type Target string

// Under every target but Running, tasks settle their batches and park their partitions.
const (
	Running Target = "RUNNING"
	Paused  Target = "PAUSED"
	Stopped Target = "STOPPED"
	Deleted Target = "DELETED"
)

// Connector is what the user asked for.
type Connector struct {
	Config map[string]string `json:"config"`
	Target Target            `json:"target"`
	// Restarts counts the requests to restart the tasks.
	Restarts int `json:"restarts,omitempty"`
}

// Ledger says where each of a connector's offsets is: parked here, or held in one task's journal.
// It changes only by compare-and-swap, together with that journal, and outlives the connector.
type Ledger struct {
	Parked Checkpoints        `json:"parked"`
	Held   map[int]assign.Set `json:"held,omitempty"`
	// Active are the partitions that the config selects and Kafka has.
	Active assign.Set `json:"active"`
	// Started is set once start.from has been used. Later partitions start at their beginning.
	Started bool `json:"started,omitempty"`
	// Began holds the first offset of each partition that did not start at 0, for audits.
	Began Checkpoints `json:"began,omitempty"`
	// Resets counts the times that the user changed the offsets.
	Resets int `json:"resets,omitempty"`
	// Rewinds holds, for each value of Resets, the offsets to which that reset moved partitions back.
	Rewinds map[int]Checkpoints `json:"rewinds,omitempty"`
	// Replay is the latest request to replay dead letters.
	Replay           *Replay           `json:"replay,omitempty"`
	LateInsertGuards []LateInsertGuard `json:"cautions,omitempty"`
	// GroupCommits is nil in a ledger that an earlier release wrote last.
	GroupCommits *GroupCommits `json:"mirror,omitempty"`
}

// Replay asks that partition 0 of a dead-letter topic be loaded up to an offset.
type Replay struct {
	Topic string `json:"topic"`
	Until int64  `json:"until"`
	// Start is nil if it is not known, as for a replay that an earlier release began.
	Start *ReplayStart `json:"start,omitempty"`
}

// ReplayStart is where a replay began. It is needed only to count what the replay did.
type ReplayStart struct {
	Offset  int64  `json:"offset"`
	TopicID string `json:"topic_id"`
	// Resets is the ledger's at that time.
	Resets int `json:"resets"`
}

// Partition returns the partition that is replayed.
func (r Replay) Partition() topic.Partition { return topic.Partition{Topic: r.Topic} }

// LateInsertGuard tells every task that an insert which got no reply may still land in a table. Until it
// expires, they must not push that insert's token out of the table's deduplication window.
type LateInsertGuard struct {
	Table      dbname.Table    `json:"table"`
	DedupState json.RawMessage `json:"witness"`
	Until      time.Time       `json:"until"`
}

// Settled reports whether every offset is parked, so that no batch is pending.
func (l Ledger) Settled() bool { return len(l.Held) == 0 }

// Holders returns the task that holds each partition that is not parked.
func (l Ledger) Holders() map[topic.Partition]int {
	holders := map[topic.Partition]int{}
	for task, held := range l.Held {
		for _, p := range held {
			holders[p] = task
		}
	}
	return holders
}

// Start parks a partition at a checkpoint. Began keeps the lowest offset at which the partition has
// started in its present topic, which is where an audit begins.
func (l *Ledger) Start(p topic.Partition, at Checkpoint) {
	began := l.Began[p].Offset
	old, known := l.Parked[p]
	if !known || old.TopicID != at.TopicID || at.Offset < began {
		began = at.Offset
	}
	movesBack := old.TopicID == at.TopicID && at.Offset < old.Offset
	if l.Resets > 0 && (!known || movesBack) {
		l.rewind(p, at.Offset)
	}
	if !known {
		l.dropGroupCommit(p)
	}
	if l.Began == nil {
		l.Began = Checkpoints{}
	}
	l.Parked[p] = at
	if began == 0 {
		delete(l.Began, p)
	} else {
		l.Began[p] = checkpointAt(began)
	}
}

// rewind records that the latest reset moved a partition back. It drops the partition's earlier rewinds
// that went back no further, since this one covers their records.
func (l *Ledger) rewind(p topic.Partition, to int64) {
	rewinds := map[int]Checkpoints{l.Resets: {}}
	for reset, earlier := range l.Rewinds {
		if at, ok := earlier[p]; ok && at.Offset >= to {
			delete(earlier, p)
		}
		if len(earlier) > 0 {
			rewinds[reset] = earlier
		}
	}
	rewinds[l.Resets][p] = checkpointAt(to)
	l.Rewinds = rewinds
}

// Rereads reports whether a later reset has moved the partition back to or before a record, which was
// read when Resets had the given value. The record's dead letter is then obsolete: it is read again,
// and either loads or becomes a new dead letter.
func (l Ledger) Rereads(p topic.Partition, offset int64, resets int) bool {
	for reset, rewound := range l.Rewinds {
		if to, ok := rewound[p]; ok && reset > resets && to.Offset <= offset {
			return true
		}
	}
	return false
}

// MayHaveLoaded is false only if no offset of a topic has ever moved.
func (l Ledger) MayHaveLoaded(topic string) bool {
	for p, at := range l.Parked {
		// A lower offset counts too, since a truncation or a recreated topic moves an offset back.
		if p.Topic == topic && at.Offset != l.Began[p].Offset {
			return true
		}
	}
	return l.Resets > 0 || !l.Settled()
}

// Lacks returns each of the given partitions that has no offset yet.
func (l Ledger) Lacks(partitions assign.Set) assign.Set {
	holders := l.Holders()
	return slices.DeleteFunc(slices.Clone(partitions), func(p topic.Partition) bool {
		_, parked := l.Parked[p]
		_, held := holders[p]
		return parked || held
	})
}

// Move parks and claims partitions for a task, and returns what the task holds then. It ignores a
// partition to park that the task does not hold, and one to claim that is not parked.
func (l *Ledger) Move(task int, held Checkpoints, park, claim assign.Set) Checkpoints {
	next, parked := Checkpoints{}, Checkpoints{}
	maps.Copy(next, held)
	maps.Copy(parked, l.Parked)
	transfer := func(from, to Checkpoints, partitions assign.Set) {
		for _, p := range partitions {
			if position, ok := from[p]; ok {
				to[p] = position
				delete(from, p)
			}
		}
	}
	transfer(next, parked, park)
	transfer(parked, next, claim)
	holders := map[int]assign.Set{}
	maps.Copy(holders, l.Held)
	holders[task] = next.Partitions()
	if len(next) == 0 {
		delete(holders, task)
	}
	l.Parked = parked
	l.Held = holders
	return next
}

// Journal is one task's progress. Only its owner writes it.
type Journal struct {
	// Write names the write that stored it, so that its owner can tell whether one that got no
	// answer was applied.
	Write       string      `json:"write"`
	Checkpoints Checkpoints `json:"positions"`
	Batches     []Batch     `json:"batches,omitempty"`
	// Configs holds the frozen keys of each Batch.Generation. They change rarely and can be
	// large, so they have an etcd key of their own.
	Configs map[string]map[string]string `json:"-"`
	// Runs has a key of its own too, which stays when an empty journal is deleted.
	Runs Runs `json:"-"`
}

func (j Journal) generations() []string { return slices.Sorted(maps.Keys(j.Configs)) }

// Batch is recorded before any of it is sent, and dropped when all of it is acknowledged.
type Batch struct {
	ID         string    `json:"id"`
	Time       time.Time `json:"time"`
	Generation string    `json:"generation"`
	// Bytes is the memory that a resend needs.
	Bytes  int64  `json:"bytes"`
	Ranges Ranges `json:"ranges"`
	// Blocks lists the blocks that are not yet known to have landed.
	Blocks []Block `json:"blocks"`
	// Partial is set once a block has landed or a dead letter may be out: the batch can no longer be withdrawn.
	Partial bool `json:"partial,omitempty"`
	// PartlyLoaded lists the bad records of which some tables have rows already.
	PartlyLoaded []PartlyLoaded `json:"partly_loaded,omitempty"`
}

// PartlyLoaded is bad records of one partition whose rows are in the same tables.
type PartlyLoaded struct {
	Topic     string  `json:"topic"`
	Partition int32   `json:"partition"`
	Offsets   []int64 `json:"offsets"`
	// LoadedInto names those tables, in the form in which a dead letter has them.
	LoadedInto string `json:"loaded_into"`
}

// Block is a batch's rows for one table.
type Block struct {
	Table      dbname.Table    `json:"table"`
	Token      string          `json:"token"`
	DedupState json.RawMessage `json:"witness"`
	// Ranges is set if the block covers only part of the batch's.
	Ranges Ranges `json:"ranges,omitempty"`
	// Untouched is set if no insert has written any of it, and none begins before the journal is written again.
	Untouched bool `json:"untouched,omitempty"`
}
