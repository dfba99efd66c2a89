package main

import (
	"context"
	"fmt"
	"time"

	"millrace/internal/testbed/chtest"
)

const createTable = `CREATE TABLE events (
	id UInt64, time DateTime64(3), action LowCardinality(String), amount Decimal(9, 2),
	_partition UInt16, _offset UInt64
) ENGINE MergeTree ORDER BY id ` + chtest.Window + ", enable_block_number_column = 1"

func event(id int) []byte {
	actions := [...]string{"view", "click", "search", "order", "refund"}
	cents := id % 10_000
	return fmt.Appendf(nil, `{"id":%d,"time":"%s","action":"%s","amount":%d.%02d}`,
		id, time.Now().UTC().Format(time.RFC3339Nano), actions[id%len(actions)], cents/100, cents%100)
}

// produce sends the next n events.
func (s *stack) produce(ctx context.Context, n int) error {
	from := int(s.produced.Load())
	if err := s.broker.Fill(ctx, name, partitions, from, from+n, event); err != nil {
		return fmt.Errorf("producing events: %w", err)
	}
	s.produced.Add(int64(n))
	return nil
}

// verify checks that the table holds the first n events, each once and with its own amount.
func verify(ctx context.Context, server chtest.Client, n int) error {
	reply, err := server.Query(ctx, fmt.Sprintf(
		"SELECT count(), groupBitmapIf(id, id < %d AND amount * 100 = id %% 10000) FROM events", n))
	if err != nil {
		return err
	}
	var rows, found int
	if _, err := fmt.Sscan(reply, &rows, &found); err != nil {
		return err
	}
	if rows != n || found != n {
		return fmt.Errorf("the table is wrong: %d of %d events are missing, and %d rows are repeated or damaged",
			n-found, n, rows-found)
	}
	return nil
}
