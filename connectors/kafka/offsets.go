package kafka

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/IBM/sarama"

	"millrace/internal/topic"
)

// The two ends of a log. Latest is the last stable offset, which comes before any open transaction.
const Earliest, Latest int64 = -2, -1

// offsetQuery says which offset of a partition is wanted.
type offsetQuery struct {
	// at is Earliest, Latest or a time in milliseconds.
	at        int64
	isolation sarama.IsolationLevel
}

type positions = map[topic.Partition]topic.Position

// Offsets returns each partition's offset at Earliest, at Latest, or at a time in milliseconds. The offset at a time is
// that of the first record that is no older, or Latest if there is none. With an error it returns what it did find.
func (c *Client) Offsets(ctx context.Context, parts []topic.Partition, at int64) (map[topic.Partition]int64, error) {
	found, err := c.listOffsets(ctx, parts, offsetQuery{at, sarama.ReadCommitted})
	return offsetsOf(found), err
}

// HighWatermarks returns each partition's end, including the records in and after open transactions.
// With an error it returns what it did find.
func (c *Client) HighWatermarks(ctx context.Context, parts []topic.Partition) (map[topic.Partition]int64, error) {
	found, err := c.listOffsets(ctx, parts, offsetQuery{Latest, sarama.ReadUncommitted})
	return offsetsOf(found), err
}

// LatestPositions is Offsets at Latest, with each partition's topic id and leader epoch.
func (c *Client) LatestPositions(
	ctx context.Context, parts []topic.Partition,
) (map[topic.Partition]topic.Position, error) {
	return c.listOffsets(ctx, parts, offsetQuery{Latest, sarama.ReadCommitted})
}

// Positions adds the current topic id and leader epoch to each offset. With those, a reader notices if the log is later
// truncated below the offset, or the topic is created again.
func (c *Client) Positions(
	ctx context.Context, offsets map[topic.Partition]int64,
) (map[topic.Partition]topic.Position, error) {
	found, err := c.listOffsets(ctx, slices.Collect(maps.Keys(offsets)), offsetQuery{Latest, sarama.ReadUncommitted})
	if err != nil {
		return nil, err
	}
	for p, position := range found {
		position.Offset = offsets[p]
		found[p] = position
	}
	return found, nil
}

// UncommittedOffsetFrom queries one broker for a partition's offset at Earliest or Latest. Here Latest is the high
// watermark.
func (c *Client) UncommittedOffsetFrom(
	ctx context.Context, address string, p topic.Partition, at int64,
) (int64, error) {
	found := positions{}
	err := c.listOffsetsFrom(ctx, address, []topic.Partition{p}, offsetQuery{at, sarama.ReadUncommitted}, found)
	return found[p].Offset, err
}

func offsetsOf(found positions) map[topic.Partition]int64 {
	offsets := make(map[topic.Partition]int64, len(found))
	for p, position := range found {
		offsets[p] = position.Offset
	}
	return offsets
}

func (c *Client) listOffsets(ctx context.Context, parts []topic.Partition, query offsetQuery) (positions, error) {
	found := make(positions, len(parts))
	err := RetryOnLeaderChange(ctx, func() error {
		missing := slices.DeleteFunc(slices.Clone(parts), func(p topic.Partition) bool {
			_, ok := found[p]
			return ok
		})
		if len(missing) == 0 {
			return nil
		}
		return c.listOffsetsFromLeaders(ctx, missing, query, found)
	})
	return found, err
}

// listOffsetsFromLeaders adds to found as many of the partitions as it can, and returns the first error.
func (c *Client) listOffsetsFromLeaders(
	ctx context.Context, parts []topic.Partition, query offsetQuery, found positions,
) error {
	metadata, err := c.Metadata(ctx, TopicNames(parts))
	if err != nil {
		return err
	}
	var firstErr error
	leaders := map[topic.Partition]Leader{}
	byAddress := map[string][]topic.Partition{}
	for _, p := range parts {
		leader, err := metadata.Leader(p)
		if err != nil {
			firstErr = cmp.Or(firstErr, err)
			continue
		}
		leaders[p] = leader
		byAddress[leader.Address] = append(byAddress[leader.Address], p)
	}
	for address, led := range byAddress {
		firstErr = cmp.Or(firstErr, c.listOffsetsFrom(ctx, address, led, query, found))
	}
	for p, leader := range leaders {
		if position, ok := found[p]; ok {
			// The leader's response may have a later epoch than the metadata, which can be stale.
			epoch := max(position.LatestEpoch(), leader.Epoch)
			found[p] = topic.Position{Offset: position.Offset, TopicID: leader.TopicID, Epoch: topic.EpochAtMost(epoch)}
		}
	}
	return firstErr
}

// listOffsetsFrom adds to found the offsets of partitions that the broker at address leads.
func (c *Client) listOffsetsFrom(
	ctx context.Context, address string, parts []topic.Partition, query offsetQuery, found positions,
) error {
	var firstErr error
	ends := positions{}
	if byTime := query.at >= 0; byTime {
		// A partition with no record that is new enough gets its end. The ends are read first, since otherwise a record
		// that arrived between the two requests would be skipped.
		firstErr = c.listOffsetsFrom(ctx, address, parts, offsetQuery{Latest, query.isolation}, ends)
	}
	request := sarama.NewOffsetRequest(ProtocolVersion)
	request.IsolationLevel = query.isolation
	for _, p := range parts {
		request.AddBlock(p.Topic, p.Number, query.at, 1)
	}
	response, err := Call(ctx, c, address, (*sarama.Broker).GetAvailableOffsets, request)
	if err != nil {
		return err
	}
	for _, p := range parts {
		block := response.GetBlock(p.Topic, p.Number)
		if block == nil {
			block = &sarama.OffsetResponseBlock{Err: sarama.ErrOffsetNotAvailable}
		}
		end, hasEnd := ends[p]
		switch {
		case block.Err == sarama.ErrNoError && block.Offset >= 0:
			found[p] = topic.Position{Offset: block.Offset, Epoch: topic.EpochAtMost(block.LeaderEpoch)}
		case block.Err == sarama.ErrNoError && hasEnd:
			found[p] = end
		default:
			code := cmp.Or(block.Err, sarama.ErrOffsetNotAvailable)
			firstErr = cmp.Or(firstErr, ResponseError(code, p.String(), "Describe on the topic"))
		}
	}
	return firstErr
}
