package clickhouse

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"time"

	"millrace/connectors/clickhouse/sqltext"
)

// DedupState is the state of a target before a block is sent. A later one shows whether every table
// still remembers the block's token. It is stored in the journal.
type DedupState struct {
	// Time is the server's clock.
	Time time.Time `json:"time"`
	// Unproven marks a table that only at-least-once delivery accepts. Its witness never holds.
	Unproven bool `json:"unproven,omitempty"`
	// Digests of: the columns and limits; the views' queries; the shards; all that decides a row's partition.
	Definition string `json:"definition"`
	Queries    string `json:"queries,omitempty"`
	Shards     string `json:"shards,omitempty"`
	Keys       string `json:"keys,omitempty"`
	// Tables are the tables that keep rows, once for each route.
	Tables []StorageTable `json:"stores,omitempty"`
	Views  []View         `json:"views,omitempty"`
	// ReceiveSeconds is how long the server waits for an insert's last byte.
	ReceiveSeconds int64 `json:"receive_seconds,omitempty"`

	// keyFromJoin says which key depends on a table that a view reads, if one does. No witness shows
	// that table's rows. It follows from the queries, so it need not be stored.
	keyFromJoin string
}

// StorageTable is the state of one table that keeps rows.
type StorageTable struct {
	Name string `json:"name"`
	// UUID may differ between replicas. Server is a digest of the one that was asked.
	UUID   string `json:"uuid"`
	Server string `json:"server"`
	// Shared is a digest of what all replicas have in common, and empty if there are none.
	Shared  string `json:"shared,omitempty"`
	Release string `json:"release"`
	// Count grows by at least one with each part that any writer adds.
	Count int64 `json:"count"`
	// Window and Seconds bound the tokens that the table remembers. 0 seconds is for ever.
	Window  int64 `json:"window"`
	Seconds int64 `json:"seconds,omitempty"`
	// Clock is the server's, in Unix milliseconds. Uptime is in whole seconds.
	Clock  int64 `json:"clock"`
	Uptime int64 `json:"uptime,omitempty"`
	// Modified is when this server last wrote the table's definition, in Unix seconds, and Statement is a digest of that.
	Modified   int64  `json:"modified,omitempty"`
	Statement  string `json:"statement,omitempty"`
	Partitions int64  `json:"partitions,omitempty"`
	// FirstBlocks adds up the lowest block number of each partition of a replicated table. A new partition
	// starts at 0, and one that is attached or replaced gets higher numbers.
	FirstBlocks int64 `json:"first_blocks,omitempty"`
}

const (
	receiveTimeoutSetting = "http_receive_timeout"
	usualReceiveTimeout   = 30 * time.Second
)

// MaxInsertDelay is how long an unanswered insert may still land: the server's wait for its last byte, and then its limit for running.
func (w DedupState) MaxInsertDelay() time.Duration {
	return max(time.Duration(w.ReceiveSeconds)*time.Second, usualReceiveTimeout) + maxExecution
}

// clockSlack is how far the clocks of replicas may differ.
const clockSlack = time.Minute

// CheckResendSafe returns nil if a resend with the same token is safe, and else the reason. The resend's own
// parts fit too, because an insert is limited to a quarter of each window.
func (w DedupState) CheckResendSafe(now DedupState) error {
	switch {
	case w.Unproven || now.Unproven:
		return errors.New("the table is not known to deduplicate")
	case w.Queries != now.Queries || len(w.Views) != len(now.Views):
		return errors.New("a materialized view was added, removed, renamed or changed")
	case w.Shards != now.Shards:
		return errors.New("the shards or their weights have changed")
	case now.keyFromJoin != "":
		return fmt.Errorf("%s, so a resent row could land in another partition", now.keyFromJoin)
	case len(w.Tables) != len(now.Tables):
		return errors.New("other tables store the rows now")
	}
	for i, then := range w.Tables {
		if err := then.holds(now.Tables[i]); err != nil {
			return fmt.Errorf("%s %w", then.Name, err)
		}
	}
	for i, then := range w.Views {
		if err := then.holds(now.Views[i]); err != nil {
			return fmt.Errorf("the view %s %w", then.Name, err)
		}
	}
	if w.Keys != now.Keys {
		return errors.New("a partition or sharding key, or a column that one reads, has changed")
	}
	return nil
}

func (s StorageTable) holds(now StorageTable) error {
	elapsed := time.Duration(now.Clock-s.Clock) * time.Millisecond
	seconds := time.Duration(min(s.Seconds, now.Seconds)) * time.Second
	switch {
	case !s.isSameTable(now):
		return errors.New("was replaced by another table, or is on another server")
	case s.Shared == "" && s.restarted(now):
		return errors.New("is not replicated and its server has restarted, which can keep a token but lose its rows")
	case s.Release != now.Release:
		return fmt.Errorf("went from ClickHouse %s to %s, which may remember tokens differently", s.Release, now.Release)
	case now.Count < s.Count:
		return fmt.Errorf("counts fewer parts than before (%d, then %d), so what it remembers is unknown", s.Count, now.Count)
	case !s.hasRoom(now):
		return fmt.Errorf("has taken up to %d parts since, half or more of its window of %d", now.Count-s.Count, min(s.Window, now.Window))
	case elapsed < -clockSlack:
		return fmt.Errorf("has a clock that went back by %s", -elapsed.Round(time.Second))
	case seconds > 0 && elapsed >= seconds/2:
		return fmt.Errorf("remembers tokens for %s, and %s have passed", seconds, elapsed.Round(time.Second))
	}
	return nil
}

func (s StorageTable) isSameTable(now StorageTable) bool {
	otherReplica := s.Shared != "" && s.Server != now.Server
	return s.identity() == now.identity() && (otherReplica || s.UUID == now.UUID)
}

func (s StorageTable) identity() string { return cmp.Or(s.Shared, s.Server+s.UUID) }

// restarted says whether the server may have started after s was taken. Uptime is rounded down,
// so the start that it gives is never too early.
func (s StorageTable) restarted(now StorageTable) bool {
	return now.Clock-now.Uptime*1000 > s.Clock || now.Uptime < s.Uptime
}

func (s StorageTable) hasRoom(now StorageTable) bool {
	return now.Count-s.Count < min(s.Window, now.Window)/2
}

// HasHeadroom says whether under half of each window has been used since w, by count. A table that
// has been replaced has no window left to spare.
func (w DedupState) HasHeadroom(now DedupState) bool {
	for _, then := range w.Tables {
		for _, store := range now.Tables {
			if then.isSameTable(store) && !then.hasRoom(store) {
				return false
			}
		}
	}
	return true
}

// SameDefinition says whether the table is sure to take and refuse the same rows: its columns,
// defaults, constraints and limits are the same, and no constraint reads the clock or the like.
func (w DedupState) SameDefinition(now DedupState) bool {
	return w.Definition != "" && w.Definition == now.Definition
}

// isFickle tells a table whose constraints may judge one row differently at two times.
func (n *node) isFickle() bool {
	volatile := func(e sqltext.Expr) bool { _, is := n.volatileCall(e); return is }
	fickleColumn := slices.ContainsFunc(n.columns, func(c columnDef) bool { return volatile(c.value) })
	return slices.ContainsFunc(n.checks, func(c check) bool {
		computed := func(name string) bool { column, _ := n.column(name); return len(column.value) > 0 }
		return volatile(c.condition) || fickleColumn && slices.ContainsFunc(c.condition.Names(), computed)
	})
}

// witness is stored, so what goes into a digest must never change: pending blocks would be in doubt.
func (s *survey) witness() DedupState {
	definition := []string{s.root.server.zone, fmt.Sprint(s.partitions), s.root.partitionKey.String(), s.root.ttl.String()}
	for _, n := range append([]*node{s.root}, s.rootShards()...) {
		for _, c := range n.columns {
			definition = append(definition, c.String())
		}
		for _, c := range n.checks {
			definition = append(definition, c.condition.String())
		}
		definition = append(definition, n.hazards.texts()...)
	}
	w := DedupState{Time: time.UnixMilli(s.root.server.millis).UTC(), Definition: digest(definition...), Unproven: len(s.problems) > 0}
	if s.root.isFickle() || slices.ContainsFunc(s.rootShards(), (*node).isFickle) {
		w.Definition = ""
	}
	if w.Unproven {
		return w
	}
	var views, shards []string
	for _, n := range s.nodes {
		if n.isView() {
			views = append(views, fmt.Sprint(n.shard), n.name.Database, n.name.Name, n.query.String())
		}
		for _, shard := range n.shards {
			shards = append(shards, fmt.Sprint(shard.number, shard.weight))
		}
	}
	w.Queries, w.Shards, w.Keys, w.Tables = digest(views...), digest(shards...), digest(s.lineage.inputs...), s.stores
	w.keyFromJoin = s.lineage.fromJoin
	return w
}

func digest(texts ...string) string {
	if len(texts) == 0 {
		return ""
	}
	var all []byte
	for _, text := range texts {
		all = fmt.Appendf(all, "%d:%s", len(text), text)
	}
	sum := sha256.Sum256(all)
	return hex.EncodeToString(sum[:8])
}
