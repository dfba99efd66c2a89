// Package dedup decides whether a resent block would be deduplicated, by comparing two states of its tables.
// It does no I/O. Journals store a State, so its JSON and its digests must never change.
package dedup

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"millrace/connectors/clickhouse/settings"
)

// The table settings that bound how many tokens a table remembers, and for how long.
const (
	PlainWindow      = "non_replicated_deduplication_window"
	ReplicatedWindow = "replicated_deduplication_window"
	WindowSeconds    = "replicated_deduplication_window_seconds"
)

// State describes a target table, and every table behind it, before a block is sent. Comparing it with a later State
// shows whether each table still remembers the block's token.
type State struct {
	// Time is the server's clock.
	Time time.Time `json:"time"`
	// Unproven marks a table that only at-least-once delivery accepts. A resend to it is never known to be safe.
	Unproven bool `json:"unproven,omitempty"`
	// Definition is a digest of the columns, constraints and limits. It is empty if a constraint is volatile.
	Definition string `json:"definition"`
	// Queries is a digest of the views' queries.
	Queries string `json:"queries,omitempty"`
	// Shards is a digest of the shards and their weights.
	Shards string `json:"shards,omitempty"`
	// Keys is a digest of everything that decides a row's partition and shard.
	Keys string `json:"keys,omitempty"`
	// Tables are the tables that store rows. A table is listed once for each route by which rows reach it.
	Tables []StorageTable `json:"stores,omitempty"`
	Views  []View         `json:"views,omitempty"`
	// ReceiveSeconds is how long the server waits for an insert's last byte.
	ReceiveSeconds int64 `json:"receive_seconds,omitempty"`

	// KeyFromJoin describes a key that depends on a table which a view joins, if there is one. A State cannot show
	// whether that table's rows have changed. The field follows from the queries, so it is not stored.
	KeyFromJoin string `json:"-"`
}

// defaultReceiveTimeout is the server's default for http_receive_timeout.
const defaultReceiveTimeout = 30 * time.Second

// MaxInsertDelay is how long an unanswered insert may still land. It is the server's wait for the last byte, plus its
// time limit for the insert.
func (s State) MaxInsertDelay() time.Duration {
	return max(time.Duration(s.ReceiveSeconds)*time.Second, defaultReceiveTimeout) + settings.MaxExecution
}

// CheckResendSafe returns nil if a block that was first sent under s can be resent with the same token, and otherwise
// the reason why not. The resend's own parts fit in the windows too, because an insert may use only a quarter of each.
func (s State) CheckResendSafe(now State) error {
	switch {
	case s.Unproven || now.Unproven:
		return errors.New("the table is not known to deduplicate")
	case s.Queries != now.Queries || len(s.Views) != len(now.Views):
		return errors.New("a materialized view was added, removed, renamed or changed")
	case s.Shards != now.Shards:
		return errors.New("the shards or their weights have changed")
	case now.KeyFromJoin != "":
		return fmt.Errorf("%s, so a resent row could land in another partition", now.KeyFromJoin)
	case len(s.Tables) != len(now.Tables):
		return errors.New("other tables store the rows now")
	}
	for i, then := range s.Tables {
		if err := then.checkRemembers(now.Tables[i]); err != nil {
			return fmt.Errorf("%s %w", then.Name, err)
		}
	}
	for i, then := range s.Views {
		if err := then.checkSameTokens(now.Views[i]); err != nil {
			return fmt.Errorf("the view %s %w", then.Name, err)
		}
	}
	if s.Keys != now.Keys {
		return errors.New("a partition or sharding key, or a column that one reads, has changed")
	}
	return nil
}

// HasHeadroom reports whether each table has used less than half of its window since s, counted in parts. A table that
// has been replaced is not counted, because its tokens are lost already.
func (s State) HasHeadroom(now State) bool {
	for _, then := range s.Tables {
		for _, table := range now.Tables {
			if then.IsSameTable(table) && !then.hasHeadroom(table) {
				return false
			}
		}
	}
	return true
}

// SameDefinition reports whether the table is sure to accept and reject the same rows as under s. Its columns,
// defaults, constraints and limits are the same, and no constraint reads a volatile value such as the clock.
func (s State) SameDefinition(now State) bool {
	return s.Definition != "" && s.Definition == now.Definition
}

// CanSearch reports whether searching the target table can show if a block that was sent under then has landed.
// With views it cannot, because the table may have the block while a view's table lacks it, or the other way round.
func (s State) CanSearch(then State) bool {
	return !s.Unproven && !then.Unproven && len(s.Views) == 0 && len(then.Views) == 0
}

// Digest returns a short hash of the texts, or "" if there are none.
func Digest(texts ...string) string {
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
