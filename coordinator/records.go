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
	// Rewinds holds, by the reset that ordered it, where partitions went back to.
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
}

// Partition returns the partition that is replayed.
func (r Replay) Partition() topic.Partition { return topic.Partition{Topic: r.Topic} }

// LateInsertGuard tells every task that an unanswered insert may still land in a table, so that they leave
// its token in the table's window until then.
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

// Start parks a partition at a position. An audit of it goes no further back than the earliest.
func (l *Ledger) Start(p topic.Partition, at Checkpoint) {
	began := l.Began[p].Offset
	old, known := l.Parked[p]
	if !known || old.TopicID != at.TopicID || at.Offset < began {
		began = at.Offset
	}
	if l.Resets > 0 && (!known || old.TopicID == at.TopicID && at.Offset < old.Offset) {
		l.rewind(p, at.Offset)
	}
	if !known {
		l.dropMirrored(p)
	}
	if l.Began == nil {
		l.Began = Checkpoints{}
	}
	if l.Parked[p], l.Began[p] = at, (Checkpoint{Position: topic.Position{Offset: began}}); began == 0 {
		delete(l.Began, p)
	}
}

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
	rewinds[l.Resets][p], l.Rewinds = Checkpoint{Position: topic.Position{Offset: to}}, rewinds
}

// Rereads reports whether a record that was read after so many resets has been rewound over since.
// Its dead letter is then void: the record loads, or becomes a new one.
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
		// A truncation or a new topic takes an offset back.
		if p.Topic == topic && at.Offset != l.Began[p].Offset {
			return true
		}
	}
	return l.Resets > 0 || !l.Settled()
}

// Lacks returns those of some partitions that have no offset yet.
func (l Ledger) Lacks(partitions assign.Set) assign.Set {
	holders := l.Holders()
	return slices.DeleteFunc(slices.Clone(partitions), func(p topic.Partition) bool {
		_, parked := l.Parked[p]
		_, held := holders[p]
		return parked || held
	})
}

// Move parks and claims partitions for a task that holds some, and returns what it holds then.
// Those that are not where they would be taken from are left out.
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
	if holders[task] = next.Partitions(); len(next) == 0 {
		delete(holders, task)
	}
	l.Parked, l.Held = parked, holders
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
	// Blocks are those not yet known to have landed.
	Blocks []Block `json:"blocks"`
	// Partial is set once a block has landed or a dead letter may be out: the batch can no longer be withdrawn.
	Partial bool `json:"partial,omitempty"`
}

// Block is a batch's rows for one table.
type Block struct {
	Table      dbname.Table    `json:"table"`
	Token      string          `json:"token"`
	DedupState json.RawMessage `json:"witness"`
	// Ranges is set if the block covers only part of the batch's.
	Ranges Ranges `json:"ranges,omitempty"`
}
