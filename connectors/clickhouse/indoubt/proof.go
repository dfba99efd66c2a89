package indoubt

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"millrace/connectors/clickhouse/dedup"
)

// wholeTable is the id of the one partition of a table that has no partition key.
const wholeTable = "all"

// Evidence is what one table shows of a block. An insert writes one part into each partition that it has rows for,
// and each part lands whole or not at all.
type Evidence struct {
	Route dedup.Route
	// Partitions lists those that the block has rows for. It is set only with PartitionsKnown.
	Partitions      []PartitionEvidence
	PartitionsKnown bool
	// KeysChanged is set if an earlier insert may have put a row into another partition than a resend would.
	KeysChanged bool
	// Unsearched says why the table's rows were not compared with the block's, or is empty if they were.
	Unsearched string
	// MayHideRows says why rows that have landed might not be found, or is empty if they must be.
	MayHideRows string
	// NoNewParts is set if the table has got no part from any writer since the first insert.
	NoNewParts bool
	// ViewFails is set if a view before the table fails for the block, and must have failed at each insert.
	ViewFails bool
	// Logged lists the partitions in which system.part_log has a part that an insert of the block wrote.
	Logged []string
	// LogGap says why that list may lack some, or is empty if it is complete.
	LogGap string
	// HasQuorum is set if inserts wait for a quorum. A part on one replica is then less than an insert promises.
	HasQuorum bool
	// MergesRepeats is set for a ReplacingMergeTree, which a repeat does not harm.
	MergesRepeats bool
	// Unreachable is the error of a server that may know more, and did not answer.
	Unreachable error
}

// PartitionEvidence is what a search found in one partition.
type PartitionEvidence struct {
	ID string
	// Rows counts the block's rows for the partition, and Found those that the table has an equal row for.
	Rows, Found int64
	// Missing is set if the search has found none of them.
	Missing bool
	// Identified is set if the rows that were found are the block's, and not equal rows of another block.
	Identified bool
}

// Presence says how much of a block a table has.
type Presence string

// The API shows these values.
const (
	Unknown Presence = "unknown"
	All     Presence = "all"
	Some    Presence = "some"
	None    Presence = "none"
)

// Finding is what the evidence proves of one table.
type Finding struct {
	Route    dedup.Route
	Presence Presence
	// Partitions lists those that the table has, if it has some.
	Partitions []string
	// Reason is the proof, or says why there is none.
	Reason string
}

func (f Finding) String() string {
	if f.Presence == Unknown {
		return fmt.Sprintf("%s may or may not have the block: %s", f.Route, f.Reason)
	}
	return fmt.Sprintf("%s has %s of the block: %s", f.Route, f.Presence, f.Reason)
}

// Omit leaves out partitions that the block is not meant for.
func (e *Evidence) Omit(ids []string) {
	e.Partitions = slices.DeleteFunc(e.Partitions, func(p PartitionEvidence) bool { return slices.Contains(ids, p.ID) })
}

// Conclude returns what the evidence proves. acknowledged is empty, or says why an insert is known to have given the
// table all of the block. Rows that are proved to be missing count for more than that, since a crash can lose a part.
func (e Evidence) Conclude(acknowledged string) Finding {
	f := Finding{Route: e.Route}
	var reasons []string
	count := map[Presence]int{}
	for _, p := range e.partitions() {
		presence, reason := e.concludePartition(p, acknowledged)
		count[presence]++
		if presence == All {
			f.Partitions = append(f.Partitions, p.ID)
		}
		if !slices.Contains(reasons, reason) {
			reasons = append(reasons, reason)
		}
	}
	f.Reason = strings.Join(reasons, "; ")
	switch {
	case len(reasons) == 0:
		f.Presence = All
		f.Reason = "the block has no rows for it"
	case count[Unknown] > 0:
		f.Presence = Unknown
	case count[None] == 0:
		f.Presence = All
	case count[All] == 0:
		f.Presence = None
	case e.KeysChanged:
		f.Presence = Unknown
		f.Reason += "; and a row may belong to another partition than before"
	default:
		f.Presence = Some
	}
	if e.Unsearched == "" && len(e.Partitions) > 0 {
		f.Reason += fmt.Sprintf(" (%s)", e.describeSearch())
	}
	return f
}

// partitions returns a partition without an id, which stands for them all, if they are not known.
func (e Evidence) partitions() []PartitionEvidence {
	switch {
	case e.PartitionsKnown:
		return e.Partitions
	case slices.Contains(e.Logged, wholeTable):
		return []PartitionEvidence{{ID: wholeTable}}
	}
	return []PartitionEvidence{{}}
}

func (e Evidence) concludePartition(p PartitionEvidence, acknowledged string) (Presence, string) {
	isLogged := slices.Contains(e.Logged, p.ID)
	// A logged part in a partition that is not expected may hold rows of this one.
	isUnexpected := func(id string) bool {
		return !slices.ContainsFunc(e.Partitions, func(p PartitionEvidence) bool { return p.ID == id })
	}
	logShowsNone := e.LogGap == "" && !isLogged && !slices.ContainsFunc(e.Logged, isUnexpected)
	isFound := p.Rows > 0 && p.Found == p.Rows && p.Identified
	switch {
	case p.Missing && e.MayHideRows == "":
		return None, "its rows are not in the table"
	case e.NoNewParts:
		return None, "the table has got no part since"
	case acknowledged != "":
		return All, acknowledged
	case e.ViewFails:
		return None, "a view before it fails for the block"
	case logShowsNone && isFound:
		return Unknown, "its rows are in the table, but system.part_log says that another insert wrote them"
	case logShowsNone:
		return None, "system.part_log has every part that was written since, and not the block's"
	case e.HasQuorum:
		return Unknown, "a part on one replica does not show that insert_quorum was reached"
	case isLogged && (!e.KeysChanged || p.ID == wholeTable):
		return All, "system.part_log has the block's part"
	case isFound:
		return All, "its rows are in the table"
	}
	return Unknown, e.whySearchFails(p) + ", and " + cmp.Or(e.LogGap, "system.part_log has its parts in other partitions")
}

func (e Evidence) whySearchFails(p PartitionEvidence) string {
	switch {
	case e.Unsearched != "":
		return e.Unsearched
	case p.Found == p.Rows:
		return "the rows that were found could be equal rows of another block"
	}
	return "some rows were not found, but " + cmp.Or(e.MayHideRows, "others were")
}

func (e Evidence) describeSearch() string {
	var rows, found int64
	for _, p := range e.Partitions {
		rows += p.Rows
		found += p.Found
	}
	return fmt.Sprintf("%d of %d rows found", found, rows)
}
