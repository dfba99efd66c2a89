// Package overlap reads what is needed to keep two loaders from writing the same rows into a table: the identity of
// tables, for comparing connectors; the Kafka engine tables that still run; and the state of the official sink.
package overlap

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"millrace/connectors/clickhouse/catalog"
	"millrace/connectors/clickhouse/dedup"
	"millrace/connectors/clickhouse/schema"
	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/clickhouse/transport"
	"millrace/connectors/column"
	"millrace/internal/dbname"
)

// TableID distinguishes a table from another of the same name, through whichever address it is reached.
type TableID struct {
	// Server and UUID identify one replica.
	Server, UUID string
	// Path is what all replicas have in common.
	Path string
	// Created distinguishes equal paths in two Keepers, or at two times. It is empty if the user may not read
	// system.zookeeper.
	Created string
}

// Location describes the tables on a server that match a pattern.
type Location struct {
	Server string
	// Tables are the tables that exist, and the tables behind any that are Distributed.
	Tables []TableID
	// Empty is set if it is certain that none of them holds a row, or has passed one to a view.
	Empty bool
}

// stableServerID prefers the server's UUID, because a host's name may change at each start.
const stableServerID = "if(empty(serverUUID()), " + catalog.ServerID + ", toString(serverUUID()))"

var (
	identityQuery = catalog.SystemQuery{
		Table: "tables", DatabaseColumn: "database", NameColumn: "name", MinValues: 5,
		Values: "[engine, create_table_query, " + stableServerID + ", " +
			"if(empty(uuid), concat(database, '.', name), toString(uuid)), " +
			"toString(ifNull(total_rows, 1) + length(dependencies_table))]",
	}
	keeperPathQuery = catalog.SystemQuery{
		Table: "replicas", DatabaseColumn: "database", NameColumn: "table", MinValues: 2,
		Values: "[zookeeper_name, zookeeper_path]",
	}
)

// Locate identifies the tables that match each pattern.
func Locate(
	ctx context.Context, e *transport.Endpoint, patterns []column.TablePattern,
) (map[column.TablePattern]Location, error) {
	server, names, err := listTables(ctx, e, patterns)
	if err != nil {
		return nil, err
	}
	found, err := identifyAll(ctx, e, names)
	if err != nil {
		return nil, err
	}
	created := readCreationTimes(ctx, e, found)
	locations := map[column.TablePattern]Location{}
	for _, pattern := range patterns {
		location := Location{Server: dedup.Digest(server), Empty: true}
		for _, name := range names {
			if pattern.Matches(name) {
				location.Tables = append(location.Tables, found[name].Tables...)
				location.Empty = location.Empty && found[name].Empty
			}
		}
		for i, id := range location.Tables {
			location.Tables[i].Created = created[id.Path]
		}
		locations[pattern] = location
	}
	return locations, nil
}

// listTables returns the server's id, and the existing tables that match any of the patterns.
func listTables(
	ctx context.Context, e *transport.Endpoint, patterns []column.TablePattern,
) (server string, names []dbname.Table, err error) {
	var databases []string
	for _, p := range patterns {
		databases = append(databases, p.Database)
	}
	slices.Sort(databases)
	sql := fmt.Sprintf("SELECT [%s] UNION ALL SELECT [database, name] FROM system.tables WHERE database IN (%s)",
		stableServerID, sqltext.Literals(slices.Compact(databases)))
	rows, err := e.Query(ctx, sql)
	for _, row := range rows {
		switch len(row) {
		case 1:
			server = row[0]
		case 2:
			name := dbname.Table{Database: row[0], Name: row[1]}
			if slices.ContainsFunc(patterns, func(p column.TablePattern) bool { return p.Matches(name) }) {
				names = append(names, name)
			}
		}
	}
	return server, names, err
}

// identifyAll reads snapshots until one holds everything that identify needs.
func identifyAll(ctx context.Context, e *transport.Endpoint, names []dbname.Table) (map[dbname.Table]Location, error) {
	snapshot := &catalog.Snapshot{Needed: catalog.Lookups{}}
	for {
		found := map[dbname.Table]Location{}
		for _, name := range names {
			found[name] = identify(snapshot, catalog.Site{}, name)
		}
		if snapshot.IsComplete() {
			return found, nil
		}
		next, err := catalog.ReadSnapshot(ctx, e, snapshot.Needed)
		// The first round reads only system.tables. At-least-once delivery requires no grant for the later ones.
		if transport.HasCode(err, transport.CodeAccessDenied) && len(snapshot.Loaded) > 0 {
			return found, nil
		}
		if err != nil {
			return nil, err
		}
		snapshot = next
		snapshot.Needed = maps.Clone(snapshot.Loaded)
	}
}

// identify returns as much about a table as the snapshot has loaded.
func identify(s *catalog.Snapshot, at catalog.Site, name dbname.Table) Location {
	rows := s.Rows(at, &identityQuery, name)
	if len(rows) == 0 {
		return Location{}
	}
	row := rows[0]
	n := &catalog.Node{Engine: row[0]}
	statement := row[1]
	id := TableID{Server: dedup.Digest(row[2]), UUID: row[3]}
	hasNoRowsOrViews := row[4] == "0"
	var shards []TableID
	switch {
	case n.IsShared():
		id.Path = id.UUID
	case n.IsReplicated():
		if paths := s.Rows(at, &keeperPathQuery, name); len(paths) > 0 {
			id.Path = paths[0][0] + ":" + paths[0][1]
		}
	case n.IsDistributed() && at.Cluster == "" && statement != "":
		n.Definition = schema.Parse(statement)
		cluster, remote := n.Remote()
		for _, shard := range s.Shards(cluster) {
			shards = append(shards, identify(s, catalog.Site{Cluster: cluster, Shard: shard.Number}, remote).Tables...)
		}
	}
	// A replica that has no rows may just be behind.
	return Location{Tables: append(shards, id), Empty: n.StoresRows() && !n.IsReplicated() && hasNoRowsOrViews}
}

// readCreationTimes returns when each table's path was created in Keeper, if the user may read that.
func readCreationTimes(ctx context.Context, e *transport.Endpoint, found map[dbname.Table]Location) map[string]string {
	const defaultKeeper = "default:"
	var paths []string
	for _, location := range found {
		// The shards of a Distributed table are left out, because they may use another Keeper.
		if len(location.Tables) != 1 {
			continue
		}
		if path, ok := strings.CutPrefix(location.Tables[0].Path, defaultKeeper); ok {
			paths = append(paths, path)
		}
	}
	created := map[string]string{}
	if len(paths) == 0 {
		return created
	}
	sql := fmt.Sprintf("SELECT [path, concat(toString(czxid), '@', toString(toUnixTimestamp(ctime)))] "+
		"FROM system.zookeeper WHERE path IN (%s) AND name = 'replicas'", sqltext.Literals(paths))
	// If the query fails, equal paths count as one table, which is the safe mistake.
	rows, _ := e.Query(ctx, sql)
	for _, row := range rows {
		if len(row) == 2 {
			created[defaultKeeper+row[0]] = row[1]
		}
	}
	return created
}
