package produce

import (
	"maps"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"millrace/connectors/fault"
	"millrace/internal/testbed"
	"millrace/internal/testbed/kafkatest"
)

func TestDeadLetterTopicUnderAPolicy(t *testing.T) {
	t.Parallel()
	within := func(settings map[string]string, name string, limit int) bool {
		n, err := strconv.Atoi(settings[name])
		return err != nil || 0 <= n && n <= limit
	}
	const advice = ". Replay them before that, or raise its retention"
	for name, c := range map[string]struct {
		allows  kafkatest.TopicPolicy
		want    map[string]string
		warning string
	}{
		"smaller messages": {
			allows: func(_ int16, s map[string]string) bool { return within(s, "max.message.bytes", 20<<20) },
			want: map[string]string{
				"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1", "max.message.bytes": "20971520",
			},
		},
		"a retention that must be set, and is capped": {
			allows: func(_ int16, s map[string]string) bool {
				return s["retention.ms"] != "" && within(s, "retention.ms", 100*86_400_000) &&
					within(s, "retention.bytes", 1<<30) &&
					within(s, "max.message.bytes", 8<<20)
			},
			want:    map[string]string{"cleanup.policy": "delete", "retention.ms": "7776000000", "max.message.bytes": "8388608"},
			warning: "dead-letter topic dlq deletes dead letters after 90 days (retention.ms=7776000000)" + advice,
		},
		"only defaults": {
			allows:  func(replicas int16, s map[string]string) bool { return replicas == -1 && len(s) == 0 },
			warning: "dead-letter topic dlq deletes dead letters after 7 days (retention.ms=604800000)" + advice,
		},
	} {
		t.Run(name, func(t *testing.T) {
			fake := kafkatest.NewFake(t, 1)
			fake.Enforce(c.allows)
			retention, err := newProducer(t, fake.Cluster).PrepareDeadLetters(t.Context(), "dlq")
			testbed.Must(t, err)
			got := map[string]string{}
			for name, value := range fake.Hooks.TopicInfo("dlq").Configs {
				got[name] = *value
			}
			if !maps.Equal(got, c.want) || retention.Warning() != c.warning {
				t.Errorf("the topic has %v, and the warning is %q", got, retention.Warning())
			}
		})
	}
}

func TestAPolicyThatAllowsNoDeadLetterTopic(t *testing.T) {
	t.Parallel()
	fake := kafkatest.NewFake(t, 1)
	fake.Enforce(func(int16, map[string]string) bool { return false })
	_, err := newProducer(t, fake.Cluster).PrepareDeadLetters(t.Context(), "dlq")
	kafkatest.ExpectFault(t, err, fault.Setup, "dlq", "the policy forbids it", "Create it yourself")
}

func TestTheRetentionOfATopicThatAUserMade(t *testing.T) {
	t.Parallel()
	cluster := kafkatest.Shared(t)
	topic := cluster.Topic(t, 1, "retention.ms=3600000", "retention.bytes=5000000")
	retention, err := newProducer(t, cluster).PrepareDeadLetters(t.Context(), topic)
	testbed.Must(t, err)
	want := "dead-letter topic " + topic + " deletes dead letters after 1h0m0s (retention.ms=3600000), " +
		"or once it holds over 5000000 bytes " +
		"(retention.bytes). Replay them before that, or raise its retention"
	if retention.Warning() != want {
		t.Errorf("got %q", retention.Warning())
	}
}

func TestAClusterThatDescribesNoTopic(t *testing.T) {
	t.Parallel()
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.DescribeConfigs.Int16(), -1)
	fake := kafkatest.NewFake(t, 1, kfake.MaxVersions(versions))
	retention, err := newProducer(t, fake.Cluster).PrepareDeadLetters(t.Context(), "dlq")
	if err != nil || !retention.Unknown {
		t.Errorf("got %+v, %v", retention, err)
	}
}
