package clickhouse

import (
	"fmt"

	"millrace/internal/dbname"
)

// The settings that bound what a table remembers.
const (
	plainWindow      = "non_replicated_deduplication_window"
	replicatedWindow = "replicated_deduplication_window"
	windowSeconds    = "replicated_deduplication_window_seconds"
)

// measure returns the state of a table that stores rows. Its error is passing, and another
// replica may do better.
func measure(s *snapshot, n *node) (StorageTable, error) {
	store := StorageTable{Name: n.String(), UUID: n.uuid, Server: digest(n.server.id), Release: series(n.server.version), Clock: n.server.millis}
	store.Modified, store.Statement = n.modified, digest(n.text)
	first := func(t *systemQuery, name dbname.Table) string {
		if rows, _ := s.ask(n.site, t, name); len(rows) > 0 {
			return rows[0][0]
		}
		return ""
	}
	setting := func(defaults *systemQuery, name string) int64 {
		if value, ok := n.settings[name]; ok {
			return number(value)
		}
		return number(first(defaults, dbname.Table{Name: name}))
	}

	if !n.isReplicated() {
		store.Window, store.Uptime = setting(&aboutDefault, plainWindow), n.server.uptime
		if rows, _ := s.ask(n.site, &aboutBlocks, n.name); len(rows) > 0 {
			store.Count, store.Partitions = number(rows[0][0]), number(rows[0][1])
		}
		return store, nil
	}
	store.Window, store.Seconds = setting(&aboutReplicatedDefault, replicatedWindow), setting(&aboutReplicatedDefault, windowSeconds)
	if rows, _ := s.ask(n.site, &aboutReplicatedBlocks, n.name); len(rows) > 0 {
		store.Count, store.Partitions, store.FirstBlocks = number(rows[0][0]), number(rows[0][1]), number(rows[0][2])
	}
	if n.isShared() {
		store.Shared = digest(n.uuid)
		return store, nil
	}
	rows, _ := s.ask(n.site, &aboutReplica, n.name)
	if len(rows) == 0 || rows[0][2] != "0" {
		return store, fmt.Errorf("a replica of %s is read-only or cannot reach Keeper", n)
	}
	store.Shared, store.Count = digest(rows[0][0]), number(rows[0][1])
	// Rows shaped for this replica would lose the values of a column that the others already have.
	if othersQueued := rows[0][3] != "0"; othersQueued && first(&aboutAlters, n.name) != "" {
		return store, fmt.Errorf("a replica of %s has yet to apply an ALTER; see system.replication_queue", n)
	}
	return store, nil
}
