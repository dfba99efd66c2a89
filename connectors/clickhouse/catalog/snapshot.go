// Package catalog reads ClickHouse's system tables into a graph of all the tables and views that an insert reaches.
//
// What must be read depends on what is found: a table may have views, and those may lead to other tables or shards.
// So a Snapshot records each lookup that its reader makes, and the caller reads a new Snapshot until one has them all.
// While the tables do not change, the lookups of the last time are enough, and that takes one query.
package catalog

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/clickhouse/transport"
	"millrace/internal/dbname"
)

// Site is the server that is queried, or one shard of a cluster that it knows. The zero value is the server itself.
type Site struct {
	Cluster string
	Shard   int64
}

// Lookup is one SystemQuery for one name, on each shard of a cluster or, without a cluster, on the server itself.
type Lookup struct {
	cluster string
	query   *SystemQuery
	name    dbname.Table
}

// Lookups is a set of lookups.
type Lookups map[Lookup]bool

// TableLookup returns the lookup of a table's definition, with which every graph starts.
func TableLookup(name dbname.Table) Lookups { return Lookups{{query: &tableQuery, name: name}: true} }

// Retarget returns the lookups that the table to needs, if it is of the same kind as the table from.
func (l Lookups) Retarget(from, to dbname.Table) Lookups {
	similar := Lookups{}
	for lookup := range l {
		if lookup.cluster != "" {
			continue
		}
		if lookup.name == from {
			similar[Lookup{query: lookup.query, name: to}] = true
		} else if lookup.query == &defaultSettingQuery || lookup.query == &replicatedDefaultSettingQuery {
			similar[lookup] = true
		}
	}
	return similar
}

// Snapshot holds the results of a set of lookups. It is not safe for concurrent use.
type Snapshot struct {
	// Loaded holds the lookups that were sent to the server, and Needed those that Rows has been called for.
	Loaded, Needed Lookups

	results map[resultKey][][]string
}

type resultKey struct {
	Lookup
	shard int64
}

// Rows returns the result of a lookup, and records that it is needed. The result is empty if it was not loaded.
func (s *Snapshot) Rows(at Site, q *SystemQuery, name dbname.Table) [][]string {
	lookup := Lookup{cluster: at.Cluster, query: q, name: name}
	s.Needed[lookup] = true
	return s.results[resultKey{lookup, at.Shard}]
}

// IsComplete reports whether every lookup that was needed had been loaded.
func (s *Snapshot) IsComplete() bool {
	for lookup := range s.Needed {
		if !s.Loaded[lookup] {
			return false
		}
	}
	return true
}

// Share returns a snapshot with the same results, for another reader.
func (s *Snapshot) Share() *Snapshot {
	return &Snapshot{Loaded: s.Loaded, Needed: Lookups{}, results: s.results}
}

// ReadSnapshot loads the lookups, with one query for the server itself and one for each cluster.
func ReadSnapshot(ctx context.Context, e *transport.Endpoint, lookups Lookups) (*Snapshot, error) {
	s := &Snapshot{Loaded: lookups, Needed: Lookups{}, results: map[resultKey][][]string{}}
	byCluster := map[string]namesByQuery{}
	for l := range lookups {
		if byCluster[l.cluster] == nil {
			byCluster[l.cluster] = namesByQuery{}
		}
		byCluster[l.cluster][l.query] = append(byCluster[l.cluster][l.query], l.name)
	}
	for cluster, names := range byCluster {
		if err := s.load(ctx, e, cluster, names); err != nil {
			return nil, err
		}
	}
	return s, nil
}

type namesByQuery map[*SystemQuery][]dbname.Table

// load queries one replica of each shard of the cluster or, without a cluster, the server itself.
func (s *Snapshot) load(ctx context.Context, e *transport.Endpoint, cluster string, names namesByQuery) error {
	queries := slices.Collect(maps.Keys(names))
	var branches []string
	for i, q := range queries {
		branches = append(branches, q.sql(i, names[q]))
	}
	sql := strings.Join(branches, " UNION ALL ")
	if cluster != "" {
		sql = fmt.Sprintf("SELECT arrayPushFront(row, toString(_shard_num)) FROM cluster(%s, view(%s))",
			sqltext.Literal(cluster), sql)
	}
	rows, err := e.Query(ctx, sql)
	if err != nil {
		return err
	}
	for _, row := range rows {
		var shard int64
		if cluster != "" && len(row) > 0 {
			shard = transport.Int(row[0])
			row = row[1:]
		}
		if len(row) < 3 {
			return transport.ErrBadReply
		}
		index := transport.Int(row[0])
		name := dbname.Table{Database: row[1], Name: row[2]}
		values := row[3:]
		if index < 0 || index >= int64(len(queries)) || len(values) < queries[index].MinValues {
			return transport.ErrBadReply
		}
		key := resultKey{Lookup{cluster: cluster, query: queries[index], name: name}, shard}
		s.results[key] = append(s.results[key], values)
	}
	return nil
}
