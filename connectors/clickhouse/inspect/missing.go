package inspect

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/clickhouse/transport"
	"millrace/internal/dbname"
)

const (
	// tableListLife is how long a database's tables are listed after one of them was found missing.
	tableListLife = time.Minute
	// maxListedTables bounds the memory of a list. In a larger database, each name is looked up by itself.
	maxListedTables = 100_000
)

// tableList holds the names of a database's tables. Messages can name any number of tables that do not exist, and
// one list answers for all of them.
type tableList struct {
	database string
	created  time.Time

	// lock guards the other fields. It is a channel so that waiting for it can be cancelled.
	lock chan struct{}
	// seesAll is set once the user is known to see every table of the database, and incomplete if a list cannot have
	// them all.
	seesAll, incomplete bool
	// names has the tables of every server, as they were after the time began.
	names map[string]bool
	began time.Time
}

// startListing makes later lookups in a database use a list of its tables.
func (in *Inspector) startListing(database string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.tableLists[database] == nil {
		in.tableLists[database] = &tableList{database: database, created: time.Now(), lock: make(chan struct{}, 1)}
	}
}

// tableListFor returns the list in which to look for a table, or nil if the table must be read.
func (in *Inspector) tableListFor(name dbname.Table) *tableList {
	in.mu.Lock()
	defer in.mu.Unlock()
	list := in.tableLists[name.Database]
	if list == nil || len(name.Name) > maxNameLength {
		return nil
	}
	if time.Since(list.created) > tableListLife {
		delete(in.tableLists, name.Database)
		return nil
	}
	if t := in.targets[name]; t != nil {
		if c := t.latest.Load(); c == nil || !c.isMissing() {
			return nil
		}
	}
	return list
}

// missingFromList returns the error for a missing table if a list that is recent enough lacks it. Otherwise it
// returns nil, and the table must be read. That also reports whatever kept the list from being read.
func (in *Inspector) missingFromList(ctx context.Context, name dbname.Table, isUsable func(*cachedState) bool) error {
	list := in.tableListFor(name)
	if list == nil {
		return nil
	}
	select {
	case list.lock <- struct{}{}:
		defer func() { <-list.lock }()
	case <-ctx.Done():
		return ctx.Err()
	}
	missing := missingError(in.client.Preferred().Address, name)
	if !list.incomplete && !isUsable(&cachedState{err: missing, began: list.began}) {
		list.incomplete = !list.read(ctx, in.client.Endpoints)
	}
	if list.incomplete || list.names[name.Name] {
		return nil
	}
	return missing
}

// read reports whether it could list every table of every server.
func (l *tableList) read(ctx context.Context, endpoints []*transport.Endpoint) bool {
	began := time.Now()
	names := map[string]bool{}
	for _, e := range endpoints {
		// system.tables leaves out the tables that the user may not see. EXISTS fails for those, so it shows, for a name
		// that no grant mentions, whether the user's grant is for the whole database.
		if !l.seesAll {
			unused := dbname.Table{Database: l.database, Name: rand.Text()}
			if _, err := e.QueryValue(ctx, "EXISTS TABLE "+sqltext.TableName(unused), nil); err != nil {
				return false
			}
		}
		rows, err := e.Query(ctx, fmt.Sprintf("SELECT [name] FROM system.tables WHERE database = %s LIMIT %d",
			sqltext.Literal(l.database), maxListedTables))
		if err != nil || len(rows) == maxListedTables {
			return false
		}
		for _, row := range rows {
			for _, name := range row {
				names[name] = true
			}
		}
	}
	l.seesAll = true
	l.names = names
	l.began = began
	return true
}
