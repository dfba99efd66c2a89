package kafka

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/IBM/sarama"

	"millrace/internal/topic"
)

// The two ends of a log. Latest is the last stable offset, before any open transaction.
const Earliest, Latest int64 = -2, -1

// offsetQuery says which offset of a partition is wanted.
type offsetQuery struct {
	at        int64
	isolation sarama.IsolationLevel
}

// Offsets returns each partition's offset at Earliest, at Latest, or at a time in milliseconds:
// that of the first record so new, or else Latest. With an error come the offsets that it did find.
func (c *Client) Offsets(ctx context.Context, parts []topic.Partition, at int64) (map[topic.Partition]int64, error) {
	found, err := c.listOffsets(ctx, parts, offsetQuery{at, sarama.ReadCommitted})
	return offsetsOf(found), err
}

// HighWatermarks returns each partition's end, counting what lies in and behind open transactions.
// With an error come the offsets that it did find.
func (c *Client) HighWatermarks(ctx context.Context, parts []topic.Partition) (map[topic.Partition]int64, error) {
	found, err := c.listOffsets(ctx, parts, offsetQuery{Latest, sarama.ReadUncommitted})
	return offsetsOf(found), err
}

// Positions ties offsets to the logs as they are now, so that a Reader notices if one is later
// truncated below its offset, or its topic is created again.
func (c *Client) Positions(ctx context.Context, offsets map[topic.Partition]int64) (map[topic.Partition]topic.Position, error) {
	positions, err := c.listOffsets(ctx, slices.Collect(maps.Keys(offsets)), offsetQuery{Latest, sarama.ReadUncommitted})
	if err != nil {
		return nil, err
	}
	for p, at := range positions {
		at.Offset = offsets[p]
		positions[p] = at
	}
	return positions, nil
}

func offsetsOf(positions map[topic.Partition]topic.Position) map[topic.Partition]int64 {
	offsets := make(map[topic.Partition]int64, len(positions))
	for p, at := range positions {
		offsets[p] = at.Offset
	}
	return offsets
}

func (c *Client) listOffsets(ctx context.Context, parts []topic.Partition, query offsetQuery) (map[topic.Partition]topic.Position, error) {
	found := make(map[topic.Partition]topic.Position, len(parts))
	err := settle(ctx, func() error {
		missing := slices.DeleteFunc(slices.Clone(parts), func(p topic.Partition) bool { _, ok := found[p]; return ok })
		if len(missing) == 0 {
			return nil
		}
		l, err := c.layout(ctx, topicsOf(missing, func(p topic.Partition) string { return p.Topic }))
		if err != nil {
			return err
		}
		var first error
		leaders := map[topic.Partition]leader{}
		byLeader := map[string][]topic.Partition{}
		for _, p := range missing {
			leader, err := l.leader(p)
			if first = cmp.Or(first, err); err == nil {
				leaders[p] = leader
				byLeader[leader.address] = append(byLeader[leader.address], p)
			}
		}
		for address, led := range byLeader {
			first = cmp.Or(first, c.offsetsAt(ctx, address, led, query, found))
		}
		for p, leader := range leaders {
			if at, ok := found[p]; ok {
				// The metadata may be older than the leader's own word.
				found[p] = topic.Position{Offset: at.Offset, TopicID: leader.topicID, Epoch: topic.EpochAtMost(max(at.LatestEpoch(), leader.epoch))}
			}
		}
		return first
	})
	return found, err
}

// offsetsAt adds to found the offsets of partitions that the broker at address leads.
func (c *Client) offsetsAt(ctx context.Context, address string, parts []topic.Partition, query offsetQuery, found map[topic.Partition]topic.Position) error {
	var first error
	ends := map[topic.Partition]topic.Position{}
	if query.at >= 0 {
		// The ends come first: asked second, they could lie past a record that arrived meanwhile.
		first = c.offsetsAt(ctx, address, parts, offsetQuery{Latest, query.isolation}, ends)
	}
	request := sarama.NewOffsetRequest(protocol)
	request.IsolationLevel = query.isolation
	for _, p := range parts {
		request.AddBlock(p.Topic, p.Number, query.at, 1)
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
			found[p] = topic.Position{Offset: block.Offset, Epoch: topic.EpochAtMost(block.LeaderEpoch)}
		case block.Err == sarama.ErrNoError && hasEnd:
			found[p] = end
		default:
			first = cmp.Or(first, refusal(cmp.Or(block.Err, sarama.ErrOffsetNotAvailable), p, "Describe on the topic"))
		}
	}
	return first
}
