package kafka

import (
	"maps"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"millrace/connectors/fault"
	"millrace/connectors/record"
	"millrace/internal/testbed"
	"millrace/internal/testbed/kafkatest"
)

func TestDeadLetterTopicUnderAPolicy(t *testing.T) {
	t.Parallel()
	within := func(settings map[string]string, name string, most int) bool {
		n, err := strconv.Atoi(settings[name])
		return err != nil || 0 <= n && n <= most
	}
	const advice = ". Replay them before that, or raise its retention"
	for name, c := range map[string]struct {
		allows  kafkatest.TopicPolicy
		want    map[string]string
		warning string
	}{
		"smaller messages": {
			allows: func(_ int16, s map[string]string) bool { return within(s, "max.message.bytes", 20<<20) },
			want:   map[string]string{"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1", "max.message.bytes": "20971520"},
		},
		"a retention that must be set, and is capped": {
			allows: func(_ int16, s map[string]string) bool {
				return s["retention.ms"] != "" && within(s, "retention.ms", 100*86_400_000) && within(s, "retention.bytes", 1<<30) &&
					within(s, "max.message.bytes", 8<<20)
			},
			want:    map[string]string{"cleanup.policy": "delete", "retention.ms": "7776000000", "max.message.bytes": "8388608"},
			warning: "dead-letter topic dlq deletes letters after 90 days (retention.ms=7776000000)" + advice,
		},
		"only defaults": {
			allows:  func(replicas int16, s map[string]string) bool { return replicas == -1 && len(s) == 0 },
			warning: "dead-letter topic dlq deletes letters after 7 days (retention.ms=604800000)" + advice,
		},
	} {
		t.Run(name, func(t *testing.T) {
			fake := kafkatest.NewFake(t, 1)
			fake.Enforce(c.allows)
			retention, err := open(t, fake.Cluster).PrepareDeadLetters(t.Context(), "dlq")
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
	_, err := open(t, fake.Cluster).PrepareDeadLetters(t.Context(), "dlq")
	expectFault(t, err, fault.Setup, "dlq", "the policy forbids it", "Create it yourself")
}

func TestTheRetentionOfATopicThatAUserMade(t *testing.T) {
	t.Parallel()
	cluster := kafkatest.Shared(t)
	topic := cluster.Topic(t, 1, "retention.ms=3600000", "retention.bytes=5000000")
	retention, err := open(t, cluster).PrepareDeadLetters(t.Context(), topic)
	testbed.Must(t, err)
	if want := "dead-letter topic " + topic + " deletes letters after 1h0m0s (retention.ms=3600000), or once it holds over 5000000 bytes " +
		"(retention.bytes). Replay them before that, or raise its retention"; retention.Warning() != want {
		t.Errorf("got %q", retention.Warning())
	}
}

func TestAClusterThatDescribesNoTopic(t *testing.T) {
	t.Parallel()
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.DescribeConfigs.Int16(), -1)
	fake := kafkatest.NewFake(t, 1, kfake.MaxVersions(versions))
	retention, err := open(t, fake.Cluster).PrepareDeadLetters(t.Context(), "dlq")
	if err != nil || !retention.Unknown {
		t.Errorf("got %+v, %v", retention, err)
	}
}

func TestWritesFallBackToACodecThatTheClusterTakes(t *testing.T) {
	t.Parallel()
	for codec, code := range map[uint8]*kerr.Error{gzipped: kerr.UnsupportedCompressionType, 0: kerr.UnsupportedForMessageFormat} {
		fake := kafkatest.NewFake(t, 1)
		topic, client := fake.Topic(t, 1), open(t, fake.Cluster)
		refused := fake.TakeOnly(codec, code)
		writer, err := client.NewProducer().Writer(t.Context(), topic)
		testbed.Must(t, err)
		for range 3 {
			testbed.Must(t, writer.Write(t.Context(), [][]byte{[]byte("a"), []byte("b")}))
			testbed.Must(t, client.SendDeadLetters(t.Context(), topic, []FailedRecord{{Record: record.Record{Value: []byte("c")}}}))
		}
		writer.Close()
		values := ""
		for _, rec := range fake.Read(t, topic, 9) {
			if values += string(rec.Value); rec.Attrs.CompressionType() != codec {
				t.Errorf("offset %d has codec %d, want %d", rec.Offset, rec.Attrs.CompressionType(), codec)
			}
		}
		// Each of the two writers is refused its own codec once, and perhaps gzip.
		if want := int64(2 + 2*count(codec == 0)); values != "abcabcabc" || refused.Load() != want {
			t.Errorf("got %q after %d refusals, want %d", values, refused.Load(), want)
		}
	}
}
