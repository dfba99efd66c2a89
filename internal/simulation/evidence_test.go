package simulation

import (
	"context"
	"fmt"
	"slices"
	"time"

	"millrace/connectors/clickhouse"
	"millrace/connectors/clickhouse/indoubt"
	"millrace/internal/dbname"
)

// This file is what the simulated ClickHouse shows of a block. What that proves is decided by the real code.

const (
	// flushDelay is how much of the logs a crash can lose.
	flushDelay   = 7 * time.Second
	expiredByTTL = "a TTL may have removed them"
)

// serverLogs is system.query_log and system.part_log.
type serverLogs struct {
	hasQueryLog, hasPartLog bool
	ends                    []loggedEnd
	parts                   []loggedPart
	// logGapAt is when entries were last lost, or left behind on another replica.
	logGapAt time.Time
}

type loggedEnd struct {
	token              string
	finished, wroteAll bool
	at                 time.Time
}

type loggedPart struct {
	token  string
	day    int
	inView bool
	at     time.Time
}

// searchLimits is what keeps a search of a schedule's tables from showing the truth.
type searchLimits struct {
	// expiresRows makes a TTL remove each row as soon as it lands.
	expiresRows bool
	// hasEqualRows gives the tables, from other blocks, a row that is equal to each row. Only origin columns differ.
	hasEqualRows bool
	// viewSums makes the view's table merge its rows.
	viewSums bool
}

func (l *serverLogs) logEnd(u *upload, finished bool) {
	end := loggedEnd{token: u.token, finished: finished, wroteAll: finished && !u.deduplicated, at: time.Now()}
	l.ends = append(l.ends, end)
}

func (l *serverLogs) logPart(p loggedPart) {
	p.at = time.Now()
	l.parts = append(l.parts, p)
}

func (w *world) loseRecentLogs() {
	lost := w.upTo(flushDelay)
	w.ends = slices.DeleteFunc(w.ends, func(e loggedEnd) bool { return time.Since(e.at) <= lost })
	w.parts = slices.DeleteFunc(w.parts, func(p loggedPart) bool { return time.Since(p.at) <= lost })
	w.logGapAt = time.Now()
}

// forgetInLogs follows an operator's removal of a block's parts, after which the logs would mislead.
func (l *serverLogs) forgetInLogs(token string) {
	l.ends = slices.DeleteFunc(l.ends, func(e loggedEnd) bool { return e.token == token })
	l.parts = slices.DeleteFunc(l.parts, func(p loggedPart) bool { return p.token == token })
}

func (s *sink) ReadAttempts(ctx context.Context, now clickhouse.TableState, k indoubt.Block) clickhouse.Attempts {
	w := s.world
	attempts, _ := call(ctx, s.runner, "query log "+now.Table.Name.Name, func() (attempts clickhouse.Attempts, _ error) {
		if _, err := s.connect(now.Table.Name); err != nil || !w.hasQueryLog {
			return attempts, err
		}
		ended := 0
		for _, end := range w.ends {
			if end.token == k.Token {
				ended++
				attempts.Finished = attempts.Finished || end.finished
				attempts.WroteAll = attempts.WroteAll || end.wroteAll
			}
		}
		if attempts.Finished {
			w.reach("found in the query log")
		}
		attempts.NoneRunning = !w.hasRunningInsert(k.Token)
		attempts.Outlived = ended >= k.Inserts
		attempts.Over = attempts.Outlived || (k.Inserts == 1 && attempts.NoneRunning && w.started.After(k.Since.Time))
		return attempts, nil
	})
	return attempts
}

func (s *sink) FindBlock(ctx context.Context, search clickhouse.Search) ([]clickhouse.Evidence, error) {
	w := s.world
	name := search.State.Table.Name
	return call(ctx, s.runner, "search "+name.Name, func() (all []clickhouse.Evidence, _ error) {
		t, err := s.connect(name)
		if err != nil {
			return nil, err
		}
		for _, route := range search.State.Dedup.Routes() {
			e := clickhouse.Evidence{Route: route, PartitionsKnown: true}
			w.searchRows(t, search, &e)
			w.readPartLog(search, &e)
			all = append(all, e)
		}
		return all, nil
	})
}

func (w *world) searchRows(t *table, search clickhouse.Search, e *clickhouse.Evidence) {
	inView := e.Route.Views != ""
	lags := time.Now().Before(w.laggingUntil)
	byOrigin := search.Origin != nil
	hasEqualRows := w.hasEqualRows && !byOrigin
	switch {
	case inView && w.viewSums:
		e.Unsearched = "the table merges rows"
	case lags:
		e.MayHideRows = "the replica lags"
	case search.PartsMoved:
		e.MayHideRows = "parts were moved"
	case w.expiresRows:
		e.MayHideRows = expiredByTTL
	}
	rows := w.parse(search.Body)
	var partitionsFound int
	for _, day := range days(rows) {
		p := indoubt.PartitionEvidence{ID: fmt.Sprint(day), Identified: byOrigin || (!hasEqualRows && !search.MayHaveCopies)}
		for _, r := range rows {
			if r.day != day {
				continue
			}
			p.Rows++
			landed := (inView && r.viewToken != "") || (!inView && r.token != "" && !t.detached[r.row])
			if e.Unsearched == "" && (hasEqualRows || (landed && !lags && !w.expiresRows)) {
				p.Found++
			}
		}
		p.Missing = e.Unsearched == "" && p.Found == 0
		if p.Found == p.Rows {
			partitionsFound++
		}
		e.Partitions = append(e.Partitions, p)
	}
	if partitionsFound == len(e.Partitions) {
		w.reach("all rows found")
	} else if partitionsFound > 0 {
		w.reach("some rows found")
	}
}

func (w *world) readPartLog(search clickhouse.Search, e *clickhouse.Evidence) {
	if !w.hasPartLog || search.RowsOnly {
		e.LogGap = "there is no part log"
		return
	}
	if !w.logGapAt.Before(search.Since.Time) || search.PartsMoved {
		e.LogGap = "the part log has a gap"
	}
	for _, p := range w.parts {
		if p.token == search.Token && p.inView == (e.Route.Views != "") {
			w.reach("found in the part log")
			e.Logged = append(e.Logged, fmt.Sprint(p.day))
		}
	}
}

// RestoreViewTokens does nothing, since the simulated view always marks tokens with its UUID.
func (s *sink) RestoreViewTokens(context.Context, dbname.Table, clickhouse.DedupState) ([]string, error) {
	return nil, nil
}
