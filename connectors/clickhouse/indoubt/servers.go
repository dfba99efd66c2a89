package indoubt

import (
	"context"
	"slices"
	"sync"

	"millrace/connectors/clickhouse/dedup"
	"millrace/connectors/clickhouse/inspect"
	"millrace/connectors/fault"
)

// serverRows holds one row from each server that answered a query.
type serverRows struct {
	// rows has the rows by the server's id, which is also their first value.
	rows map[string][]string
	// direct has the ids of the servers that an address of their own leads to. Any others are behind a load balancer.
	direct []string
	// missing counts the addresses that did not give a row, or lead to several servers.
	missing int
	// unreachable is a transient error of one address.
	unreachable error
}

type serverQuery func(context.Context, *inspect.Server) ([][]string, error)

// readEachServer runs a query through all addresses at once. If an address may be a load balancer, it tries a few
// times, in order to reach other servers.
func readEachServer(
	ctx context.Context, servers []*inspect.Server, now inspect.TableState, query serverQuery,
) serverRows {
	result := serverRows{rows: map[string][]string{}}
	var mu sync.Mutex
	var reads sync.WaitGroup
	for _, server := range servers {
		reads.Go(func() {
			rows, isDirect, err := readAddress(ctx, server, server != now.Server, query)
			mu.Lock()
			defer mu.Unlock()
			for _, row := range rows {
				result.rows[row[0]] = row
			}
			if isDirect {
				result.direct = append(result.direct, rows[0][0])
			} else {
				result.missing++
			}
			if err != nil && fault.KindOf(err) == fault.Transient {
				result.unreachable = err
			}
		})
	}
	reads.Wait()
	return result
}

func readAddress(
	ctx context.Context, server *inspect.Server, mayBeDown bool, query serverQuery,
) (rows [][]string, isDirect bool, err error) {
	if mayBeDown {
		pingCtx, cancel := context.WithTimeout(ctx, otherReplicaTimeout)
		defer cancel()
		if _, err := server.Query(pingCtx, "SELECT ['1']"); err != nil {
			return nil, false, err
		}
	}
	for range inspect.BalancerProbes {
		found, err := query(ctx, server)
		if err != nil || len(found) != 1 || len(found[0]) == 0 {
			return rows, false, err
		}
		rows = append(rows, found[0])
		if len(rows) == 1 && server.LeadsOnlyTo(ctx, found[0][0]) {
			return rows, true, nil
		}
		server.CloseIdleConnections()
	}
	return rows, false, nil
}

// coverInserts reports whether every server to which an insert of the block may have gone has answered.
func (r serverRows) coverInserts(block Block) bool {
	hasFirst := slices.ContainsFunc(r.direct, func(id string) bool { return isServerOf(block.Since, id) })
	return hasFirst && (block.Inserts == 1 || r.missing == 0)
}

// isServerOf reports whether a state was read on the server with that id.
func isServerOf(state dedup.State, id string) bool {
	return slices.ContainsFunc(state.Tables, func(t dedup.StorageTable) bool { return t.Server == dedup.Digest(id) })
}
