package simulation

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"millrace/connectors/clickhouse"
	"millrace/connectors/column"
	"millrace/internal/dbname"
)

const (
	// A table remembers window tokens, and a replicated one for tokenLife at most.
	window    = 48
	tokenLife = 10 * time.Minute
	// maxParts is how many table partitions one block may span.
	maxParts = 3
	// receiveTimeout is how long the server waits for a last byte, and executionTime how long an
	// insert may take after it.
	receiveTimeout = 30 * time.Second
	executionTime  = 85 * time.Second
	// rejectedValue fails a table's CHECK, and wideValue does not fit a UInt8.
	rejectedValue = 13
	wideValue     = 300
)

// definition is what an ALTER changes.
type definition struct {
	table *column.Table
	// check is the name of its CHECK constraint, or empty.
	check string
	// hidesRejectedRow is set if a dry run does not say which row the constraint rejects, so that the task must bisect.
	hidesRejectedRow bool
	// checkInView is set if it is the view that makes the check, and not the table.
	checkInView bool
}

// table is partitioned by its column day.
type table struct {
	definition
	// tokens is its deduplication window, oldest first. count is how many were ever added.
	tokens []token
	count  int64
	// A broken table fails every inspection, and one with tooManyParts rejects every insert.
	broken, tooManyParts bool
	// viewTarget is the table behind its view, of which only the tokens are used.
	viewTarget *table
	// detachedAt is when a partition was last detached, and detached holds its rows until it is attached.
	detachedAt time.Time
	detached   map[*row]bool
}

type token struct {
	text string
	day  int
	at   time.Time
}

// sentRow is a row as a block holds it.
type sentRow struct {
	*row
	day, n int
}

// upload is an insert that may yet write.
type upload struct {
	token string
	// definition is that of the table when the insert began.
	definition
	// The server drops the insert at deadline, or when it restarts.
	deadline time.Time
	viewUUID string
	scope
	// deduplicated is set once a table has dropped one of its parts.
	deduplicated bool
}

// scope says to which tables and days an insert goes.
type scope struct {
	toTable, toView bool
	except          []string
}

func (s scope) has(r sentRow) bool { return !slices.Contains(s.except, fmt.Sprint(r.day)) }

// sentBlock is what was last sent under a token.
type sentBlock struct {
	rows []sentRow
	scope
}

// server is ClickHouse.
type server struct {
	tables     map[string]*table
	replicated bool
	tableKind  tableKind
	// replica is the one that is up. It lacks the other's parts until laggingUntil.
	replica      int
	laggingUntil time.Time
	viewsMade    int
	started      time.Time
	downUntil    time.Time
	uploads      []*upload
	blocks       map[string]sentBlock
	alters       int
	serverLogs
	searchLimits
}

func (t *table) define(name, nType string, l tableKind) {
	t.table = &column.Table{Name: dbname.Table{Database: "default", Name: name}, Zone: time.UTC, Columns: []column.Def{
		{Name: "id", Type: "UInt16"}, {Name: "day", Type: "UInt16"}, {Name: "n", Type: nType},
	}}
	if l == withOrigin {
		t.table.Columns = append(t.table.Columns, originColumns...)
	}
}

func (d definition) nType() string { return d.table.Columns[2].Type }

func (d definition) rejects(r sentRow) bool { return d.check != "" && r.n == rejectedValue }

// rejectsIn reports whether a row fails the check on its way to the tables of a scope.
func (d definition) rejectsIn(s scope, r sentRow) bool {
	return d.rejects(r) && (s.toView || !d.checkInView)
}

func (s *server) dedupState(t *table) clickhouse.DedupState {
	now := time.Now()
	store := clickhouse.StorageTable{
		Name: t.table.Name.Name, UUID: t.table.Name.Name, Count: t.count, Window: window,
		Keys: "day", Clock: now.UnixMilli(), Uptime: int64(now.Sub(s.started).Seconds()),
	}
	if s.replicated {
		store.Shared = store.Name
		store.Seconds = int64(tokenLife.Seconds())
	}
	store.Server = fmt.Sprint(s.replica)
	state := clickhouse.DedupState{
		Time: now.UTC(), Definition: t.nType() + t.check, Tables: []clickhouse.StorageTable{store},
	}
	if s.tableKind == withView {
		store.Name = "the view's table of " + store.Name
		store.UUID = store.Name
		store.Views = "view"
		if s.replicated {
			store.Shared = store.Name
		}
		store.Count = t.viewTarget.count
		state.Tables = append(state.Tables, store)
		state.Views = []clickhouse.View{{Name: "view", Copy: s.viewUUID(), UUID: s.viewUUID()}}
	}
	return state
}

// remember adds a part's token, and reports whether it was new.
func (s *server) remember(t *table, text string, day int) bool {
	for s.replicated && len(t.tokens) > 0 && time.Since(t.tokens[0].at) > tokenLife {
		t.tokens = t.tokens[1:]
	}
	if slices.ContainsFunc(t.tokens, func(k token) bool { return k.text == text && k.day == day }) {
		return false
	}
	t.count++
	t.tokens = append(t.tokens[max(len(t.tokens)-window+1, 0):], token{text, day, time.Now()})
	return true
}

func days(rows []sentRow) (all []int) {
	for _, r := range rows {
		if !slices.Contains(all, r.day) {
			all = append(all, r.day)
		}
	}
	return all
}

// write stores a block's parts for some days, except those whose token the table remembers.
func (w *world) write(t *table, u *upload, rows []sentRow, days []int) {
	text := u.token
	for _, day := range days {
		if !u.toTable {
			break
		}
		if !w.remember(t, text, day) {
			w.reach("deduplicated")
			u.deduplicated = true
			continue
		}
		w.logPart(loggedPart{token: text, day: day})
		for _, r := range rows {
			if r.day == day {
				w.land(t, r, text)
				r.landedDay = day
			}
		}
	}
}

// end removes an upload, and reports whether the server had not dropped it.
func (s *server) end(u *upload) bool {
	i := slices.Index(s.uploads, u)
	if i >= 0 {
		s.uploads = slices.Delete(s.uploads, i, i+1)
	}
	return i >= 0 && time.Now().Before(u.deadline)
}

// hasRunningInsert reports whether an insert with a token may still write. The empty token matches all.
func (s *server) hasRunningInsert(token string) bool {
	return slices.ContainsFunc(s.uploads, func(u *upload) bool {
		return time.Now().Before(u.deadline) && (token == "" || u.token == token)
	})
}

// crashServer is a restart that loses the end of the logs.
func (w *world) crashServer() {
	w.uploads = nil
	w.loseRecentLogs()
	w.restartServer()
}

func (w *world) restartServer() {
	w.logf("ClickHouse restarts")
	for _, u := range w.uploads {
		w.logEnd(u, false)
	}
	w.uploads = nil
	w.started = time.Now()
	w.downUntil = time.Now().Add(w.upTo(2 * time.Second))
}

// fillWindow is another writer that fills a table's deduplication window. It does not do so while an insert is under
// way, since no loader could guard against that.
func (w *world) fillWindow() {
	if t := w.tables[pick(w.scheduler, tableNames...)]; !w.hasRunningInsert("") {
		for range pick(w.scheduler, window/2, window) {
			w.remember(t, fmt.Sprint("other ", t.count), 0)
		}
	}
}

// alter sets the type of a table's column n, and adds or drops its constraint. A constraint always gets a new
// name, since a task could not tell one that was dropped and added again from one that never changed.
func (w *world) alter(name, nType string, check bool) {
	t := w.tables[name]
	if t.table == nil || t.nType() != nType {
		t.define(name, nType, w.tableKind)
	}
	w.alters++
	t.check = ""
	t.hidesRejectedRow = w.oneIn(2)
	t.checkInView = w.tableKind == withView && !w.oneIn(3)
	if check {
		t.check = fmt.Sprint("c", w.alters)
	}
	w.logf("table %s has n %s and check %q", name, nType, t.check)
}

// parse reads a Native block of unsigned integers and short strings.
func (w *world) parse(body column.Body) []sentRow {
	data := bytes.NewBuffer(bytes.Join(body.Parts, nil))
	number := func() int {
		n, _ := binary.ReadUvarint(data)
		return int(n)
	}
	columns := number()
	rows := make([]sentRow, number())
	for range columns {
		name := string(data.Next(number()))
		typ := string(data.Next(number()))
		for i := range rows {
			value := int(data.Next(1)[0])
			switch typ {
			case "UInt16":
				value += int(data.Next(1)[0]) << 8
			case "String":
				data.Next(value)
			}
			switch name {
			case "id":
				rows[i].row = w.rows[value]
			case "day":
				rows[i].day = value
			case "n":
				rows[i].n = value
			}
		}
	}
	return rows
}
