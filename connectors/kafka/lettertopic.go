package kafka

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/IBM/sarama"

	"millrace/connectors/fault"
	"millrace/internal/topic"
)

const day = 24 * time.Hour

// PrepareDeadLetters creates the dead-letter topic if it is missing, checks that it is not
// compacted, and returns its retention as the brokers describe it.
func (c *Client) PrepareDeadLetters(ctx context.Context, topicName string) (retention Retention, err error) {
	err = settle(ctx, func() error {
		l, err := c.layout(ctx, []string{topicName})
		if err != nil {
			return err
		}
		found, err := l.topic(topicName)
		if err != nil {
			return err
		}
		if found == nil {
			if err := c.createDeadLetters(ctx, l, topicName); err != nil {
				return err
			}
			if l, err = c.layout(ctx, []string{topicName}); err != nil {
				return err
			}
		}
		leader, err := l.leader(topic.Partition{Topic: topicName})
		if err != nil {
			return err
		}
		settings, err := c.describeDeadLetters(ctx, leader.address, topicName)
		if err != nil {
			return err
		}
		if strings.Contains(settings["cleanup.policy"], "compact") {
			return fault.Setupf("dead-letter topic %s is compacted, so it would drop letters that share a key. Set its cleanup.policy to delete", topicName)
		}
		retention = retentionOf(topicName, settings)
		return nil
	})
	return retention, err
}

// describeDeadLetters returns no settings if the cluster has no DescribeConfigs.
func (c *Client) describeDeadLetters(ctx context.Context, address, topic string) (map[string]string, error) {
	request := &sarama.DescribeConfigsRequest{Version: 2, Resources: []*sarama.ConfigResource{
		{Type: sarama.TopicResource, Name: topic, ConfigNames: []string{"cleanup.policy", "retention.ms", "retention.bytes"}},
	}}
	settings := map[string]string{}
	response, err := ask(ctx, c, address, (*sarama.Broker).DescribeConfigs, request)
	if errors.Is(err, sarama.ErrUnsupportedVersion) {
		return settings, nil
	} else if err != nil {
		return nil, err
	}
	for _, resource := range response.Resources {
		if err := refusal(sarama.KError(resource.ErrorCode), "dead-letter topic "+topic, "DescribeConfigs on the topic"); err != nil {
			return nil, err
		}
		for _, setting := range resource.Configs {
			settings[setting.Name] = setting.Value
		}
	}
	return settings, nil
}

// topicPlan is what to create a topic with. Its zero replicas and missing settings are the cluster's defaults.
type topicPlan struct {
	replicas int16
	settings map[string]*string
}

func (p topicPlan) with(name, value string) topicPlan {
	settings := map[string]*string{name: &value}
	maps.Copy(settings, p.settings)
	return topicPlan{p.replicas, settings}
}

// letterSettings are what a dead-letter topic should have beside retention.ms, the best value first.
var letterSettings = []struct {
	name   string
	values []string
}{
	{"cleanup.policy", []string{"delete"}},
	{"retention.bytes", []string{"-1"}},
	// Hosted clusters cap the size of messages, for the source topics as well.
	{"max.message.bytes", []string{strconv.Itoa(100 << 20), strconv.Itoa(20 << 20), strconv.Itoa(8 << 20)}},
}

// retentionPlans have only replicas and retention.ms, the best first.
func retentionPlans(brokers int) (plans []topicPlan) {
	for _, replicas := range []int{min(3, brokers), 0} {
		plain := topicPlan{replicas: int16(replicas)}
		plans = append(plans, plain.with("retention.ms", "-1"))
		for _, days := range []int64{365, 90, 30, 14, 7, 3, 1} {
			plans = append(plans, plain.with("retention.ms", strconv.FormatInt(days*day.Milliseconds(), 10)))
		}
		plans = append(plans, plain)
	}
	return plans
}

func (c *Client) createDeadLetters(ctx context.Context, l layout, topic string) error {
	subject := "creating dead-letter topic " + topic
	address, ok := l.brokers[l.controller]
	if !ok {
		return refusal(sarama.ErrNotController, subject, "")
	}
	create := func(plan topicPlan, validateOnly bool) error {
		detail := &sarama.TopicDetail{NumPartitions: 1, ReplicationFactor: cmp.Or(plan.replicas, -1), ConfigEntries: plan.settings}
		request := sarama.NewCreateTopicsRequest(protocol, map[string]*sarama.TopicDetail{topic: detail}, brokerPatience, validateOnly)
		response, err := ask(ctx, c, address, (*sarama.Broker).CreateTopics, request)
		if errors.Is(err, sarama.ErrUnsupportedVersion) {
			return fault.Setupf("%s: this cluster lets no client create topics. Create it yourself", subject)
		} else if err != nil {
			return err
		}
		answer := cmp.Or(response.TopicErrors[topic], &sarama.TopicError{Err: sarama.ErrUnknown})
		switch {
		case answer.Err == sarama.ErrTopicAlreadyExists:
			return nil
		case refusesSettings(answer.Err):
			return fault.Setupf("%s: %w. Create it yourself, with settings that the cluster allows", subject, answer)
		}
		return refusal(answer.Err, subject, "Create on the topic, or create it yourself")
	}

	plans := retentionPlans(len(l.brokers))
	best := plans[0]
	for _, setting := range letterSettings {
		best = best.with(setting.name, setting.values[0])
	}
	if err := create(best, false); !refusesSettings(err) {
		return err
	}
	// Only its wording says which setting a policy refuses, so each is tried in turn.
	validate := func(plan topicPlan) error { return create(plan, true) }
	plan, err := firstAllowed(plans, validate)
	if err != nil {
		return err
	}
	for _, setting := range letterSettings {
		var better []topicPlan
		for _, value := range setting.values {
			better = append(better, plan.with(setting.name, value))
		}
		if allowed, err := firstAllowed(better, validate); err == nil {
			plan = allowed
		} else if !refusesSettings(err) {
			return err
		}
	}
	return create(plan, false)
}

// firstAllowed returns the last refusal if no plan is allowed.
func firstAllowed(plans []topicPlan, validate func(topicPlan) error) (plan topicPlan, err error) {
	for _, plan = range plans {
		if err = validate(plan); !refusesSettings(err) {
			break
		}
	}
	return plan, err
}

func refusesSettings(err error) bool {
	return errors.Is(err, sarama.ErrPolicyViolation) || errors.Is(err, sarama.ErrInvalidConfig) ||
		errors.Is(err, sarama.ErrInvalidReplicationFactor) || errors.Is(err, sarama.ErrInvalidRequest)
}
