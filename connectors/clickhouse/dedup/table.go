package dedup

import (
	"cmp"
	"errors"
	"fmt"
	"time"
)

// MaxClockSkew is how far the clocks of replicas may differ.
const MaxClockSkew = time.Minute

// StorageTable is the state of one table that stores rows.
type StorageTable struct {
	Name string `json:"name"`
	// UUID may differ between replicas.
	UUID string `json:"uuid"`
	// Server is a digest of the id of the server that was queried.
	Server string `json:"server"`
	// Shared is a digest of what all replicas have in common. It is empty if the table is not replicated.
	Shared  string `json:"shared,omitempty"`
	Release string `json:"release"`
	// Count grows by at least one with each part that any writer adds.
	Count int64 `json:"count"`
	// Window is how many tokens the table remembers, and Seconds for how long. 0 seconds means for ever.
	Window  int64 `json:"window"`
	Seconds int64 `json:"seconds,omitempty"`
	// Clock is the server's time in Unix milliseconds. Uptime is in whole seconds.
	Clock  int64 `json:"clock"`
	Uptime int64 `json:"uptime,omitempty"`
	// Modified is when this server last wrote the table's definition, in Unix seconds.
	Modified int64 `json:"modified,omitempty"`
	// Statement is a digest of the definition.
	Statement  string `json:"statement,omitempty"`
	Partitions int64  `json:"partitions,omitempty"`
	// FirstBlocks is the sum of the lowest block number in each partition of a replicated table. A new partition
	// starts at 0, so the sum grows when a partition is attached or replaced.
	FirstBlocks int64 `json:"first_blocks,omitempty"`
	// LastBlocks has the highest block number in each of the few partitions of a replicated table that were written last.
	LastBlocks map[string]int64 `json:"last_blocks,omitempty"`
	// Renumbered is set if a resend's parts may have lower block numbers than Count and LastBlocks.
	Renumbered bool `json:"renumbered,omitempty"`

	// The other fields describe the route. The first release did not store them.

	// Views is Route.Views.
	Views string `json:"via,omitempty"`
	// Queries is a digest of those views' queries.
	Queries string `json:"queries,omitempty"`
	// Keys is a digest of everything that decides a row's partition and shard on this route.
	Keys string `json:"keys,omitempty"`
	// Columns is a digest of the columns and TTLs of all tables on the route.
	Columns string `json:"columns,omitempty"`
	// KeyFromJoin describes a key that depends on a table which a view joins, if there is one. A State cannot show
	// whether that table's rows have changed. The field follows from the queries, so it is not stored.
	KeyFromJoin string `json:"-"`
}

// Route returns the way by which the rows reach the table.
func (t StorageTable) Route() Route { return Route{Table: t.Name, Views: t.Views} }

// Identity is equal for the replicas of one table, and differs between tables.
func (t StorageTable) Identity() string { return cmp.Or(t.Shared, t.Server+t.UUID) }

// IsSameTable reports whether now describes the same table as t, or a replica of it.
func (t StorageTable) IsSameTable(now StorageTable) bool {
	otherReplica := t.Shared != "" && t.Server != now.Server
	return t.Identity() == now.Identity() && (otherReplica || t.UUID == now.UUID)
}

// checkRemembers returns why the table may have forgotten a token since t, as a phrase that follows its name.
func (t StorageTable) checkRemembers(now StorageTable) error {
	elapsed := time.Duration(now.Clock-t.Clock) * time.Millisecond
	tokenLife := time.Duration(min(t.Seconds, now.Seconds)) * time.Second
	switch {
	case !t.IsSameTable(now):
		return errors.New("was replaced by another table, or is on another server")
	case t.Release != now.Release:
		return fmt.Errorf("went from ClickHouse %s to %s, which may remember tokens differently", t.Release, now.Release)
	case now.Count < t.Count:
		return fmt.Errorf("counts fewer parts than before (%d, then %d), so what it remembers is unknown",
			t.Count, now.Count)
	case !t.hasHeadroom(now):
		return fmt.Errorf("has taken up to %d parts since, half or more of its window of %d",
			now.Count-t.Count, min(t.Window, now.Window))
	case elapsed < -MaxClockSkew:
		return fmt.Errorf("has a clock that went back by %s", -elapsed.Round(time.Second))
	case tokenLife > 0 && elapsed >= tokenLife/2:
		return fmt.Errorf("remembers tokens for %s, and %s have passed", tokenLife, elapsed.Round(time.Second))
	}
	return nil
}

// mayHaveStartedAfter reports whether a plain table's server may have started after a time in Unix milliseconds.
// Uptime is rounded down, so the start that is computed from it is never too early.
func (t StorageTable) mayHaveStartedAfter(clock int64) bool { return t.Clock-t.Uptime*1000 > clock }

func (t StorageTable) hasHeadroom(now StorageTable) bool {
	return now.Count-t.Count < min(t.Window, now.Window)/2
}
