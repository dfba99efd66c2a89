package faults

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/kafkatest"
	"millrace/internal/testbed/workertest"
)

// apacheRig loads from three Apache Kafka brokers. Node 1 is also the controller, and stays up.
type apacheRig struct {
	*rig
	nodes map[int32]*testbed.Process
}

func newApacheRig(t *testing.T, partitions int) apacheRig {
	launcher := os.Getenv("MILLRACE_TEST_KAFKA_LAUNCHER")
	if launcher == "" {
		t.Skip("set MILLRACE_TEST_KAFKA_LAUNCHER to the absolute path of .ci/kafka")
	}
	t.Parallel()
	ports, err := testbed.FreePorts(4)
	testbed.Must(t, err)
	controller := testbed.Addr(ports[0])
	nodes := map[int32]*testbed.Process{}
	var addrs []string
	for id := int32(1); id <= 3; id++ {
		addr := testbed.Addr(ports[id])
		dir, err := testbed.TempDir("apache")
		testbed.Must(t, err)
		roles, listeners := "broker", "PLAINTEXT://"+addr
		if id == 1 {
			roles, listeners = "broker,controller", listeners+",CONTROLLER://"+controller
		}
		nodes[id] = &testbed.Process{Command: testbed.Command{
			Name: "Apache Kafka", Path: launcher, Dir: dir, Ready: answers(addr),
			Args: []string{
				dir, strconv.Itoa(ports[id]), fmt.Sprint("node.id=", id), "process.roles=" + roles, "listeners=" + listeners,
				"controller.quorum.voters=1@" + controller, "default.replication.factor=3", "offsets.topic.replication.factor=3",
				fmt.Sprint("broker.rack=rack", id),
				"replica.selector.class=org.apache.kafka.common.replica.RackAwareReplicaSelector", "quota.window.num=2",
			},
		}}
		testbed.Must(t, nodes[id].Launch())
		nodes[id].CloseAfter(t)
		addrs = append(addrs, addr)
	}
	for _, node := range nodes {
		testbed.Must(t, node.WaitReady(t.Context()))
	}
	kafka, err := kafkatest.Connect(addrs)
	testbed.Must(t, err)
	t.Cleanup(kafka.Close)
	etcd, err := sharedEtcd()
	testbed.Must(t, err)
	db := chtest.NewDB(t)
	db.Exec(fmt.Sprintf(createTable, "events", "MergeTree", plainWindow))
	return apacheRig{newRigOn(t, etcd, kafka, db, partitions), nodes}
}

// answers sends a request to one broker alone. A broker listens only once it has joined the cluster.
func answers(addr string) func(context.Context) error {
	return func(ctx context.Context) error {
		kafka, err := kafkatest.Connect([]string{addr})
		if err != nil {
			return err
		}
		defer kafka.Close()
		return kafka.Client.Ping(ctx)
	}
}

// describe returns a partition as the cluster sees it.
func (r apacheRig) describe(topic string, partition int) (kmsg.MetadataResponseTopicPartition, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	response, err := request.RequestWith(r.t.Context(), r.kafka.Client.Broker(1))
	if err != nil {
		return kmsg.MetadataResponseTopicPartition{}, err
	}
	for _, p := range response.Topics[0].Partitions {
		if int(p.Partition) == partition {
			return p, nil
		}
	}
	return kmsg.MetadataResponseTopicPartition{}, errors.New("the partition is unknown")
}

// assignReplicas gives a topic's partitions these replicas, and makes the first their leader.
func (r apacheRig) assignReplicas(topic string, partitions int, replicas ...int32) {
	r.t.Helper()
	assign, elect := kmsg.NewPtrAlterPartitionAssignmentsRequest(), kmsg.NewPtrElectLeadersRequest()
	assign.Topics = []kmsg.AlterPartitionAssignmentsRequestTopic{{Topic: topic}}
	elect.Topics = []kmsg.ElectLeadersRequestTopic{{Topic: topic}}
	for p := range int32(partitions) {
		assign.Topics[0].Partitions = append(assign.Topics[0].Partitions,
			kmsg.AlterPartitionAssignmentsRequestTopicPartition{Partition: p, Replicas: replicas})
		elect.Topics[0].Partitions = append(elect.Topics[0].Partitions, p)
	}
	assigned, err := assign.RequestWith(r.t.Context(), r.kafka.Client)
	r.must(err)
	r.must(kerr.ErrorForCode(assigned.ErrorCode))
	for p := range partitions {
		testbed.EventuallyNil(r.t, "the leader moves", func() error {
			_, electErr := elect.RequestWith(r.t.Context(), r.kafka.Client)
			got, err := r.describe(topic, p)
			if err == nil && (got.Leader != replicas[0] || len(got.ISR) != len(replicas)) {
				err = fmt.Errorf("it is %+v", got)
			}
			return errors.Join(electErr, err)
		})
	}
}

func (r apacheRig) awaitLeader(topic string, partition int, want int32) {
	r.t.Helper()
	testbed.EventuallyNil(r.t, fmt.Sprint("broker ", want, " leads"), func() error {
		got, err := r.describe(topic, partition)
		if err == nil && got.Leader != want {
			return fmt.Errorf("it is %+v", got)
		}
		return err
	})
}

// limitFetches sets the quota of the connector's client id, in bytes a second, or removes it.
func (r apacheRig) limitFetches(rate *float64) {
	r.t.Helper()
	op := kmsg.AlterClientQuotasRequestEntryOp{Key: "consumer_byte_rate", Remove: rate == nil}
	if rate != nil {
		op.Value = *rate
	}
	request := kmsg.NewPtrAlterClientQuotasRequest()
	request.Entries = []kmsg.AlterClientQuotasRequestEntry{{
		Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "client-id", Name: &r.name}},
		Ops:    []kmsg.AlterClientQuotasRequestEntryOp{op},
	}}
	response, err := request.RequestWith(r.t.Context(), r.kafka.Client)
	r.must(err)
	r.must(kerr.ErrorForCode(response.Entries[0].ErrorCode))
}

// send produces a partition's next messages.
func (r apacheRig) send(topic string, partition, count int) {
	r.t.Helper()
	records := r.load.next(stream{streamName(topic, partition), topic, partition, count})
	r.must(r.load.produce(r.t.Context(), r.kafka, records))
}

func TestThreeApacheKafkaBrokers(t *testing.T) {
	testbed.Slow(t)
	const partitions = 6
	// These are the partitions of a second topic, which loses records. One has committed those records, and the other
	// has them in a pending batch.
	const committed, pending = 0, 1
	r := newApacheRig(t, partitions)
	lossy := r.kafka.Topic(t, 2, "unclean.leader.election.enable=true")
	r.assignReplicas(lossy, 2, 2, 3)
	r.send(lossy, committed, 100)
	r.send(lossy, pending, 100)
	r.config["topics"] += "," + lossy
	r.config["kafka.client.id"] = r.name
	r.config["kafka.rack"] = "rack3"
	r.assignReplicas(r.topic, partitions, 1, 2, 3)
	via := r.start(2).workers[0]

	// Broker 3 leads nothing, so only fetches from a follower can be throttled there.
	r.limitFetches(new(2000.0))
	r.awaitState(via, "RUNNING", "throttling this connector: broker "+r.kafka.Addrs[2])
	rows := r.rows()
	testbed.Eventually(t, "loading goes on under the quota", func() bool { return r.rows() >= rows+150 })
	r.limitFetches(nil)
	r.awaitCaughtUp()

	// Leaders move under load, first by reassignment and then because a broker stops.
	for _, replicas := range [][]int32{{1, 2, 3}, {2, 3, 1}, {3, 1, 2}} {
		r.assignReplicas(r.topic, partitions, replicas...)
		r.awaitCaughtUp()
	}
	_ = r.nodes[3].Stop() // Java's exit code reports the signal.
	r.awaitCaughtUp()

	// Broker 2 alone gets offsets 100-199.
	r.send(lossy, committed, 100)
	testbed.Eventually(t, "they are committed", func() bool {
		list, _ := via.Partitions(t.Context(), r.name)
		return slices.ContainsFunc(list, func(p workertest.Partition) bool {
			return p.Topic == lossy && p.Partition == committed && p.Offset == 200
		})
	})
	r.inserts.Inject(chtest.Always, chtest.Swallow)
	r.send(lossy, pending, 100)
	testbed.Eventually(t, "a batch of them has failed", func() bool {
		for _, b := range r.pendingBatches(t.Context(), via) {
			for _, covered := range b.Ranges {
				if covered.Topic == lossy && covered.Partition == pending && b.Error != "" {
					return true
				}
			}
		}
		return false
	})

	r.nodes[2].Kill()
	r.must(r.nodes[3].Restart(t.Context()))
	r.load.lose(lossy, committed, 100, math.MaxInt64, map[string]int{streamName(lossy, committed): 200})
	r.load.lose(lossy, pending, 100, math.MaxInt64, nil)
	for _, p := range []int{committed, pending} {
		r.awaitLeader(lossy, p, 3)
		r.send(lossy, p, 300)
	}
	r.inserts.Heal()

	for _, p := range []int{committed, pending} {
		testbed.EventuallyNil(t, "the gap is named", func() error {
			list, err := via.Partitions(t.Context(), r.name)
			if !slices.ContainsFunc(list, func(got workertest.Partition) bool {
				return got.Topic == lossy && got.Partition == p && got.State == "FAILED" &&
					strings.Contains(got.Error, "go on at offset 100")
			}) {
				return errors.Join(fmt.Errorf("the partitions are %+v", list), err)
			}
			return nil
		})
		early := r.db.Int(fmt.Sprintf("SELECT count() FROM events WHERE stream = '%s' AND number >= 200",
			streamName(lossy, p)))
		if early > 0 {
			t.Fatalf("%d new records were loaded before the gap was accepted", early)
		}
		r.must(via.Call(t.Context(), http.MethodPost, skipPath(r.name, lossy, p), nil, nil))
	}
	r.verify()
}
