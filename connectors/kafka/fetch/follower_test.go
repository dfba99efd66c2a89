package fetch

import (
	"errors"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"millrace/connectors/kafka"
	"millrace/connectors/kafka/fetch/fetchtest"
	"millrace/internal/testbed"
	"millrace/internal/testbed/kafkatest"
	"millrace/internal/topic"
)

// racks is a partition whose leader, broker 0, sends clients in the rack "near" to broker 1.
type racks struct {
	*kafkatest.Fake
	t        *testing.T
	p        topic.Partition
	consumer *fetchtest.Consumer
	end      atomic.Int64
	// answer, if set, changes what the follower gives: by default no records, and ends at the offset asked for.
	answer                   atomic.Pointer[followerAnswer]
	fromLeader, fromFollower atomic.Int64
}

type followerAnswer func(*kmsg.FetchResponseTopicPartition) error

func newRacks(t *testing.T) *racks {
	t.Parallel()
	r := &racks{Fake: kafkatest.NewFake(t, 2), t: t}
	r.p = topic.Partition{Topic: r.Topic(t, 1)}
	testbed.Must(t, r.Hooks.MoveTopicPartition(r.p.Topic, 0, 0))
	r.Hooks.SetFollowers(r.p.Topic, 0, []int32{1})
	r.Hooks.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		r.Hooks.KeepControl()
		return r.fetch(request.(*kmsg.FetchRequest))
	})
	r.consumer = newConsumer(t, openWith(t, kafka.Options{Brokers: r.Addrs, Rack: "near"}))
	return r
}

func (r *racks) fetch(request *kmsg.FetchRequest) (_ kmsg.Response, err error, handled bool) {
	p := kmsg.NewFetchResponseTopicPartition()
	switch answer, leads := r.answer.Load(), r.Hooks.CurrentNode() == 0; {
	case leads && request.Rack == "near":
		p.PreferredReadReplica, p.HighWatermark = 1, r.end.Load()
	case leads:
		r.fromLeader.Add(1)
		return nil, nil, false
	case answer == nil:
		r.fromFollower.Add(1)
		return nil, nil, false
	default:
		p.HighWatermark = request.Topics[0].Partitions[0].FetchOffset
		err = (*answer)(&p)
	}
	p.LastStableOffset, p.RecordBatches = p.HighWatermark, []byte{}
	topic := kmsg.FetchResponseTopic{Topic: r.p.Topic, Partitions: []kmsg.FetchResponseTopicPartition{p}}
	return &kmsg.FetchResponse{Version: request.Version, Topics: []kmsg.FetchResponseTopic{topic}}, err, true
}

func (r *racks) send(values ...string) {
	r.Send(r.t, r.p.Topic, 0, values...)
	r.end.Add(int64(len(values)))
}

func (r *racks) expect(values ...string) {
	r.t.Helper()
	if got := r.consumer.Await(r.p, int64(len(values))); !slices.Equal(got.Values(), values) || len(got.Errs) > 0 {
		r.t.Fatalf("got %q, with errors %v", got.Values(), got.Errs)
	}
}

func TestRecordsComeFromTheFollowerThatTheLeaderNames(t *testing.T) {
	r := newRacks(t)
	r.send("a", "b")
	r.consumer.Seek(r.p, at(0))
	r.expect("a", "b")
	r.send("c")
	r.expect("a", "b", "c")
	if r.fromLeader.Load() > 0 || r.fromFollower.Load() == 0 {
		t.Errorf("%d fetches at the leader, %d at the follower", r.fromLeader.Load(), r.fromFollower.Load())
	}
}

func TestTheLeaderTakesOverFromAFollower(t *testing.T) {
	t.Parallel()
	refuse := func(err *kerr.Error) followerAnswer {
		return func(p *kmsg.FetchResponseTopicPartition) error {
			p.ErrorCode = err.Code
			return nil
		}
	}
	for name, answer := range map[string]followerAnswer{
		"that lags":            func(*kmsg.FetchResponseTopicPartition) error { return nil },
		"that hangs up":        func(*kmsg.FetchResponseTopicPartition) error { return errors.New("down") },
		"whose log is shorter": refuse(kerr.OffsetOutOfRange),
		"in another epoch":     refuse(kerr.UnknownLeaderEpoch),
	} {
		t.Run(name, func(t *testing.T) {
			r := newRacks(t)
			r.answer.Store(&answer)
			r.send("a", "b")
			r.consumer.Seek(r.p, at(0))
			r.expect("a", "b")
		})
	}
}

func TestAFollowerThatIsCutOffIsNotTakenForAnIdlePartition(t *testing.T) {
	testbed.Slow(t)
	r := newRacks(t)
	r.answer.Store(new(followerAnswer(func(*kmsg.FetchResponseTopicPartition) error { return nil })))
	r.consumer.Seek(r.p, at(0))
	r.expect()
	r.send("a")
	r.expect("a")
}

func TestOnlyTheLeaderChecksAPosition(t *testing.T) {
	r := newRacks(t)
	r.send("a", "b", "c")
	// The record before this offset was read under an epoch before that of the log's.
	r.consumer.Seek(r.p, topic.Position{Offset: 2, Epoch: 0})
	gap, got := fetchtest.AwaitError[*kafka.GapError](r.consumer, r.p)
	if gap.Resume.Offset != 0 || len(got.Records) > 0 || r.fromFollower.Load() > 0 {
		t.Errorf("it resumes at %d, after %q and %d fetches at the follower", gap.Resume.Offset, got.Values(),
			r.fromFollower.Load())
	}
}
