package clickhouse

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/column"
	"millrace/internal/topic"
)

const (
	// searchTimeout bounds a search, and searchLagTimeout its wait for a replica that lags.
	searchTimeout    = time.Minute
	searchLagTimeout = 2 * time.Second
)

// Search asks a table for the rows of a block that may have landed.
type Search struct {
	State TableState
	// Since is the witness of the block's first attempt.
	Since  DedupState
	Origin column.Origin
	Ranges []topic.Range
	Body   column.Body
	// ProveAbsence asks for an error in place of a row that was not found, but may have landed all the same.
	ProveAbsence bool
}

// CanSearch reports whether the target's own rows say all about a block that was sent under then. With
// views they do not: a table can have the block while a view's table lacks it, and the other way round.
func (w DedupState) CanSearch(then DedupState) bool {
	return !w.Unproven && !then.Unproven && len(w.Views) == 0 && len(then.Views) == 0
}

// FindRows says of each row of the block whether the table has it: with its origin and with its values,
// since another load may have used the same offsets for other records.
func (c *Client) FindRows(ctx context.Context, s Search) (found []bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, searchTimeout)
	defer cancel()
	if err := s.checkQuorum(ctx); err != nil {
		return nil, err
	}
	hashes := s.hashesSQL()
	stored, err := s.readStored(ctx, hashes)
	if err != nil {
		return nil, err
	}
	found = make([]bool, s.Body.Rows)
	if len(stored) > 0 {
		if found, err = s.compare(ctx, hashes, stored); err != nil {
			return nil, err
		}
	}
	if s.ProveAbsence && slices.Contains(found, false) {
		return found, s.checkAbsenceIsProof(ctx)
	}
	return found, nil
}

func cannotTell(format string, args ...any) error {
	return fmt.Errorf("%w: %w", column.ErrCannotTell, fmt.Errorf(format, args...))
}

// checkQuorum refuses where rows on one replica are less than an insert's acknowledgement promises.
func (s Search) checkQuorum(ctx context.Context) error {
	reply, err := s.State.endpoint.run(ctx, "SELECT toString(getSetting('insert_quorum')) IN ('0', '1')", s.State.release.settingsFor(s.Body))
	if err == nil && string(reply) != "\x01" {
		return cannotTell("one replica's rows do not show that insert_quorum was reached")
	}
	return err
}

// rowHash is the hash of a row's origin, and that of its origin and values.
type rowHash struct{ origin, values uint64 }

func (h rowHash) compare(o rowHash) int {
	return cmp.Or(cmp.Compare(h.origin, o.origin), cmp.Compare(h.values, o.values))
}

// hashesSQL gives a rowHash as 16 bytes.
func (s Search) hashesSQL() string {
	hash := func(values string) string {
		return "formatRow('RowBinary', sipHash64(formatRow('RowBinary', " + values + ")))"
	}
	value := func(c columnDef) string {
		// The binary form of JSON depends on how a part has stored its paths.
		if selfDescribing.MatchString(c.typ) {
			return "formatRow('TSV', " + sqltext.Identifier(c.name) + ")"
		}
		return sqltext.Identifier(c.name)
	}
	origin := sqltext.Join(s.Origin.Columns(), sqltext.Identifier)
	return "concat(" + hash(origin) + ", " + hash(origin+", "+sqltext.Join(s.comparedColumns(), value)) + ")"
}

// comparedColumns returns the columns that hold what the block sends. An EPHEMERAL column is not stored,
// so the columns that are computed from it stand in.
func (s Search) comparedColumns() (compared []columnDef) {
	root := s.State.survey.root
	var pending []string
	for _, sent := range s.Body.Columns {
		pending = append(pending, sent.Name)
	}
	for i := 0; i < len(pending); i++ {
		c, _ := root.column(pending[i])
		if c.kind != "EPHEMERAL" {
			compared = append(compared, c)
			continue
		}
		for _, reader := range root.columns {
			if slices.Contains(reader.value.Names(), c.name) && !slices.Contains(pending, reader.name) {
				pending = append(pending, reader.name)
			}
		}
	}
	return compared
}

// gather makes one row of a query's hashes, in their order.
func gather(hashes, from string) string {
	return "SELECT [arrayStringConcat(groupArray(millrace_hash))] FROM (SELECT " + hashes + " AS millrace_hash FROM " + from + ")"
}

func readHashes(rows [][]string) ([]rowHash, error) {
	const size = 16
	if len(rows) != 1 || len(rows[0]) != 1 || len(rows[0][0])%size != 0 {
		return nil, errBadReply
	}
	hashes := make([]rowHash, 0, len(rows[0][0])/size)
	for pair := range slices.Chunk([]byte(rows[0][0]), size) {
		hashes = append(hashes, rowHash{binary.LittleEndian.Uint64(pair), binary.LittleEndian.Uint64(pair[size/2:])})
	}
	return hashes, nil
}

// readStored returns, sorted, the hashes of the table's rows at the block's offsets.
func (s Search) readStored(ctx context.Context, hashes string) ([]rowHash, error) {
	// Beyond the block's own rows there may be those of records that Kafka no longer has.
	limit := 2*s.Body.Rows + 100_000
	sql := gather(hashes, fmt.Sprintf("%s WHERE %s AND _part NOT IN (%s) LIMIT %d",
		sqltext.TableSQL(s.State.Table.Name), rowsOf(s.Origin, s.Ranges), s.olderParts(), limit))
	var rows [][]string
	var err error
	if s.ProveAbsence {
		rows, err = s.State.endpoint.readCaughtUp(ctx, s.State.survey.routes, sql, searchLagTimeout)
	} else {
		rows, err = s.State.endpoint.readRows(ctx, sql)
	}
	if err != nil {
		return nil, err
	}
	stored, err := readHashes(rows)
	if len(stored) == limit {
		return nil, cannotTell("it has far more rows at the block's offsets than the block")
	}
	slices.SortFunc(stored, rowHash.compare)
	return stored, err
}

// olderParts names the parts that were written before the block, which spares reading most of a large
// table. A list of the newer ones would miss a part that a merge makes meanwhile.
func (s Search) olderParts() string {
	table := s.State.survey.root
	if shards := s.State.survey.rootShards(); len(shards) > 0 {
		table = shards[0]
	}
	return fmt.Sprintf("SELECT name FROM system.parts WHERE %s AND modification_time < toDateTime(%d)",
		namesTable(table), s.Since.Time.Add(-clockSlack).Unix())
}

func (s Search) compare(ctx context.Context, hashes string, stored []rowHash) ([]bool, error) {
	selectHashes := func(rows string) string { return gather(hashes, rows) }
	rows, err := s.State.newBlockQuery(newTrial(s.Body, []*node{s.State.survey.root}), selectHashes, s.Body).run(ctx, s.Body)
	if err != nil {
		return nil, err
	}
	sent, err := readHashes(rows)
	if err != nil || len(sent) != s.Body.Rows {
		return nil, cmp.Or(err, errBadReply)
	}
	found := make([]bool, len(sent))
	for i, row := range sent {
		_, found[i] = slices.BinarySearchFunc(stored, row, rowHash.compare)
	}
	// A row with a record's origin and other values may be that record's, changed since, or a stranger's.
	slices.SortFunc(sent, rowHash.compare)
	for _, row := range stored {
		_, sameRow := slices.BinarySearchFunc(sent, row, rowHash.compare)
		_, sameOrigin := slices.BinarySearchFunc(sent, row, func(a, b rowHash) int { return cmp.Compare(a.origin, b.origin) })
		if sameOrigin && !sameRow {
			return nil, cannotTell("it has rows at the block's offsets with other values")
		}
	}
	return found, nil
}

// checkAbsenceIsProof returns why a row that landed could be out of sight.
func (s Search) checkAbsenceIsProof(ctx context.Context) error {
	root, now := s.State.survey.root, s.State.Dedup
	switch {
	case !root.stores() || len(s.Since.Tables) != 1:
		return cannotTell("some rows were not found, but only each shard itself could show that they never landed")
	case root.mergesRows():
		return cannotTell("some rows were not found, but the table merges rows")
	case !s.Since.Tables[0].isSameTable(now.Tables[0]) || s.Since.Keys != now.Keys:
		return cannotTell("some rows were not found, but the table or its partition key is not that of the first attempt")
	}
	hidden, err := s.hidesRows(ctx)
	if hidden {
		return cannotTell("some rows were not found, but a row policy or a DELETE hides rows of the table")
	}
	return err
}
