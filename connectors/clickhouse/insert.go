package clickhouse

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"net/url"
	"slices"
	"strconv"

	"millrace/connectors/clickhouse/catalog"
	"millrace/connectors/clickhouse/indoubt"
	"millrace/connectors/clickhouse/settings"
	"millrace/connectors/clickhouse/transport"
	"millrace/connectors/column"
	"millrace/connectors/fault"
)

// Insert is one attempt to send a block.
type Insert struct {
	State TableState
	Token string
	Body  column.Body
	// Tried says that the body has just passed DryRun under this state, so that it needs no other dry run.
	Tried bool
	// Except lists partitions that are left out, because the table has them. It applies only with State.Only.
	Except []string
	// Fence is called at most once, just before the last byte is sent. If it fails, nothing lands.
	Fence func(context.Context) error
}

// Insert makes one attempt, through the address that the state was read from. When it returns, the fence will not be
// called and the body will not be read.
func (c *Client) Insert(ctx context.Context, in Insert) (Outcome, error) {
	if in.State.Graph == nil || in.Token == "" {
		return Untouched, errors.New("an insert needs a table state and a token")
	}
	outcome, err := c.attempt(ctx, in)
	if err == nil || ctx.Err() != nil {
		return outcome, err
	}
	c.Invalidate(in.State.Table.Name)
	if fault.KindOf(err) == fault.Transient && !errors.Is(err, ErrTooWide) {
		c.http.Avoid(in.State.Server.Endpoint)
	}
	if transport.HasCode(err, transport.CodeUnknownSetting) {
		in.State.Server.InvalidateRelease()
	}
	return outcome, err
}

func (c *Client) attempt(ctx context.Context, in Insert) (Outcome, error) {
	if err := in.State.Release.CheckTypes(in.State.Table.Name, in.Body); err != nil {
		return Untouched, err
	}
	if err := c.tryFirst(ctx, in); err != nil {
		return Untouched, err
	}
	sent, err := c.send(ctx, in)
	if err == nil {
		c.dryRuns.NoteLanded(in.State, in.Body)
		return Landed, nil
	}
	outcome, err := in.classifyError(ctx, err)
	if !sent {
		outcome = Untouched
	}
	if outcome == Untouched {
		return outcome, err
	}
	return c.findCauseBehindTarget(ctx, in, outcome, err)
}

// send uploads the block. sent says that its last byte was released.
func (c *Client) send(ctx context.Context, in Insert) (sent bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, settings.InsertTimeout)
	defer cancel()
	request := transport.Insert{
		Table:    in.State.Table.Name,
		Body:     in.Body,
		SortBy:   in.State.SortColumns(),
		Settings: in.params(),
		Fence:    in.Fence,
	}
	if request.Fence == nil {
		request.Fence = transport.NoFence
	}
	if in.State.Release.NeedsHeaderRemoved(in.Body) {
		request.Body = settings.WithoutHeader(in.Body)
		request.Fence = c.withColumnCheck(in.State, request.Fence)
	}
	if in.State.Only != nil {
		if err := in.limitToOneTable(ctx, &request); err != nil {
			return false, err
		}
	}
	return in.State.Server.Insert(ctx, request)
}

// withColumnCheck returns a fence that also checks that the columns have not changed. The server cannot check that for
// a block without a header.
func (c *Client) withColumnCheck(state TableState, fence transport.Fence) transport.Fence {
	return func(ctx context.Context) error {
		now, err := c.InspectNow(ctx, state.Table.Name)
		if err != nil {
			return err
		}
		if now.Table != state.Table || now.Server != state.Server {
			return ErrChanged
		}
		return fence(ctx)
	}
}

// params returns the insert's settings and query id.
func (in Insert) params() url.Values {
	params := in.State.Release.ForBlock(in.Body)
	params.Set("query_id", indoubt.QueryID(in.Token))
	params.Set("max_partitions_per_insert_block", strconv.FormatInt(in.State.PartitionLimit(), 10))
	if in.State.Dedup.Unproven {
		// Deduplication that is not known to be right could drop rows, so it is turned off.
		params.Set("insert_deduplicate", "0")
		params.Set("deduplicate_blocks_in_dependent_materialized_views", "0")
		if params.Has("deduplicate_insert") {
			params.Set("deduplicate_insert", "disable")
		}
		return params
	}
	params.Set("insert_deduplication_token", in.Token)
	nodes := in.State.Graph.Nodes
	if i := slices.IndexFunc(nodes, (*catalog.Node).IsShardedAtRandom); i >= 0 {
		params.Set("insert_shard_id", strconv.FormatInt(shardFor(in.Token, nodes[i].Shards), 10))
	}
	return params
}

// shardFor replaces a sharding key of rand(). It picks shards in proportion to their weights, and always the same shard
// for the same token. A resend after an upgrade must pick the same shard too, so this function must never change.
func shardFor(token string, shards []catalog.Shard) int64 {
	var totalWeight int64
	for _, s := range shards {
		totalWeight += s.Weight
	}
	sum := sha256.Sum256([]byte(token))
	slot := int64(binary.BigEndian.Uint32(sum[:])) % max(totalWeight, 1)
	for _, s := range shards {
		if slot < s.Weight {
			return s.Number
		}
		slot -= s.Weight
	}
	return shards[0].Number
}
