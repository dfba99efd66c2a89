package task

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"millrace/connectors/clickhouse/indoubt"
	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/connectors/record"
	"millrace/internal/topic"
)

// This file holds a block in doubt, and describes it for the operator who must decide.

const (
	// maxDoubtPause is the longest pause between two searches for the evidence that would end a doubt.
	maxDoubtPause = 30 * time.Second
	// maxShownBytes is how much of a record's value a summary has.
	maxShownBytes = 256
)

var errInDoubt = errors.New("in doubt")

// BlockSummary says what a block in doubt holds, and what was found of it.
type BlockSummary struct {
	Rows   int            `json:"rows"`
	Ranges []RangeSummary `json:"ranges"`
	// Tables is empty if the tables could not be examined.
	Tables []TableSummary `json:"tables,omitempty"`
	// Action is the one that the evidence points to, if there is one. Advice says why, and what to check first.
	Action Action `json:"action,omitempty"`
	Advice string `json:"advice"`
}

// RangeSummary has the first and the last record of a block from one partition.
type RangeSummary struct {
	Topic     string        `json:"topic"`
	Partition int32         `json:"partition"`
	First     RecordSummary `json:"first"`
	Last      RecordSummary `json:"last"`
}

// RecordSummary identifies a record. Value is the start of its value as a quoted string, for admins only.
type RecordSummary struct {
	Offset int64     `json:"offset"`
	Time   time.Time `json:"time,omitzero"`
	Value  string    `json:"value,omitempty"`
}

// TableSummary says how much of a block a table has, and how that is known.
type TableSummary struct {
	Table    string           `json:"table"`
	Has      indoubt.Presence `json:"has"`
	Evidence string           `json:"evidence"`
}

// recordPairs has the first and the last record of each partition.
type recordPairs map[topic.Partition]RangeSummary

// noteRecords keeps the first and the last record of each block that may have landed. Chunks come in offset order.
func (r *resendAttempt) noteRecords(chunk kafka.Chunk) {
	for _, k := range r.batch.blocks {
		covered, ok := r.batch.rangesOf(k).Find(chunk.Partition)
		if !ok || !k.mayHaveLanded() {
			continue
		}
		// A reader reuses its Record, but the bytes are valid for as long as the chunk is.
		var first, last record.Record
		var found bool
		for rec := range chunk.Records {
			if covered.From <= rec.Offset && rec.Offset < covered.To {
				if last = *rec; !found {
					first = last
				}
				found = true
			}
		}
		if found {
			r.records[k] = r.records[k].with(first, last)
		}
	}
}

func (p recordPairs) with(first, last record.Record) recordPairs {
	if p == nil {
		p = recordPairs{}
	}
	id := first.Partition
	pair, known := p[id]
	if !known {
		pair = RangeSummary{Topic: id.Topic, Partition: id.Number, First: summarize(first)}
	}
	pair.Last = summarize(last)
	p[id] = pair
	return p
}

func summarize(rec record.Record) RecordSummary {
	s := RecordSummary{Offset: rec.Offset, Value: strconv.Quote(string(rec.Value[:min(len(rec.Value), maxShownBytes)]))}
	// A year of five digits cannot be encoded as JSON.
	if at := time.UnixMilli(rec.Millis).UTC(); rec.Millis >= 0 && at.Year() <= 9999 {
		s.Time = at
	}
	return s
}

func (a *blockAttempt) lockAndHoldInDoubt(reason error) error {
	a.task.mu.Lock()
	defer a.task.mu.Unlock()
	return a.holdInDoubt(reason)
}

// holdInDoubt returns the error for a block that may have landed and cannot be sent again safely. Under
// delivery=at-least-once it is sent as new instead. The caller holds the lock.
func (a *blockAttempt) holdInDoubt(reason error) error {
	config, k := a.task.Config, a.block
	if config.ClickHouse.AtLeastOnce {
		a.batch.renew(k)
		return retryNow{reason}
	}
	k.putInDoubt(reason)
	a.doubted = true
	k.summary = nil
	if a.segments != nil {
		k.summary = &BlockSummary{
			Rows:   a.rows().Len(),
			Advice: "The tables could not be examined. Look in each for the first and the last record of each range.",
		}
		for _, id := range slices.SortedFunc(maps.Keys(a.records), topic.Partition.Compare) {
			k.summary.Ranges = append(k.summary.Ranges, a.records[id])
		}
	}
	return fault.Setupf("batch %s is %w: an insert into %s may have landed, and %w. "+
		"`millrace resolve %s` or GET /connectors/%[5]s/batches shows what was found, and the choices",
		a.batch.ID, errInDoubt, k.Table, reason, config.Name)
}

// endDoubtUnlessRepeated follows a resend. A doubt lasts only while each attempt confirms it.
func (a *blockAttempt) endDoubtUnlessRepeated() {
	if !a.doubted {
		a.task.mu.Lock()
		defer a.task.mu.Unlock()
		a.block.clearDoubt()
	}
}

// addFindings adds what the tables show, and the action that those point to for which there is proof.
func (s *BlockSummary) addFindings(findings []tableFinding) {
	tables := map[indoubt.Presence][]string{}
	for _, f := range findings {
		s.Tables = append(s.Tables, TableSummary{Table: f.Route.String(), Has: f.Presence, Evidence: f.Reason})
		tables[f.Presence] = append(tables[f.Presence], f.Route.Table)
	}
	unknown := strings.Join(tables[indoubt.Unknown], " and ")
	switch known := len(findings) - len(tables[indoubt.Unknown]); {
	case known == 0:
		s.Advice = fmt.Sprintf("Look in %s for the records. If all are there, choose %s. If none is, choose %s.",
			unknown, AssumeLanded, ResendAsNew)
	case known == len(tables[indoubt.All]):
		s.Action = AssumeLanded
		s.Advice = fmt.Sprintf("The other tables have the block, but that is no proof for %s. "+
			"Check it, add what it lacks, and choose %s.", unknown, AssumeLanded)
	case known == len(tables[indoubt.None]):
		s.Action = ResendAsNew
		s.Advice = fmt.Sprintf("No other table has the block, but that is no proof for %s. "+
			"Check it, remove what it has of the block, and choose %s.", unknown, ResendAsNew)
	default:
		s.Advice = fmt.Sprintf("The tables differ. Check %s, add to each table what it lacks, and choose %s.",
			unknown, AssumeLanded)
	}
}

// redacted returns a copy without the connector's secrets.
func (s BlockSummary) redacted(redact func(string) string) *BlockSummary {
	s.Advice = redact(s.Advice)
	s.Tables = slices.Clone(s.Tables)
	for i, t := range s.Tables {
		s.Tables[i] = TableSummary{Table: redact(t.Table), Has: t.Has, Evidence: redact(t.Evidence)}
	}
	return &s
}

// withoutContents returns a copy without the records' values.
func (s BlockSummary) withoutContents() *BlockSummary {
	s.Ranges = slices.Clone(s.Ranges)
	for i := range s.Ranges {
		s.Ranges[i].First.Value = ""
		s.Ranges[i].Last.Value = ""
	}
	return &s
}
