package kafka

import (
	"cmp"
	"context"
	"slices"

	"github.com/IBM/sarama"

	"millrace/connectors/record"
)

// The two ends of a log. Latest is the last stable offset, before any open transaction.
const Earliest, Latest int64 = -2, -1

// Offsets returns each partition's offset at Earliest, at Latest, or at a time in milliseconds:
// that of the first record so new, or else Latest. With an error come the offsets that it did find.
func (c *Client) Offsets(ctx context.Context, parts []record.Partition, at int64) (map[record.Partition]int64, error) {
	found := make(map[record.Partition]int64, len(parts))
	err := settle(ctx, func() error {
		missing := slices.DeleteFunc(slices.Clone(parts), func(p record.Partition) bool { _, ok := found[p]; return ok })
		if len(missing) == 0 {
			return nil
		}
		l, err := c.layout(ctx, topicsOf(missing, func(p record.Partition) string { return p.Topic }))
		if err != nil {
			return err
		}
		var first error
		byLeader := map[string][]record.Partition{}
		for _, p := range missing {
			leader, err := l.leader(p)
			if first = cmp.Or(first, err); err == nil {
				byLeader[leader.address] = append(byLeader[leader.address], p)
			}
		}
		for address, led := range byLeader {
			first = cmp.Or(first, c.offsetsAt(ctx, address, led, at, found))
		}
		return first
	})
	return found, err
}

// offsetsAt adds to found the offsets of partitions that the broker at address leads.
func (c *Client) offsetsAt(ctx context.Context, address string, parts []record.Partition, at int64, found map[record.Partition]int64) error {
	var first error
	ends := map[record.Partition]int64{}
	if at >= 0 {
		// The ends come first: asked second, they could lie past a record that arrived meanwhile.
		first = c.offsetsAt(ctx, address, parts, Latest, ends)
	}
	request := sarama.NewOffsetRequest(protocol)
	request.IsolationLevel = sarama.ReadCommitted
	for _, p := range parts {
		request.AddBlock(p.Topic, p.Number, at, 1)
	}
	response, err := ask(ctx, c, address, (*sarama.Broker).GetAvailableOffsets, request)
	if err != nil {
		return err
	}
	for _, p := range parts {
		block := cmp.Or(response.GetBlock(p.Topic, p.Number), &sarama.OffsetResponseBlock{Err: sarama.ErrOffsetNotAvailable})
		end, hasEnd := ends[p]
		switch {
		case block.Err == sarama.ErrNoError && block.Offset >= 0:
			found[p] = block.Offset
		case block.Err == sarama.ErrNoError && hasEnd:
			found[p] = end
		default:
			first = cmp.Or(first, refusal(cmp.Or(block.Err, sarama.ErrOffsetNotAvailable), p, "Describe on the topic"))
		}
	}
	return first
}
