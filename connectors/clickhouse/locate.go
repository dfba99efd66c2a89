package clickhouse

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/column"
	"millrace/internal/dbname"
)

// TableID tells a table from another of the same name, whichever address it is reached by.
type TableID struct {
	// Server and UUID are those of one replica.
	Server, UUID string
	// Path is what all replicas have in common. Created tells apart equal paths in two Keepers, or
	// at two times; it is empty if the user may not read system.zookeeper.
	Path, Created string
}

// Location is what a server has of a pattern.
type Location struct {
	Server string
	// Tables are those that exist, and the tables behind any that are Distributed.
	Tables []TableID
	// Empty is set if it is certain that none of them holds a row, or has passed one to a view.
	Empty bool
}

// A host's name may change at each start, and the server's UUID does not.
const lastingServerID = "if(empty(serverUUID()), " + serverID + ", toString(serverUUID()))"

var (
	aboutIdentity = systemQuery{source: "tables", key: "database, name", least: 5, values: "[engine, create_table_query, " + lastingServerID +
		", if(empty(uuid), concat(database, '.', name), toString(uuid)), toString(ifNull(total_rows, 1) + length(dependencies_table))]"}
	aboutKeeperPath = systemQuery{source: "replicas", key: "database, table", least: 2, values: "[zookeeper_name, zookeeper_path]"}
)

// Locate identifies the tables of each pattern.
func (c *Client) Locate(ctx context.Context, patterns []column.TablePattern) (locations map[column.TablePattern]Location, err error) {
	err = c.failover(ctx, func(e *endpoint) (err error) {
		locations, err = e.locate(ctx, patterns)
		return err
	})
	return locations, err
}

func (e *endpoint) locate(ctx context.Context, patterns []column.TablePattern) (map[column.TablePattern]Location, error) {
	server, names, err := e.listTables(ctx, patterns)
	if err != nil {
		return nil, err
	}
	var found map[dbname.Table]Location
	for s := (&snapshot{wanted: questions{}}); ; {
		found = map[dbname.Table]Location{}
		for _, name := range names {
			found[name] = identify(s, site{}, name)
		}
		if s.complete() {
			break
		}
		next, err := e.readSnapshot(ctx, s.wanted)
		// At-least-once delivery asks for no grant on system tables beyond the first of these.
		if hasCode(err, codeAccessDenied) && len(s.asked) > 0 {
			break
		} else if err != nil {
			return nil, err
		}
		s = next
		s.wanted = maps.Clone(s.asked)
	}
	created := e.creationTimes(ctx, found)
	locations := map[column.TablePattern]Location{}
	for _, pattern := range patterns {
		location := Location{Server: digest(server), Empty: true}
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

// listTables returns the server's id, and the existing tables that any of the patterns allows.
func (e *endpoint) listTables(ctx context.Context, patterns []column.TablePattern) (server string, names []dbname.Table, err error) {
	var databases []string
	for _, p := range patterns {
		databases = append(databases, p.Database)
	}
	slices.Sort(databases)
	rows, err := e.query(ctx, fmt.Sprintf("SELECT [%s] UNION ALL SELECT [database, name] FROM system.tables WHERE database IN (%s)",
		lastingServerID, sqltext.Literals(slices.Compact(databases))))
	for _, row := range rows {
		if len(row) == 1 {
			server = row[0]
		} else if len(row) == 2 {
			name := dbname.Table{Database: row[0], Name: row[1]}
			if slices.ContainsFunc(patterns, func(p column.TablePattern) bool { return p.Matches(name) }) {
				names = append(names, name)
			}
		}
	}
	return server, names, err
}

// identify goes as far as the snapshot does.
func identify(s *snapshot, at site, name dbname.Table) Location {
	rows, _ := s.ask(at, &aboutIdentity, name)
	if len(rows) == 0 {
		return Location{}
	}
	row := rows[0]
	n := &node{engine: row[0]}
	id := TableID{Server: digest(row[2]), UUID: row[3]}
	var shards []TableID
	switch {
	case n.isShared():
		id.Path = id.UUID
	case n.isReplicated():
		if paths, _ := s.ask(at, &aboutKeeperPath, name); len(paths) > 0 {
			id.Path = paths[0][0] + ":" + paths[0][1]
		}
	case n.isDistributed() && at.cluster == "" && row[1] != "":
		n.definition = parseDefinition(row[1])
		cluster, local := n.remote()
		for _, shard := range (&routes{snapshot: s}).shardsOf(cluster) {
			shards = append(shards, identify(s, site{cluster, shard.number}, local).Tables...)
		}
	}
	// A replica without rows may only be behind.
	return Location{Tables: append(shards, id), Empty: n.stores() && !n.isReplicated() && row[4] == "0"}
}

// creationTimes returns what Keeper knows of the tables' paths, if it may be asked.
func (e *endpoint) creationTimes(ctx context.Context, found map[dbname.Table]Location) map[string]string {
	const defaultKeeper = "default:"
	var paths []string
	for _, location := range found {
		// The shards of a Distributed table may have a Keeper of their own.
		if len(location.Tables) == 1 {
			if path, ok := strings.CutPrefix(location.Tables[0].Path, defaultKeeper); ok {
				paths = append(paths, path)
			}
		}
	}
	created := map[string]string{}
	if len(paths) == 0 {
		return created
	}
	// Without an answer, equal paths count as one table, which is the safe side.
	rows, _ := e.query(ctx, fmt.Sprintf("SELECT [path, concat(toString(czxid), '@', toString(toUnixTimestamp(ctime)))] "+
		"FROM system.zookeeper WHERE path IN (%s) AND name = 'replicas'", sqltext.Literals(paths)))
	for _, row := range rows {
		if len(row) == 2 {
			created[defaultKeeper+row[0]] = row[1]
		}
	}
	return created
}
