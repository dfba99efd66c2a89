package kafkatest

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"millrace/internal/testbed"
)

// DeleteRecords removes a partition's records before an offset, as retention does.
func (c *Cluster) DeleteRecords(ctx context.Context, topic string, partition int, before int64) error {
	request := kmsg.NewPtrDeleteRecordsRequest()
	request.Topics = []kmsg.DeleteRecordsRequestTopic{{
		Topic: topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: int32(partition), Offset: before}},
	}}
	response, err := request.RequestWith(ctx, c.Client)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
}

// Truncate does what an unclean leader election does: the partition gets the next leader epoch, and
// loses the producer's batch that holds an offset and all later ones. It returns the log's new end.
//
// kfake has no replicas, so the brokers are stopped, their files are cut, and they are started again.
// Nothing may produce meanwhile. The cluster gets a new Client, since the old one's sequence numbers are lost.
func (f *Fake) Truncate(topic string, partition int, offset int64) (end int64, err error) {
	f.Stop()
	end, cutErr := cutLog(filepath.Join(f.dir, "partitions", fmt.Sprintf("%s-%d", topic, partition)), offset)
	restartErr := testbed.Poll(context.Background(), func(context.Context) error { return f.Restart() })
	if err := errors.Join(cutErr, restartErr); err != nil {
		return 0, err
	}
	fresh, err := f.With()
	if err != nil {
		return 0, err
	}
	f.Client.Close()
	f.Client = fresh.Client
	return end, nil
}

// cutLog edits the folder of a partition. The offset must lie in its last segment.
func cutLog(dir string, offset int64) (end int64, err error) {
	// Where a batch's length and last offset lie, and the size of its entry in the index.
	const lengthAt, lastDeltaAt, indexEntry = 8, 23, 15
	path := filepath.Join(dir, "snapshot.json")
	text, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	var snapshot map[string]json.RawMessage
	var state struct {
		Epoch    int
		Segments []map[string]int64
		Aborted  []map[string]int64 `json:"aborted_txns"`
	}
	if err := errors.Join(json.Unmarshal(text, &snapshot), json.Unmarshal(text, &state)); err != nil {
		return 0, err
	}
	if len(state.Segments) == 0 {
		return 0, fmt.Errorf("%s has no segment", dir)
	}
	active := state.Segments[len(state.Segments)-1]
	end = active["base_offset"]
	segment := filepath.Join(dir, strconv.FormatInt(end, 10))
	log, err := os.ReadFile(segment + ".dat")
	if err != nil {
		return 0, err
	}
	var size, batches int64
	for ; size < int64(len(log)); batches++ {
		batch := log[size:]
		last := int64(binary.BigEndian.Uint64(batch)) + int64(binary.BigEndian.Uint32(batch[lastDeltaAt:]))
		if last >= offset {
			break
		}
		end = last + 1
		size += lengthAt + 4 + int64(binary.BigEndian.Uint32(batch[lengthAt:]))
	}
	active["size"] = size
	aborted := slices.DeleteFunc(state.Aborted, func(txn map[string]int64) bool { return txn["first_offset"] >= end })
	snapshot["epoch"] = strconv.AppendInt(nil, int64(state.Epoch+1), 10)
	snapshot["segments"], _ = json.Marshal(state.Segments)
	snapshot["aborted_txns"], _ = json.Marshal(aborted)
	text, _ = json.Marshal(snapshot)
	return end, errors.Join(os.Truncate(segment+".dat", size), os.Truncate(segment+".idx", batches*indexEntry),
		os.WriteFile(path, text, 0o600))
}
