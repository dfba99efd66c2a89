package kafka

import (
	"context"
	"fmt"
	"slices"

	"github.com/IBM/sarama"

	"millrace/internal/topic"
)

// CommitOffsets commits offsets to the group, without joining it.
func (c *Client) CommitOffsets(
	ctx context.Context, offsets map[topic.Partition]int64, metadata CommitMetadata,
) error {
	if len(offsets) == 0 {
		return nil
	}
	request := sarama.NewOffsetCommitRequest(&sarama.Config{Version: ProtocolVersion}, c.options.Group)
	encoded := metadata.encode()
	for p, offset := range offsets {
		request.AddBlockWithLeaderEpoch(p.Topic, p.Number, offset, topic.NoEpoch, 0, encoded)
	}
	return c.atCoordinator(ctx, func(address string) error {
		response, err := Call(ctx, c, address, (*sarama.Broker).CommitOffset, request)
		if err != nil {
			return err
		}
		return c.firstGroupError(response.Errors, "Read on the group and on its topics")
	})
}

// ForgetOffsets deletes the group's commits for the partitions.
func (c *Client) ForgetOffsets(ctx context.Context, parts []topic.Partition) error {
	if len(parts) == 0 {
		return nil
	}
	const acl = "Delete on the group and Read on its topics"
	request := &sarama.DeleteOffsetsRequest{Group: c.options.Group}
	for _, p := range parts {
		request.AddPartition(p.Topic, p.Number)
	}
	return c.atCoordinator(ctx, func(address string) error {
		response, err := Call(ctx, c, address, (*sarama.Broker).DeleteOffsets, request)
		if err != nil || response.ErrorCode == sarama.ErrGroupIDNotFound {
			return err
		}
		if err := c.groupError(response.ErrorCode, acl); err != nil {
			return err
		}
		return c.firstGroupError(response.Errors, acl)
	})
}

// Group reads the group's members, and its commits for the partitions.
func (c *Client) Group(ctx context.Context, parts []topic.Partition) (Group, error) {
	group := Group{Name: c.options.Group}
	err := c.atCoordinator(ctx, func(address string) (err error) {
		// The members are read first. If there are none, the commits that are read next include their last ones.
		if group.Members, err = c.members(ctx, address); err != nil {
			return err
		}
		slices.Sort(group.Members)
		group.Commits, err = c.commits(ctx, address, parts)
		return err
	})
	return group, err
}

// Commits reads only the group's commits for the partitions.
func (c *Client) Commits(ctx context.Context, parts []topic.Partition) (map[topic.Partition]Commit, error) {
	var commits map[topic.Partition]Commit
	err := c.atCoordinator(ctx, func(address string) (err error) {
		commits, err = c.commits(ctx, address, parts)
		return err
	})
	return commits, err
}

func (c *Client) members(ctx context.Context, address string) ([]string, error) {
	request := &sarama.DescribeGroupsRequest{Version: 5, Groups: []string{c.options.Group}}
	response, err := Call(ctx, c, address, (*sarama.Broker).DescribeGroups, request)
	if err != nil {
		return nil, err
	}
	var members []string
	for _, group := range response.Groups {
		activeWithoutMembers := group.Err == sarama.ErrNoError && len(group.Members) == 0 && group.State != "Empty"
		if group.Err == sarama.ErrGroupIDNotFound || activeWithoutMembers {
			return c.unlistedMembers(ctx, address)
		}
		if err := c.groupError(group.Err, "Describe on the group"); err != nil {
			return nil, err
		}
		for _, member := range group.Members {
			members = append(members, fmt.Sprintf("%q at %s", member.ClientId, member.ClientHost))
		}
	}
	return members, nil
}

// unlistedMembers looks for a group on Kafka 4's consumer protocol, whose members DescribeGroups hides.
func (c *Client) unlistedMembers(ctx context.Context, address string) ([]string, error) {
	response, err := Call(ctx, c, address, (*sarama.Broker).ListGroups, &sarama.ListGroupsRequest{Version: 4})
	if err != nil {
		return nil, err
	}
	state := response.GroupsData[c.options.Group].GroupState
	if state != "" && state != "Empty" && state != "Dead" {
		return []string{"a consumer with group.protocol=consumer"}, nil
	}
	return nil, c.groupError(response.Err, "Describe on the group")
}

func (c *Client) commits(
	ctx context.Context, address string, parts []topic.Partition,
) (map[topic.Partition]Commit, error) {
	const acl = "Describe on the group and on its topics"
	commits := map[topic.Partition]Commit{}
	if len(parts) == 0 {
		return commits, nil
	}
	request := sarama.NewOffsetFetchRequest(ProtocolVersion, c.options.Group, nil)
	for _, p := range parts {
		request.AddPartition(p.Topic, p.Number)
	}
	response, err := Call(ctx, c, address, (*sarama.Broker).FetchOffset, request)
	if err != nil {
		return nil, err
	}
	if response.Err == sarama.ErrGroupIDNotFound {
		return commits, nil
	}
	for topicName, blocks := range response.Blocks {
		for number, block := range blocks {
			if block.Err == sarama.ErrNoError && block.Offset >= 0 {
				p := topic.Partition{Topic: topicName, Number: number}
				commits[p] = Commit{Offset: block.Offset, Metadata: parseCommitMetadata(block.Metadata)}
			} else if err := c.groupError(block.Err, acl); err != nil {
				return nil, err
			}
		}
	}
	return commits, c.groupError(response.Err, acl)
}

// atCoordinator makes a call to the group's coordinator. It first tries the broker that had that role last time, which
// is safe because any other broker returns an error.
func (c *Client) atCoordinator(ctx context.Context, call func(address string) error) error {
	if last := c.coordinator.Load(); last != nil {
		if call(*last) == nil {
			return nil
		}
		c.coordinator.Store(nil)
	}
	return RetryOnLeaderChange(ctx, func() error {
		request := &sarama.FindCoordinatorRequest{
			Version: 2, CoordinatorKey: c.options.Group, CoordinatorType: sarama.CoordinatorGroup,
		}
		var response *sarama.FindCoordinatorResponse
		err := c.anyBroker(ctx, func(ctx context.Context, address string) (err error) {
			response, err = Call(ctx, c, address, (*sarama.Broker).FindCoordinator, request)
			return err
		})
		if err != nil {
			return err
		}
		if response.Err == sarama.ErrNoError && response.Coordinator == nil {
			response.Err = sarama.ErrConsumerCoordinatorNotAvailable
		}
		if err := c.groupError(response.Err, "Describe on the group"); err != nil {
			return err
		}
		address := response.Coordinator.Addr()
		if err = call(address); err == nil {
			c.coordinator.Store(&address)
		}
		return err
	})
}

func (c *Client) groupError(code sarama.KError, acl string) error {
	// A group has no offsets for a deleted topic, and that is no reason to fail the request for other topics.
	if code == sarama.ErrUnknownTopicOrPartition {
		return nil
	}
	return ResponseError(code, "group "+c.options.Group, acl)
}

func (c *Client) firstGroupError(codes map[string]map[int32]sarama.KError, acl string) error {
	for _, partitions := range codes {
		for _, code := range partitions {
			if err := c.groupError(code, acl); err != nil {
				return err
			}
		}
	}
	return nil
}
