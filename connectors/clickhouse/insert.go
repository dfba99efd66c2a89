package clickhouse

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"time"

	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/column"
	"millrace/connectors/fault"
)

const (
	// maxExecution is the server's limit for one insert. See Witness.LateTime.
	maxExecution  = 90 * time.Second
	insertTimeout = maxExecution + 10*time.Second
	// longestURLStatement keeps a request line within the 8 KiB that proxies allow by default.
	longestURLStatement = 4 << 10
)

// Insert is one attempt to send a block.
type Insert struct {
	State TableState
	Token string
	Body  column.Body
	// Fence is called at most once, just before the last byte. If it fails, nothing lands.
	Fence func(context.Context) error
}

// Outcome says what became of an attempt.
type Outcome int

const (
	// Unanswered attempts may have landed, and may still. It is the zero value because it is
	// the one that assumes nothing.
	Unanswered Outcome = iota
	// Landed attempts are acknowledged by every table.
	Landed
	// Untouched attempts wrote nothing to any table, and never will.
	Untouched
	// Failed attempts are over, and may have written to some tables or partitions.
	Failed
)

func (o Outcome) String() string {
	return [...]string{"unanswered", "landed", "untouched", "failed"}[o]
}

// Insert makes one attempt, through the address of the look. When it returns, the fence will not
// be called and the body will not be read.
func (c *Client) Insert(ctx context.Context, in Insert) (Outcome, error) {
	if in.State.survey == nil || in.Token == "" {
		return Untouched, errors.New("an insert needs a look and a token")
	}
	outcome, err := c.attempt(ctx, in)
	if err != nil && ctx.Err() == nil {
		c.forget(in.State.Table.Name)
		if fault.KindOf(err) == fault.Transient && !errors.Is(err, ErrTooWide) {
			c.avoid(in.State.endpoint)
		}
		if hasCode(err, codeUnknownSetting) {
			in.State.endpoint.release.Store(nil)
		}
	}
	return outcome, err
}

func (c *Client) attempt(ctx context.Context, in Insert) (Outcome, error) {
	if err := in.State.release.checkTypes(in.State.Table.Name, in.Body); err != nil {
		return Untouched, err
	}
	// One shard or partition would keep its rows while another refuses, and then the block could not be cut again.
	mayRefuse := func(n *node) bool { return len(n.checks)+len(n.hazards.texts()) > 0 }
	if in.State.survey.root.refusesMidway() || slices.ContainsFunc(in.State.survey.rootShards(), mayRefuse) {
		if err := c.firstRefusal(ctx, in.State, in.Body); err != nil {
			return Untouched, err
		}
	}
	sent, err := c.upload(ctx, in)
	if err == nil {
		return Landed, nil
	}
	return c.classify(ctx, in, sent, err)
}

// upload sends the block. sent says that its last byte was let go.
func (c *Client) upload(ctx context.Context, in Insert) (sent bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, insertTimeout)
	defer cancel()
	e, body, fence := in.State.endpoint, in.Body, in.Fence
	if fence == nil {
		fence = noFence
	}
	if !settingName.MatchString(body.Format) {
		return false, fault.Setupf("%q is not the name of a ClickHouse format", body.Format)
	}
	if body.Format == column.RowWise && !in.State.release.typedDefaults {
		body, fence = withoutHeader(body), c.whileUnchanged(in.State, fence)
	}

	params := insertParams(in)
	statement := "INSERT INTO " + sqltext.TableSQL(in.State.Table.Name)
	if len(body.Columns) > 0 {
		statement += " (" + sqltext.Join(body.Columns, func(d column.Def) string { return sqltext.Identifier(d.Name) }) + ")"
	}
	if statement += " FORMAT " + body.Format; len(url.QueryEscape(statement)) <= longestURLStatement {
		params.Set("query", statement)
	} else {
		body = body.After([]byte(statement + "\n"))
	}
	if e.compress {
		params.Set("decompress", "1")
	}

	u := newUpload(ctx, body, in.State.survey.order(), e.compress, fence)
	err = e.insertFormat(ctx, body.Format, params, u)
	cancel()
	sent, fenceErr := u.end()
	switch {
	case fenceErr != nil:
		return false, fenceErr
	case err == nil && !sent:
		return false, fmt.Errorf("%w: it came before the block was sent", errBadReply)
	}
	return sent, err
}

func queryID(token string) string { return "millrace-" + token }

func insertParams(in Insert) url.Values {
	params, s := in.State.release.settingsFor(in.Body), in.State.survey
	params.Set("query_id", queryID(in.Token))
	params.Set("max_partitions_per_insert_block", strconv.FormatInt(in.State.partitionLimit(), 10))
	if i := slices.IndexFunc(s.nodes, (*node).isRandom); i >= 0 && !in.State.Dedup.Unproven {
		params.Set("insert_shard_id", strconv.FormatInt(shardFor(in.Token, s.nodes[i].shards), 10))
	}
	if !in.State.Dedup.Unproven {
		params.Set("insert_deduplication_token", in.Token)
		return params
	}
	// Where deduplication cannot be shown to be right it could drop rows, so there is none.
	params.Set("insert_deduplicate", "0")
	params.Set("deduplicate_blocks_in_dependent_materialized_views", "0")
	if params.Has("deduplicate_insert") {
		params.Set("deduplicate_insert", "disable")
	}
	return params
}

// partitionLimit is how many table partitions an insert lets its block span.
func (l TableState) partitionLimit() int64 {
	if l.Dedup.Unproven {
		return mostPartitions
	}
	return l.survey.partitions
}

// shardFor stands in for rand(): the same shard for the same token, in proportion to the weights.
// A resend after an upgrade must pick the same one, so this can never change.
func shardFor(token string, shards []shard) int64 {
	var total int64
	for _, s := range shards {
		total += s.weight
	}
	sum := sha256.Sum256([]byte(token))
	slot := int64(binary.BigEndian.Uint32(sum[:])) % max(total, 1)
	for _, s := range shards {
		if slot -= s.weight; slot < 0 {
			return s.number
		}
	}
	return shards[0].number
}
