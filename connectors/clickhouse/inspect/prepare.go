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

// prepare reports whether it changed a table. It fails only if a table cannot be made to deduplicate.
func (p *preparer) prepare(ctx context.Context, state TableState) (changed bool, err error) {
	for _, problem := range state.preflight.problems {
		if fixable, ok := errors.AsType[*fixableProblem](problem); ok {
			if err := state.Server.Exec(ctx, fixable.alter, nil); err != nil {
				return false, fmt.Errorf("table.prepare cannot run %s: %w", fixable.alter, err)
			}
			changed = true
		}
	}
	ctx, cancel := context.WithTimeout(ctx, blockNumbersTimeout)
	defer cancel()
	for _, n := range state.Graph.StorageNodes() {
		if !n.MergesRows() && !n.KeepsBlockNumbers() && ctx.Err() == nil && p.claimAttempt(n) {
			changed = p.keepBlockNumbers(ctx, state.Server, n) || changed
		}
	}
	return changed, nil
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
