package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/etcdtest"
	"millrace/internal/testbed/kafkatest"
	"millrace/internal/testbed/workertest"
)

const idTable = "(id UInt64) " + mergeTree

// secondConnector returns a rig for another connector of the same worker, which is not stored yet.
func (r *rig) secondConnector(pairs ...string) *rig {
	other := *r
	other.name = testbed.Unique("second")
	other.config = r.with(pairs...)
	return &other
}

// storeAndLoad stores the connector, and has it load the ids 0 to 19.
func (r *rig) storeAndLoad() *rig {
	r.t.Helper()
	r.store()
	r.fill(0, 20)
	r.checkEachOnce(20)
	return r
}

func (r *rig) delete() {
	r.t.Helper()
	testbed.Must(r.t, r.worker.Delete(r.t.Context(), r.name))
}

// storeRefused checks that storing the config with some keys changed fails with an error that has all the given
// texts.
func (r *rig) storeRefused(pairs []string, words ...string) {
	r.t.Helper()
	err := r.worker.Update(r.t.Context(), r.name, r.with(pairs...))
	refusal, ok := errors.AsType[*workertest.StatusError](err)
	for _, word := range words {
		if !ok || refusal.Code != http.StatusBadRequest || !strings.Contains(refusal.Body, word) {
			r.t.Fatalf("got %v, want a refusal with %q", err, word)
		}
	}
}

func (r *rig) overlapRefused(other *rig, pairs ...string) {
	r.t.Helper()
	r.storeRefused(pairs, "overlap=allow", "start.from=connector:"+other.name)
}

func (r *rig) connectorSays(state, words string) {
	r.t.Helper()
	testbed.EventuallyNil(r.t, "the connector is "+state+" with "+words, func() error {
		status, err := r.worker.Status(r.t.Context(), r.name)
		if err == nil && (status.Connector.State != state || !strings.Contains(status.Connector.Trace, words)) {
			return fmt.Errorf("%+v", status)
		}
		return err
	})
}

func TestASecondConnectorForATopicAndTableIsRefused(t *testing.T) {
	testbed.Slow(t)
	r := newRig(t, idTable).storeAndLoad()
	r.db.Exec("CREATE TABLE other "+idTable, "CREATE TABLE a_t "+idTable)
	b := r.secondConnector()
	b.overlapRefused(r)
	b.overlapRefused(r, "clickhouse.url", r.db.URL)
	b.overlapRefused(r, "topics", "", "topics.regex", r.topic+".*")
	b.overlapRefused(r, "clickhouse.table", "{field.table}")

	var validation struct {
		Errors int `json:"error_count"`
	}
	config := b.with("name", b.name, "connector.class", "ClickHouseSink")
	testbed.Must(t,
		r.worker.Call(t.Context(), http.MethodPut, "/connector-plugins/ClickHouseSink/config/validate", config, &validation))
	if validation.Errors != 1 {
		t.Errorf("validation finds %d errors", validation.Errors)
	}

	// An update can create the overlap, by changing either the table or the topics.
	b.store("clickhouse.table", "other")
	b.overlapRefused(r, "clickhouse.table", "t")
	c := r.secondConnector("topics", r.kafka.Topic(t, 1))
	c.store()
	c.overlapRefused(r, "topics", c.config["topics"]+","+r.topic)

	routed := r.secondConnector("clickhouse.table", "a_{field.table}", "errors.tolerance", "all")
	routed.store()
	r.secondConnector().overlapRefused(routed, "clickhouse.table", "a_t")
	r.checkEachOnce(20)

	allowed := r.secondConnector("overlap", "allow")
	allowed.store()
	allowed.checkFinalRows("SELECT count() FROM t", "40")
	r.store("batch.max.ms", "60")
}

func TestAPairThatRunsGoesOnAndSaysSo(t *testing.T) {
	r := newRig(t, idTable).storeAndLoad()
	b := r.secondConnector("overlap", "allow")
	b.store()
	b.store("overlap", "")
	r.connectorSays("RUNNING", "connector "+b.name+" loads topic "+r.topic)
	b.connectorSays("RUNNING", "connector "+r.name+" loads topic "+r.topic)
	r.fill(20, 40)
	r.awaitDrained()
	b.checkFinalRows("SELECT count() FROM t", "80")
}

func TestADeletedConnectorStillCounts(t *testing.T) {
	r := newRig(t, idTable).storeAndLoad()
	r.delete()
	b := r.secondConnector()
	b.overlapRefused(r)

	// The connector can be created again under its own name. A reset of its offsets removes no row from the table.
	r.store()
	r.command("stop", "STOPPED")
	call[any](r, http.MethodDelete, "/offsets", "")
	r.delete()
	b.overlapRefused(r)
	b.storeRefused([]string{"start.from", "connector:" + r.name}, "has no offsets")

	r.db.Exec("DROP TABLE t SYNC", "CREATE TABLE t "+idTable, "INSERT INTO t VALUES (20)")
	b.store()
	b.checkEachOnce(21)

	b.delete()
	testbed.Must(t, r.kafka.DeleteTopic(t.Context(), r.topic))
	testbed.EventuallyNil(t, "the topic is back", func() error { return r.kafka.CreateTopic(t.Context(), r.topic, 4) })
	r.kafka.Client.PurgeTopicsFromClient(r.topic)
	r.fill(21, 30)
	c := r.secondConnector()
	testbed.EventuallyNil(t, "the new topic is taken", func() error {
		return r.worker.Create(t.Context(), c.name, c.config)
	})
	c.checkEachOnce(30)
}

func TestATableThatWasCreatedAgainUnderAConnectorCounts(t *testing.T) {
	r := newRig(t, idTable)
	r.store()
	r.db.Exec("DROP TABLE t SYNC", "CREATE TABLE t "+idTable, "CREATE TABLE other "+idTable)
	r.fill(0, 20)
	r.checkEachOnce(20)
	b := r.secondConnector()
	b.overlapRefused(r)
	// Its offsets now move on without this table, so taking them over would leave rows out.
	r.store("clickhouse.table", "other")
	b.storeRefused(nil, "overlap=allow", "may lie beyond")
	r.delete()
	b.storeRefused(nil, "overlap=allow", "may lie beyond")
}

func TestAConnectorGoesOnFromAnother(t *testing.T) {
	r := newRig(t, idTable).storeAndLoad()
	b := r.secondConnector("start.from", "connector:"+r.name, "kafka.group", "connect-"+r.name)
	b.storeRefused(nil, "is not STOPPED")
	b.storeRefused([]string{"start.from", "connector:nobody"}, "no connector, existing or deleted, is named nobody")
	r.command("stop", "STOPPED")
	r.fill(20, 40)
	b.store()
	b.checkEachOnce(40)

	testbed.Must(t, r.worker.SendCommand(t.Context(), r.name, "resume"))
	r.connectorSays("FAILED", "connector "+b.name+" loads topic "+r.topic)
	r.delete()
	r.overlapRefused(b)
	r.secondConnector().overlapRefused(b, "start.from", "connector:"+r.name)

	// The first takes the topic back, though it has older offsets of its own.
	b.delete()
	r.overlapRefused(b)
	r.fill(40, 60)
	r.store("start.from", "connector:"+b.name)
	r.checkEachOnce(60)
}

func TestAConnectorThatAllowsOverlapDoesNotLoadWhatItHandedOver(t *testing.T) {
	r := newRig(t, idTable)
	r.config = r.with("overlap", "allow")
	r.storeAndLoad()
	r.command("stop", "STOPPED")
	b := r.secondConnector("start.from", "connector:"+r.name)
	b.store()
	r.fill(20, 40)
	b.checkEachOnce(40)
	testbed.Must(t, r.worker.SendCommand(t.Context(), r.name, "resume"))
	r.connectorSays("FAILED", "connector "+b.name+" has taken topic "+r.topic+" over")

	r.command("stop", "STOPPED")
	b.command("stop", "STOPPED")
	r.store("start.from", "connector:"+b.name)
	r.fill(40, 60)
	r.command("resume", "RUNNING")
	r.checkEachOnce(60)
}

func TestATopicThatAPatternMatchesLaterWaits(t *testing.T) {
	r := newRig(t, idTable)
	later := r.topic + "_later"
	r.config = r.with("topics", "", "topics.regex", r.topic+".*")
	r.storeAndLoad()
	r.command("stop", "STOPPED")
	testbed.Must(t, r.kafka.CreateTopic(t.Context(), later, 1))
	b := r.secondConnector("topics", later, "topics.regex", "")
	testbed.EventuallyNil(t, "the topic is known", func() error { return r.worker.Create(t.Context(), b.name, b.config) })
	r.kafka.Send(t, later, 0, `{"id": 20}`)
	b.awaitDrained()

	testbed.Must(t, r.worker.SendCommand(t.Context(), r.name, "resume"))
	r.connectorSays("FAILED", "topic "+later+" is not loaded: connector "+b.name+" loads")
	r.store("batch.max.ms", "60")
	r.fill(21, 40)
	r.checkEachOnce(40)
}

func TestOfConnectorsThatAreCreatedTogetherOneIsStored(t *testing.T) {
	t.Parallel()
	flags := []string{"--etcd", etcdtest.NewCluster(t, 1).URLs()}
	r := newRigOn(t, chtest.NewDB(t), kafkatest.Shared(t), idTable, flags...)
	workers := []*workertest.Worker{r.worker, workertest.New(t, append(flags, "--kafka", r.kafka.Brokers())...)}
	errs := make([]error, 6)
	var creations sync.WaitGroup
	for i := range errs {
		creations.Go(func() { errs[i] = workers[i%2].Create(t.Context(), fmt.Sprint(r.name, "_", i), r.config) })
	}
	creations.Wait()
	stored := 0
	for _, err := range errs {
		if err == nil {
			stored++
		} else if !strings.Contains(err.Error(), "overlap=allow") {
			t.Error(err)
		}
	}
	if stored != 1 {
		t.Errorf("%d connectors were stored", stored)
	}
}

func TestTheSameNamesOnOtherServersAreNoOverlap(t *testing.T) {
	r := newRig(t, idTable).storeAndLoad()
	brokers := kafkatest.NewFake(t, 1)
	testbed.Must(t, brokers.CreateTopic(t.Context(), r.topic, 1))
	r.secondConnector("kafka.brokers", brokers.Brokers()).store()

	elsewhere := chtest.New(t, chtest.Options{}).NewDB(t)
	elsewhere.Exec("CREATE DATABASE "+r.db.Name, "CREATE TABLE "+r.db.Name+".t "+idTable)
	r.secondConnector("clickhouse.url", elsewhere.URL).store()
}

func TestReplicasAreOneTable(t *testing.T) {
	t.Parallel()
	replicas := chtest.NewReplicas(t)
	r := newRigOn(t, replicas[0], kafkatest.Shared(t), "")
	create := func() {
		replicas.Exec("CREATE TABLE t (id UInt64) ENGINE " + chtest.Replicated + " ORDER BY id")
	}
	create()
	r.storeAndLoad()
	b := r.secondConnector("clickhouse.url", replicas[1].URL)
	b.overlapRefused(r)
	r.delete()
	b.overlapRefused(r)
	// The embedded engine has no system.zookeeper, without which a new table at the same path counts as the old one.
	if !replicas.CanFetch() {
		return
	}
	for _, db := range replicas {
		db.Exec("DROP TABLE t SYNC")
	}
	create()
	b.store()
}
