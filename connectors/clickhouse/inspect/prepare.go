package inspect

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"millrace/connectors/clickhouse/catalog"
)

const (
	// maxPreparations bounds how often one reading of a table alters tables and reads them again.
	maxPreparations = 10
	// blockNumbersRetry is how long a table is left alone after an attempt to turn on its block numbers.
	blockNumbersRetry = 10 * time.Minute
	// blockNumbersTimeout bounds how long those attempts hold up one reading of a table.
	blockNumbersTimeout = 5 * time.Second
)

// preparer runs the ALTERs that table.prepare allows. It is safe for concurrent use.
type preparer struct {
	servers []*Server
	// log may be nil.
	log func(message string)

	mu sync.Mutex
	// lastAttempts holds when the preparer last tried to turn on a table's block numbers.
	lastAttempts map[tableOnServer]time.Time
}

type tableOnServer struct{ server, name, uuid string }

// prepare alters the tables of a state, and returns their new state. It fails only if a table cannot be made to
// deduplicate. Views can be created and dropped meanwhile, so it goes by what each new reading shows.
func (p *preparer) prepare(ctx context.Context, state TableState, read func() (TableState, error)) (TableState, error) {
	for range maxPreparations {
		alters := state.preflight.problems.alters()
		failures := map[string]error{}
		for _, sql := range alters {
			failures[sql] = state.Server.Exec(ctx, sql, nil)
		}
		numbered := p.numberBlocks(ctx, state)
		if len(alters) == 0 && !numbered {
			break
		}
		var err error
		state, err = read()
		if err != nil {
			return TableState{}, err
		}
		for _, sql := range state.preflight.problems.alters() {
			if failures[sql] != nil {
				return TableState{}, fmt.Errorf("table.prepare cannot run %s: %w", sql, failures[sql])
			}
		}
	}
	return state, nil
}

// alters returns the statements that fix some of the problems.
func (l *problemList) alters() (statements []string) {
	for _, problem := range *l {
		if fixable, ok := errors.AsType[*fixableProblem](problem); ok {
			statements = append(statements, fixable.alter)
		}
	}
	return statements
}

// numberBlocks turns on block numbers in the tables that keep their rows, and reports whether it changed any.
func (p *preparer) numberBlocks(ctx context.Context, state TableState) (changed bool) {
	ctx, cancel := context.WithTimeout(ctx, blockNumbersTimeout)
	defer cancel()
	for _, n := range state.Graph.StorageNodes() {
		if !n.MergesRows() && !n.KeepsBlockNumbers() && ctx.Err() == nil && p.claimAttempt(n) {
			changed = p.keepBlockNumbers(ctx, state.Server, n) || changed
		}
	}
	return changed
}

// claimAttempt reports whether an attempt on the table is due, and notes that it is made.
func (p *preparer) claimAttempt(n *catalog.Node) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	key := tableOnServer{server: n.Server.ID, name: n.String(), uuid: n.UUID}
	if last, ok := p.lastAttempts[key]; ok && time.Since(last) < blockNumbersRetry {
		return false
	}
	p.lastAttempts[key] = time.Now()
	return true
}

// keepBlockNumbers reports whether it turned the setting on at the server on which n was read. Loading does not
// depend on the setting, so a failure is only logged.
func (p *preparer) keepBlockNumbers(ctx context.Context, server *Server, n *catalog.Node) bool {
	sql := n.AlterSQL() + " MODIFY SETTING " + catalog.BlockNumberSetting + " = 1"
	alter := func(s *Server) bool {
		err := s.Exec(ctx, sql, nil)
		if err != nil && p.log != nil {
			p.log(fmt.Sprintf("table.prepare cannot turn on block numbers at %s: %v. Loading goes on, "+
				"but a crash is more likely to leave a batch in doubt; run %s", s.Address, err, sql))
		}
		return err == nil
	}
	if !alter(server) {
		return false
	}
	// Replicas do not share settings, and one without this setting merges parts that the others may fetch.
	if n.IsReplicated() && n.Cluster == "" {
		for _, other := range p.servers {
			if other != server {
				alter(other)
			}
		}
	}
	return true
}
