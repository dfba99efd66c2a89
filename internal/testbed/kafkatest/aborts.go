package kafkatest

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// newCluster starts kfake with its data in dir, and works around a bug in it.
//
// When a response reaches the request's total byte limit, kfake sends the records that it has collected for the current
// partition without their list of aborted transactions. A read_committed consumer then takes aborted records for
// committed ones. Apache Kafka always sends the list.
//
// So a fetch from a topic that has had a transaction is given no total limit, and its partitions share that limit
// instead. Other fetches are left alone, so that tests and benchmarks see the response sizes that were requested.
func newCluster(dir string, options ...kfake.Opt) (*kfake.Cluster, error) {
	topics, err := loadTransactionalTopics(filepath.Join(dir, "transactional-topics"))
	if err != nil {
		return nil, err
	}
	cluster, err := kfake.NewCluster(append([]kfake.Opt{kfake.DataDir(dir)}, options...)...)
	if err != nil {
		return nil, err
	}
	// kfake runs one hook at a time, and no request meanwhile, so they need no lock.
	var waiting waitingFetches
	cluster.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		produce := request.(*kmsg.ProduceRequest)
		err := topics.noteProduce(cluster, produce)
		if produce.TransactionID != nil {
			for _, w := range waiting {
				topics.correct(w.request)
			}
		}
		return nil, err, err != nil
	})
	cluster.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		fetch := request.(*kmsg.FetchRequest)
		topics.correct(fetch)
		waiting.add(fetch)
		return nil, nil, false
	})
	return cluster, nil
}

// waitingFetches may still be waiting for records. kfake answers them without running a hook again, so they must be
// corrected when a topic gets its first transaction.
type waitingFetches []waitingFetch

type waitingFetch struct {
	request *kmsg.FetchRequest
	until   time.Time
}

func (fs *waitingFetches) add(request *kmsg.FetchRequest) {
	// A busy kfake answers late.
	const slack = 2 * time.Second
	now := time.Now()
	for len(*fs) > 0 && now.After((*fs)[0].until) {
		*fs = (*fs)[1:]
	}
	wait := time.Duration(request.MaxWaitMillis) * time.Millisecond
	*fs = append(*fs, waitingFetch{request: request, until: now.Add(wait + slack)})
}

// transactionalTopics are the topics that have had a transaction. Each has an empty file in dir, to outlast a restart.
type transactionalTopics struct {
	dir   string
	names map[string]bool
}

func loadTransactionalTopics(dir string) (transactionalTopics, error) {
	topics := transactionalTopics{dir: dir, names: map[string]bool{}}
	files, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return topics, nil
	}
	for _, file := range files {
		topics.names[file.Name()] = true
	}
	return topics, err
}

func (t transactionalTopics) noteProduce(cluster *kfake.Cluster, request *kmsg.ProduceRequest) error {
	if request.TransactionID == nil {
		return nil
	}
	for _, topic := range request.Topics {
		name := topic.Topic
		if info := cluster.TopicIDInfo(topic.TopicID); info != nil {
			name = info.Topic // Recent versions of the request have only the id.
		}
		if name == "" || t.names[name] {
			continue
		}
		if err := os.MkdirAll(t.dir, 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(t.dir, name), nil, 0o600); err != nil {
			return err
		}
		t.names[name] = true
	}
	return nil
}

func (t transactionalTopics) correct(fetch *kmsg.FetchRequest) {
	if slices.ContainsFunc(fetch.Topics, func(topic kmsg.FetchRequestTopic) bool { return t.names[topic.Topic] }) {
		shareTotalLimit(fetch)
	}
}

// shareTotalLimit replaces a request's total limit with an equal share of it for each partition.
func shareTotalLimit(request *kmsg.FetchRequest) {
	var partitions int32
	for _, topic := range request.Topics {
		partitions += int32(len(topic.Partitions))
	}
	for _, topic := range request.Topics {
		for i := range topic.Partitions {
			limit := &topic.Partitions[i].PartitionMaxBytes
			*limit = min(*limit, request.MaxBytes/partitions)
		}
	}
	request.MaxBytes = math.MaxInt32
}
