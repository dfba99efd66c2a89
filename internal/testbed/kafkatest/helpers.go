package kafkatest

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"millrace/connectors/fault"
	"millrace/internal/topic"
)

// Number returns i in decimal, as a message.
func Number(i int) []byte { return strconv.AppendInt(nil, int64(i), 10) }

// Noise returns n bytes that do not compress. They are the same each time.
func Noise(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

// Partitions returns the first n partitions of a topic.
func Partitions(topicName string, n int) []topic.Partition {
	parts := make([]topic.Partition, n)
	for i := range parts {
		parts[i] = topic.Partition{Topic: topicName, Number: int32(i)}
	}
	return parts
}

// ExpectFault checks that err is of a kind, and that its text has all of the phrases.
func ExpectFault(t testing.TB, err error, kind fault.Kind, phrases ...string) {
	t.Helper()
	if err == nil || fault.KindOf(err) != kind {
		t.Fatalf("got %v, of kind %d; want an error of kind %d", err, fault.KindOf(err), kind)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("%q lacks %q", err, phrase)
		}
	}
}
