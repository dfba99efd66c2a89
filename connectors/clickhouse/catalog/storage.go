package catalog

import (
	"fmt"

	"millrace/connectors/clickhouse/dedup"
	"millrace/connectors/clickhouse/settings"
	"millrace/connectors/clickhouse/transport"
	"millrace/internal/dbname"
)

// StorageState returns the state of a table that stores rows. An error is transient, and another replica may not
// have it. The state is returned with the error, as far as it is known.
func (s *Snapshot) StorageState(n *Node) (dedup.StorageTable, error) {
	table := dedup.StorageTable{
		Name:      n.String(),
		UUID:      n.UUID,
		Server:    dedup.Digest(n.Server.ID),
		Release:   settings.Series(n.Server.Version),
		Clock:     n.Server.Clock,
		Modified:  n.Modified,
		Statement: dedup.Digest(n.Text),
	}
	if !n.IsReplicated() {
		table.Window = s.tableSetting(n, dedup.PlainWindow, &defaultSettingQuery)
		table.Uptime = n.Server.Uptime
		if rows := s.Rows(n.Site, &blocksQuery, n.Name); len(rows) > 0 {
			table.Count = transport.Int(rows[0][0])
			table.Partitions = transport.Int(rows[0][1])
		}
		return table, nil
	}

	table.Window = s.tableSetting(n, dedup.ReplicatedWindow, &replicatedDefaultSettingQuery)
	table.Seconds = s.tableSetting(n, dedup.WindowSeconds, &replicatedDefaultSettingQuery)
	if rows := s.Rows(n.Site, &replicatedBlocksQuery, n.Name); len(rows) > 0 {
		table.Count = transport.Int(rows[0][0])
		table.Partitions = transport.Int(rows[0][1])
		table.FirstBlocks = transport.Int(rows[0][2])
		table.LastBlocks = map[string]int64{}
		for rest := rows[0][3:]; len(rest) >= 2; rest = rest[2:] {
			table.LastBlocks[rest[0]] = transport.Int(rest[1])
		}
	}
	if n.IsShared() {
		table.Shared = dedup.Digest(n.UUID)
		return table, nil
	}

	rows := s.Rows(n.Site, &replicaQuery, n.Name)
	if len(rows) == 0 || rows[0][2] != "0" {
		return table, fmt.Errorf("a replica of %s is read-only or cannot reach Keeper", n)
	}
	keeperPath := rows[0][0]
	lastLogEntry := rows[0][1]
	otherQueueEntries := rows[0][3]
	table.Shared = dedup.Digest(keeperPath)
	table.Count = transport.Int(lastLogEntry)
	// Rows that are encoded for this replica would lose the values of a column that the other replicas already have.
	// The queue is read only if it has entries other than inserts, merges and mutations.
	if otherQueueEntries != "0" && len(s.Rows(n.Site, &queuedAltersQuery, n.Name)) > 0 {
		return table, fmt.Errorf("a replica of %s has yet to apply an ALTER; see system.replication_queue", n)
	}
	return table, nil
}

// tableSetting returns the table's own value of a setting, or else the server's default.
func (s *Snapshot) tableSetting(n *Node, name string, defaults *SystemQuery) int64 {
	if value, ok := n.Settings[name]; ok {
		return transport.Int(value)
	}
	if rows := s.Rows(n.Site, defaults, dbname.Table{Name: name}); len(rows) > 0 {
		return transport.Int(rows[0][0])
	}
	return 0
}
