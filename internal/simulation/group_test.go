package simulation

import (
	"context"

	"millrace/connectors/kafka"
	"millrace/connectors/record"
)

func (s source) Group(ctx context.Context, _ []record.Partition) (kafka.Group, error) {
	return kafka.Group{}, ctx.Err()
}

func (s source) Mirror(ctx context.Context, offsets map[record.Partition]int64, stamp kafka.Stamp) error {
	return do(ctx, s.runner, "mirror", func() error {
		for p, offset := range offsets {
			if stamp.Resets == s.world.ledger.Resets {
				s.world.checkOffset(p, offset)
			}
		}
		return s.answer()
	})
}
