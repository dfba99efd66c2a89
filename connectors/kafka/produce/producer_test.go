package produce

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"millrace/connectors/kafka/deadletter"
	"millrace/connectors/record"
	"millrace/internal/testbed"
	"millrace/internal/testbed/kafkatest"
)

func TestWritesFallBackToACodecThatTheClusterTakes(t *testing.T) {
	t.Parallel()
	for codec, code := range map[uint8]*kerr.Error{
		kafkatest.Gzipped: kerr.UnsupportedCompressionType, 0: kerr.UnsupportedForMessageFormat,
	} {
		fake := kafkatest.NewFake(t, 1)
		topic, producer := fake.Topic(t, 1), newProducer(t, fake.Cluster)
		refused := fake.TakeOnly(codec, code)
		writer, err := producer.Writer(t.Context(), topic)
		testbed.Must(t, err)
		for range 3 {
			testbed.Must(t, writer.Write(t.Context(), [][]byte{[]byte("a"), []byte("b")}))
			testbed.Must(t, producer.SendDeadLetters(t.Context(), topic,
				[]deadletter.FailedRecord{{Record: record.Record{Value: []byte("c")}}}))
		}
		writer.Close()
		values := ""
		for _, rec := range fake.Read(t, topic, 9) {
			values += string(rec.Value)
			if rec.Attrs.CompressionType() != codec {
				t.Errorf("offset %d has codec %d, want %d", rec.Offset, rec.Attrs.CompressionType(), codec)
			}
		}
		// Each of the two writers is refused its own codec once, and perhaps gzip.
		want := int64(2)
		if codec == 0 {
			want = 4
		}
		if values != "abcabcabc" || refused.Load() != want {
			t.Errorf("got %q after %d rejections, want %d", values, refused.Load(), want)
		}
	}
}
