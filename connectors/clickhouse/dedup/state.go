// Package dedup decides whether a resent block would be deduplicated, by comparing two states of its tables.
// It does no I/O. Journals store a State, so its JSON and its digests must never change.
package dedup

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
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
}

// defaultReceiveTimeout is the server's default for http_receive_timeout.
const defaultReceiveTimeout = 30 * time.Second

// MaxInsertDelay is how long an unanswered insert may still land. It is the server's wait for the last byte, plus its
// time limit for the insert.
func (s State) MaxInsertDelay() time.Duration {
	return max(time.Duration(s.ReceiveSeconds)*time.Second, defaultReceiveTimeout) + settings.MaxExecution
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

// Only returns the state for a block that goes to one table alone, and so has a token that no view has marked.
func (s State) Only(route Route) State {
	// A release that cannot send such a block sees that the views differ, and so does not send it to every table.
	s.Queries = Digest(route.Table, route.Views)
	s.Views = nil
	s.Tables = slices.DeleteFunc(slices.Clone(s.Tables), func(t StorageTable) bool { return t.Route() != route })
	return s
}

// Routes lists the ways by which the rows reach a table that stores them.
func (s State) Routes() []Route {
	routes := make([]Route, len(s.Tables))
	for i, t := range s.Tables {
		routes[i] = t.Route()
	}
	return routes
}

// BeforeResend returns s as it must be stored for a resend under now. A table whose newest parts are gone may give the
// resend's parts lower block numbers than s has recorded, and a view may mark the resend's token otherwise.
func (s State) BeforeResend(now State) State {
	s.Views = slices.Clone(s.Views)
	for i, then := range s.Views {
		usesUUID := func(v View) bool { return v.Copy == then.Copy && v.AlterLogged }
		s.Views[i].AlterLogged = then.AlterLogged && slices.ContainsFunc(now.Views, usesUUID)
	}
	s.Tables = slices.Clone(s.Tables)
	for i, then := range s.Tables {
		hasFewerParts := func(t StorageTable) bool { return t.Name == then.Name && t.Count < then.Count }
		s.Tables[i].Renumbered = then.Renumbered || slices.ContainsFunc(now.Tables, hasFewerParts)
	}
	return s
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
