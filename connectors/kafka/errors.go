package kafka

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"

	"github.com/IBM/sarama"

	"millrace/connectors/fault"
)

// IsLeaderChange reports whether err is routine while a leader or a coordinator changes, or a topic is new.
func IsLeaderChange(err error) bool {
	switch code, _ := errors.AsType[sarama.KError](err); code {
	case sarama.ErrLeaderNotAvailable, sarama.ErrNotLeaderForPartition, sarama.ErrReplicaNotAvailable,
		sarama.ErrFencedLeaderEpoch, sarama.ErrUnknownLeaderEpoch, sarama.ErrOffsetNotAvailable,
		sarama.ErrUnknownTopicOrPartition, sarama.ErrNotController, sarama.ErrOffsetsLoadInProgress,
		sarama.ErrConsumerCoordinatorNotAvailable, sarama.ErrNotCoordinatorForConsumer:
		return true
	default:
		return false
	}
}

// ResponseError turns an error code in a response into an error, or nil for no error. subject says what the request
// was about, and acl names the permission that the request needs.
func ResponseError(code sarama.KError, subject, acl string) error {
	switch code {
	case sarama.ErrNoError:
		return nil
	case sarama.ErrTopicAuthorizationFailed, sarama.ErrGroupAuthorizationFailed, sarama.ErrClusterAuthorizationFailed:
		return fault.Setupf("%s: %w. Give the Kafka user the ACL %s", subject, code, acl)
	case sarama.ErrUnknownMemberId, sarama.ErrIllegalGeneration,
		sarama.ErrGroupSubscribedToTopic, sarama.ErrNonEmptyGroup:
		return fault.Setupf("%s has live members. %s", subject, stopMembers)
	case sarama.ErrMessageSizeTooLarge, sarama.ErrMessageSetSizeTooLarge:
		return fault.Setupf("%s: %w. Raise the topic's max.message.bytes", subject, code)
	case sarama.ErrInvalidTopic, sarama.ErrInvalidGroupId:
		return fault.Setupf("%s: %w. Correct the name", subject, code)
	case sarama.ErrPolicyViolation, sarama.ErrInvalidConfig, sarama.ErrInvalidReplicationFactor,
		sarama.ErrInvalidRecord, sarama.ErrUnsupportedCompressionType, sarama.ErrUnsupportedForMessageFormat,
		sarama.ErrOffsetMetadataTooLarge:
		return fault.Setupf("%s: %w. Check the settings of the topic and of the brokers", subject, code)
	default:
		return fmt.Errorf("%s: %w", subject, code)
	}
}

// connectionError classifies the failure of a whole request.
func (c *Client) connectionError(ctx context.Context, address string, err error) error {
	broker := "Kafka broker " + address
	operation, _ := errors.AsType[*net.OpError](err)
	switch {
	case ctx.Err() != nil:
		return fmt.Errorf("%s: %w", broker, context.Cause(ctx))
	case errors.Is(err, sarama.ErrSASLAuthenticationFailed):
		// The broker's message is left out, since it may quote the credentials.
		return fault.Setupf("%s refused the %s login. Check %s",
			broker, c.options.SASL.Mechanism, c.options.SASL.settingsToCheck())
	case errors.Is(err, sarama.ErrUnsupportedSASLMechanism), errors.Is(err, sarama.ErrIllegalSASLState):
		return fault.Setupf("%s does not offer a %s login on this port. Check kafka.sasl.mechanism and kafka.brokers",
			broker, c.options.SASL.Mechanism)
	case errors.Is(err, sarama.ErrUnsupportedVersion):
		return fault.Setupf("%s: %w. Millrace needs Kafka 2.4 or later", broker, err)
	case is[sarama.ConfigurationError](err):
		return fault.Setupf("%s: %w", broker, err)
	case is[*tls.CertificateVerificationError](err):
		return fault.Setupf("%s: %w. Check kafka.tls.ca and the broker's name", broker, err)
	case is[tls.RecordHeaderError](err):
		return fault.Setupf("%s does not speak TLS on this port. Check kafka.brokers, or unset the kafka.tls keys", broker)
	case operation != nil && operation.Op == "remote error":
		return fault.Setupf("%s refused the TLS connection: %w. Check kafka.tls.cert and kafka.tls.key", broker, err)
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, syscall.ECONNRESET):
		// A broker that is stopping cannot be told from one that expects TLS or a login, so this stays transient.
		return fmt.Errorf("%s closed the connection (%w). "+
			"If that lasts, check that the kafka.tls and kafka.sasl keys match this port", broker, err)
	default:
		return fmt.Errorf("%s: %w", broker, err)
	}
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
