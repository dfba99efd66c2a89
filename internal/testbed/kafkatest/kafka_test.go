package kafkatest

import (
	"strconv"
	"testing"

	"millrace/internal/testbed"
)

func number(i int) []byte { return strconv.AppendInt(nil, int64(i), 10) }

func expectNumbers(t *testing.T, c *Cluster, topic string, partitions, n int) {
	t.Helper()
	records := c.Read(t, topic, n)
	if len(records) != n {
		t.Errorf("read %d records, want %d", len(records), n)
	}
	for _, r := range records {
		if want := number(int(r.Offset)*partitions + int(r.Partition)); string(r.Value) != string(want) {
			t.Fatalf("partition %d offset %d holds %s, want %s", r.Partition, r.Offset, r.Value, want)
		}
	}
}

func TestTopicGrows(t *testing.T) {
	c := Shared(t)
	topic := c.Topic(t, 1)
	c.Send(t, topic, 0, "0")
	testbed.Must(t, c.Grow(t.Context(), topic, 3))
	testbed.Must(t, c.Fill(t.Context(), topic, 3, 1, 300, number))
	expectNumbers(t, c, topic, 3, 300)
}

func TestRestartKeepsRecords(t *testing.T) {
	f := NewFake(t, 3)
	topic := f.Topic(t, 4)
	testbed.Must(t, f.Fill(t.Context(), topic, 4, 0, 500, number))
	testbed.Must(t, f.Restart())
	testbed.Must(t, f.Fill(t.Context(), topic, 4, 500, 1000, number))
	expectNumbers(t, f.Cluster, topic, 4, 1000)
}

func TestBrokerInItsOwnProcess(t *testing.T) {
	b, err := StartBroker(t.Context())
	testbed.Must(t, err)
	t.Cleanup(b.Close)
	topic := b.Topic(t, 2)
	testbed.Must(t, b.Fill(t.Context(), topic, 2, 0, 100, number))
	expectNumbers(t, b.Cluster, topic, 2, 100)
}
