package wire

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"millrace/internal/testbed"
	"millrace/internal/testbed/kafkatest"
	"millrace/internal/topic"
)

func framed(response *kmsg.FetchResponse) []byte {
	message := response.AppendTo(make([]byte, 8))
	binary.BigEndian.PutUint32(message, uint32(len(message)-4))
	return message
}

func TestSplitInEveryVersion(t *testing.T) {
	t.Parallel()
	for version := int16(4); version <= FetchVersion; version++ {
		response := func(a, b []byte) *kmsg.FetchResponse {
			aborted := []kmsg.FetchResponseTopicPartitionAbortedTransaction{{ProducerID: 1}, {FirstOffset: 2}}
			return &kmsg.FetchResponse{Version: version, ThrottleMillis: 7, Topics: []kmsg.FetchResponseTopic{
				{
					Topic: "one",
					Partitions: []kmsg.FetchResponseTopicPartition{
						{Partition: 3, RecordBatches: a, AbortedTransactions: aborted}, {Partition: 4, RecordBatches: b[:0:0]},
					},
				},
				{
					Topic:      "other",
					Partitions: []kmsg.FetchResponseTopicPartition{{Partition: 3, HighWatermark: 9, RecordBatches: b}},
				},
			}}
		}
		a, b := kafkatest.Noise(10_000), []byte("b")
		whole := framed(response(a, b))
		stripped, buf, err := splitFetchResponse(bufio.NewReader(bytes.NewReader(whole)), int(version), nil)
		testbed.Must(t, err)
		want := map[topic.Partition][]byte{{Topic: "one", Number: 3}: a, {Topic: "other", Number: 3}: b}
		if !bytes.Equal(stripped, framed(response([]byte{}, []byte{}))) || !reflect.DeepEqual(buf.sets, want) {
			t.Errorf("version %d: the stripped response is %x", version, stripped)
		}
		for _, n := range []int{0, 3, 30, 5000, len(whole) - 1} {
			if _, _, err := splitFetchResponse(bufio.NewReader(bytes.NewReader(whole[:n])), int(version), nil); err == nil {
				t.Errorf("version %d: %d bytes passed for the whole", version, n)
			}
		}
		binary.BigEndian.PutUint32(whole, 5000)
		_, _, err = splitFetchResponse(bufio.NewReader(bytes.NewReader(whole)), int(version), nil)
		if !errors.Is(err, errBadResponse) {
			t.Errorf("version %d: records beyond the end gave %v", version, err)
		}
	}
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) { clear(p); return len(p), nil }

func TestBatchBeyondTheWireLimitIsNamed(t *testing.T) {
	t.Parallel()
	const size = maxWireBytes + 1
	start := kafkatest.BatchOf(5, 9, 2).Bytes
	binary.BigEndian.PutUint32(start[lengthAt:], size-epochAt)
	head := framed(&kmsg.FetchResponse{Version: FetchVersion, Topics: []kmsg.FetchResponseTopic{
		{Topic: "t", Partitions: []kmsg.FetchResponseTopicPartition{{RecordBatches: start}}},
	}})
	binary.BigEndian.PutUint32(head, uint32(len(head)-4-len(start)+size))
	binary.BigEndian.PutUint32(head[len(head)-len(start)-4:], size)
	_, buf, err := splitFetchResponse(bufio.NewReader(io.MultiReader(bytes.NewReader(head), zeros{})), FetchVersion, nil)
	testbed.Must(t, err)
	set := buf.sets[topic.Partition{Topic: "t"}]
	header, _ := headerOf(set)
	_, err = buf.decodeSet(set, 0)
	named := header.First == 5 && header.Last == 9 && strings.Contains(fmt.Sprint(err), "100 MiB")
	if !named || buf.received.capacity() > 2*MaxFetchBytes {
		t.Errorf("offsets %d-%d in %d bytes: %v", header.First, header.Last, buf.received.capacity(), err)
	}
}
