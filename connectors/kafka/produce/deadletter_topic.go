package produce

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
	"millrace/connectors/kafka"
	"millrace/connectors/kafka/deadletter"
	"millrace/internal/topic"
)

const day = 24 * time.Hour

// PrepareDeadLetters creates the dead-letter topic if it is missing, checks that it is not compacted, and returns its
// retention.
func (p *Producer) PrepareDeadLetters(ctx context.Context, topicName string) (deadletter.Retention, error) {
	var settings map[string]string
	err := kafka.RetryOnLeaderChange(ctx, func() error {
		leader, err := p.ensureDeadLetterTopic(ctx, topicName)
		if err != nil {
			return err
		}
		settings, err = p.topicSettings(ctx, leader.Address, topicName)
		return err
	})
	if err != nil {
		return deadletter.Retention{}, err
	}
	if strings.Contains(settings["cleanup.policy"], "compact") {
		return deadletter.Retention{}, fault.Setupf("dead-letter topic %s is compacted, "+
			"so it would drop dead letters that share a key. Set its cleanup.policy to delete", topicName)
	}
	return deadletter.RetentionOf(topicName, settings), nil
}

// ensureDeadLetterTopic creates the topic if it is missing, and returns the leader of its first partition.
func (p *Producer) ensureDeadLetterTopic(ctx context.Context, topicName string) (kafka.Leader, error) {
	metadata, err := p.client.Metadata(ctx, []string{topicName})
	if err != nil {
		return kafka.Leader{}, err
	}
	exists, err := metadata.HasTopic(topicName)
	if err != nil {
		return kafka.Leader{}, err
	}
	if !exists {
		if err := p.createDeadLetterTopic(ctx, metadata, topicName); err != nil {
			return kafka.Leader{}, err
		}
		if metadata, err = p.client.Metadata(ctx, []string{topicName}); err != nil {
			return kafka.Leader{}, err
		}
	}
	return metadata.Leader(topic.Partition{Topic: topicName})
}

// topicSettings returns the settings that decide how long a topic keeps records. It returns none if the cluster does
// not support DescribeConfigs.
func (p *Producer) topicSettings(ctx context.Context, address, topicName string) (map[string]string, error) {
	names := []string{"cleanup.policy", "retention.ms", "retention.bytes"}
	request := &sarama.DescribeConfigsRequest{Version: 2, Resources: []*sarama.ConfigResource{
		{Type: sarama.TopicResource, Name: topicName, ConfigNames: names},
	}}
	settings := map[string]string{}
	response, err := kafka.Call(ctx, p.client, address, (*sarama.Broker).DescribeConfigs, request)
	if errors.Is(err, sarama.ErrUnsupportedVersion) {
		return settings, nil
	}
	if err != nil {
		return nil, err
	}
	for _, resource := range response.Resources {
		code := sarama.KError(resource.ErrorCode)
		if err := kafka.ResponseError(code, "dead-letter topic "+topicName, "DescribeConfigs on the topic"); err != nil {
			return nil, err
		}
		for _, setting := range resource.Configs {
			settings[setting.Name] = setting.Value
		}
	}
	return settings, nil
}

// topicSpec says how to create a topic. The cluster's defaults apply to missing settings, and if replicas is 0.
type topicSpec struct {
	replicas int16
	settings map[string]*string
}

func (s topicSpec) with(name, value string) topicSpec {
	settings := map[string]*string{name: &value}
	maps.Copy(settings, s.settings)
	return topicSpec{replicas: s.replicas, settings: settings}
}

// preferredSettings are what a dead-letter topic should have beside retention.ms, the best value first.
var preferredSettings = []struct {
	name   string
	values []string
}{
	{"cleanup.policy", []string{"delete"}},
	{"retention.bytes", []string{"-1"}},
	// Hosted clusters cap the size of messages, for the source topics as well.
	{"max.message.bytes", []string{strconv.Itoa(100 << 20), strconv.Itoa(20 << 20), strconv.Itoa(8 << 20)}},
}

// retentionSpecs lists the choices of replicas and retention.ms, the best first.
func retentionSpecs(brokers int) (specs []topicSpec) {
	for _, replicas := range []int{min(3, brokers), 0} {
		plain := topicSpec{replicas: int16(replicas)}
		specs = append(specs, plain.with("retention.ms", "-1"))
		for _, days := range []int64{365, 90, 30, 14, 7, 3, 1} {
			specs = append(specs, plain.with("retention.ms", strconv.FormatInt(days*day.Milliseconds(), 10)))
		}
		specs = append(specs, plain)
	}
	return specs
}

// createDeadLetterTopic creates the topic with the best settings that the cluster's policy allows.
func (p *Producer) createDeadLetterTopic(ctx context.Context, metadata kafka.Metadata, topicName string) error {
	create := func(spec topicSpec, validateOnly bool) error {
		return p.createTopic(ctx, metadata, topicName, spec, validateOnly)
	}
	specs := retentionSpecs(len(metadata.Brokers))
	best := specs[0]
	for _, setting := range preferredSettings {
		best = best.with(setting.name, setting.values[0])
	}
	if err := create(best, false); !isSettingsRejected(err) {
		return err
	}
	// Only the text of the error says which setting the policy rejects, so each one is validated in turn.
	validate := func(spec topicSpec) error { return create(spec, true) }
	spec, err := firstAllowed(specs, validate)
	if err != nil {
		return err
	}
	for _, setting := range preferredSettings {
		var better []topicSpec
		for _, value := range setting.values {
			better = append(better, spec.with(setting.name, value))
		}
		if allowed, err := firstAllowed(better, validate); err == nil {
			spec = allowed
		} else if !isSettingsRejected(err) {
			return err
		}
	}
	return create(spec, false)
}

func (p *Producer) createTopic(
	ctx context.Context, metadata kafka.Metadata, topicName string, spec topicSpec, validateOnly bool,
) error {
	subject := "creating dead-letter topic " + topicName
	controller, ok := metadata.Brokers[metadata.ControllerID]
	if !ok {
		return kafka.ResponseError(sarama.ErrNotController, subject, "")
	}
	topics := map[string]*sarama.TopicDetail{
		topicName: {NumPartitions: 1, ReplicationFactor: cmp.Or(spec.replicas, -1), ConfigEntries: spec.settings},
	}
	request := sarama.NewCreateTopicsRequest(kafka.ProtocolVersion, topics, kafka.BrokerTimeout, validateOnly)
	response, err := kafka.Call(ctx, p.client, controller, (*sarama.Broker).CreateTopics, request)
	if errors.Is(err, sarama.ErrUnsupportedVersion) {
		return fault.Setupf("%s: this cluster lets no client create topics. Create it yourself", subject)
	}
	if err != nil {
		return err
	}
	result := cmp.Or(response.TopicErrors[topicName], &sarama.TopicError{Err: sarama.ErrUnknown})
	switch {
	case result.Err == sarama.ErrTopicAlreadyExists:
		return nil
	case isSettingsRejected(result.Err):
		return fault.Setupf("%s: %w. Create it yourself, with settings that the cluster allows", subject, result)
	}
	return kafka.ResponseError(result.Err, subject, "Create on the topic, or create it yourself")
}

// firstAllowed returns the first spec that the cluster allows, or the last rejection if there is none.
func firstAllowed(specs []topicSpec, validate func(topicSpec) error) (spec topicSpec, err error) {
	for _, spec = range specs {
		if err = validate(spec); !isSettingsRejected(err) {
			break
		}
	}
	return spec, err
}

func isSettingsRejected(err error) bool {
	return errors.Is(err, sarama.ErrPolicyViolation) || errors.Is(err, sarama.ErrInvalidConfig) ||
		errors.Is(err, sarama.ErrInvalidReplicationFactor) || errors.Is(err, sarama.ErrInvalidRequest)
}
