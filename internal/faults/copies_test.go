package faults

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"millrace/connectors/kafka"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/kafkatest"
	"millrace/internal/testbed/workertest"
	"millrace/internal/topic"
)

const (
	plainColumns  = "number Int64"
	originColumns = "number Int64, _partition UInt32, _offset UInt64"
)

// folders is one connector, and workers that each run it from a data folder of their own.
type folders struct {
	*rig
	fake *kafkatest.Fake
	sent int
}

func newFolders(t *testing.T, columns string) *folders {
	t.Parallel()
	fake, db := kafkatest.NewFake(t, 1), chtest.NewDB(t)
	db.Exec("CREATE TABLE events (" + columns + ") ENGINE MergeTree ORDER BY number " + chtest.Window)
	r := &rig{t: t, name: "c", topic: fake.Topic(t, 2), kafka: fake.Cluster, db: db, inserts: chtest.NewProxy(t, db.URL)}
	r.config = map[string]string{
		"topics": r.topic, "batch.max.ms": "50", "clickhouse.url": r.inserts.URL, "clickhouse.database": db.Name,
		"clickhouse.table": "events",
	}
	return &folders{rig: r, fake: fake}
}

// first starts a worker on a new folder, and has it load 100 messages.
func (f *folders) first() *workertest.Worker {
	w := workertest.New(f.t, "--kafka", f.kafka.Brokers())
	f.must(w.Create(f.t.Context(), f.name, f.config))
	f.send(100)
	f.awaitCommitted(w)
	return w
}

// copyOf returns a worker, not yet started, on a copy of a worker's folder.
func (f *folders) copyOf(w *workertest.Worker) *workertest.Worker {
	other, err := workertest.Prepare("--kafka", f.kafka.Brokers())
	f.must(err)
	other.CloseAfter(f.t)
	f.must(os.CopyFS(filepath.Join(other.Dir, "data"), os.DirFS(filepath.Join(w.Dir, "data"))))
	return other
}

func (f *folders) send(n int) {
	f.must(f.kafka.Fill(f.t.Context(), f.topic, 2, f.sent, f.sent+n, func(i int) []byte {
		return stream{name: "a"}.record(i).Value
	}))
	f.sent += n
}

// awaitCommitted waits until a worker has committed every message.
func (f *folders) awaitCommitted(w *workertest.Worker) {
	f.t.Helper()
	testbed.Eventually(f.t, "all is committed", func() bool { return f.committed(w) == f.sent })
}

func (f *folders) committed(w *workertest.Worker) (sum int) {
	partitions, _ := w.Partitions(f.t.Context(), f.name)
	for _, p := range partitions {
		sum += int(p.Offset)
	}
	return sum
}

func (f *folders) failed(w *workertest.Worker) bool {
	status, _ := w.Status(f.t.Context(), f.name)
	return slices.ContainsFunc(append(status.Tasks, status.Connector), func(s workertest.State) bool {
		return s.State == "FAILED"
	})
}

// checkOnlyOneLoads sends more, and checks that one of two workers loads it while the other says why it does not.
func (f *folders) checkOnlyOneLoads(a, b *workertest.Worker, why string) {
	f.t.Helper()
	f.send(100)
	testbed.Eventually(f.t, "one loads and the other waits", func() bool {
		a, b = b, a
		return f.committed(a) == f.sent && f.failed(b)
	})
	f.awaitState(b, "FAILED", why)
	f.send(100)
	f.awaitCommitted(a)
	f.eachOnce(f.sent)
}

func (f *folders) eachOnce(n int) {
	f.t.Helper()
	if rows, distinct := f.rows(), f.db.Int("SELECT uniqExact(number) FROM events"); rows != n || distinct != n {
		f.t.Fatalf("the table has %d rows of %d messages, want %d", rows, distinct, n)
	}
}

func (f *folders) deleteCommits() {
	group := kafka.Open(kafka.Options{Brokers: f.kafka.Addrs, Group: "connect-" + f.name})
	defer group.Close()
	f.must(group.ForgetOffsets(f.t.Context(), []topic.Partition{{Topic: f.topic}, {Topic: f.topic, Number: 1}}))
}

func TestOnlyOneOfTwoCopiesOfAFolderLoads(t *testing.T) {
	testbed.Slow(t)
	f := newFolders(t, plainColumns)
	original := f.first()
	f.must(original.Stop())
	other := f.copyOf(original)
	f.must(original.Launch())
	f.must(other.Restart(t.Context()))
	f.checkOnlyOneLoads(original, other, "copy of this data folder")
}

func TestACopyThatStartsBesideItsOriginalLoadsAloneOrNotAtAll(t *testing.T) {
	testbed.Slow(t)
	f := newFolders(t, plainColumns)
	original := f.first()
	other := f.copyOf(original)
	f.must(other.Restart(t.Context()))
	f.checkOnlyOneLoads(original, other, "copy of this data folder")
}

// Both clusters read the empty group, and one's commit arrives only after the other has loaded.
func TestOfTwoClustersThatCreateAConnectorTogetherOneLoads(t *testing.T) {
	testbed.Slow(t)
	f := newFolders(t, plainColumns)
	var commits atomic.Int64
	loaded := make(chan struct{})
	f.fake.Hooks.ControlKey(int16(kmsg.OffsetCommit), func(kmsg.Request) (kmsg.Response, error, bool) {
		f.fake.Hooks.KeepControl()
		if commits.Add(1) == 1 {
			f.fake.Hooks.SleepControl(func() { <-loaded })
		}
		return nil, nil, false
	})
	release := sync.OnceFunc(func() { close(loaded) })
	defer release()
	f.send(100)
	slow, quick := workertest.New(t, "--kafka", f.kafka.Brokers()), workertest.New(t, "--kafka", f.kafka.Brokers())
	f.must(slow.Create(t.Context(), f.name, f.config))
	testbed.Eventually(t, "the first commit is held", func() bool { return commits.Load() > 0 })
	f.must(quick.Create(t.Context(), f.name, f.config))
	f.awaitCommitted(quick)
	release()
	f.checkOnlyOneLoads(slow, quick, "another Millrace cluster")
}

func TestABackupFromJustBeforeAKillDoesNotLoadAgain(t *testing.T) {
	testbed.Slow(t)
	f := newFolders(t, plainColumns)
	original := f.first()
	backup := f.copyOf(original)
	gate := chtest.NewGate(t)
	f.inserts.Inject(1, gate.HoldReply)
	f.send(1)
	testbed.Eventually(t, "a row lands", func() bool { return gate.Held() > 0 })
	original.Kill()
	gate.Open()

	f.must(backup.Restart(t.Context()))
	f.awaitState(backup, "FAILED", "restored from a backup")
	f.eachOnce(101)

	// The worker on the current folder goes on without an operator's help.
	f.must(original.Restart(t.Context()))
	f.send(99)
	f.awaitCommitted(original)
	f.eachOnce(200)
}

func TestABatchInABackupIsNotSentOverWhatWasLoadedSince(t *testing.T) {
	testbed.Slow(t)
	f := newFolders(t, plainColumns)
	original := f.first()
	gate := chtest.NewGate(t)
	f.inserts.Inject(1, gate.HoldReply)
	f.send(1)
	testbed.Eventually(t, "a row lands", func() bool { return gate.Held() > 0 })
	backup := f.copyOf(original)
	gate.Open()
	f.send(99)
	f.awaitCommitted(original)
	f.must(original.Stop())

	f.must(backup.Restart(t.Context()))
	f.awaitState(backup, "FAILED", "restored from a backup")
	f.command(backup, "stop")
	f.awaitState(backup, "STOPPED", "")
	f.eachOnce(200)
}

func TestALostCommitDoesNotLetABackupLoad(t *testing.T) {
	testbed.Slow(t)
	for name, columns := range map[string]string{"with origin columns": originColumns, "without": plainColumns} {
		t.Run(name, func(t *testing.T) {
			f := newFolders(t, columns)
			original := f.first()
			f.must(original.Stop())
			backup := f.copyOf(original)
			f.must(original.Restart(t.Context()))
			f.send(100)
			f.awaitCommitted(original)
			f.must(original.Stop())
			f.deleteCommits()

			f.must(backup.Restart(t.Context()))
			f.awaitState(backup, "FAILED", "lost this connector's commit")
			// Pausing and resuming does not restore the lost commits.
			f.command(backup, "pause")
			f.awaitState(backup, "PAUSED", "lost this connector's commit")
			f.command(backup, "resume")
			f.awaitState(backup, "FAILED", "lost this connector's commit")
			f.eachOnce(200)

			f.command(backup, "stop")
			f.awaitState(backup, "STOPPED", "")
			offsets := strings.ReplaceAll(`{"offsets": [
				{"partition": {"kafka_topic": "T", "kafka_partition": 0}, "offset": {"kafka_offset": 100}},
				{"partition": {"kafka_topic": "T", "kafka_partition": 1}, "offset": {"kafka_offset": 100}}]}`, "T", f.topic)
			if code, reply, err := backup.Raw(t.Context(), "PATCH", "/connectors/c/offsets", []byte(offsets)); code != 200 {
				t.Fatalf("%d %s: %v", code, reply, err)
			}
			f.command(backup, "resume")
			f.send(100)
			f.awaitCommitted(backup)
			f.eachOnce(300)
		})
	}
}

func TestLostCommitsNeedNoOperatorWhereNothingCanHaveBeenLoaded(t *testing.T) {
	testbed.Slow(t)
	f := newFolders(t, plainColumns)
	w := f.first()
	f.deleteCommits()
	f.send(100)
	f.awaitCommitted(w)

	f.must(w.Stop())
	f.deleteCommits()
	f.must(w.Restart(t.Context()))
	group := kafka.Open(kafka.Options{Brokers: f.kafka.Addrs, Group: "connect-" + f.name})
	defer group.Close()
	testbed.Eventually(t, "the commits are back", func() bool {
		now, err := group.Group(t.Context(), []topic.Partition{{Topic: f.topic}})
		return err == nil && len(now.Commits) > 0
	})
	f.send(100)
	f.awaitCommitted(w)

	f.update(w, "kafka.group", "another")
	f.send(100)
	f.awaitCommitted(w)
	f.eachOnce(400)
}

func TestLostCommitsNeedNoOperatorWhereTheTableShowsNothingFurther(t *testing.T) {
	testbed.Slow(t)
	f := newFolders(t, originColumns)
	w := f.first()
	f.must(w.Stop())
	f.deleteCommits()
	f.send(100)
	f.must(w.Restart(t.Context()))
	f.awaitCommitted(w)
	f.eachOnce(200)
}

func TestOffsetsOutOfABackupAreNotTakenOver(t *testing.T) {
	testbed.Slow(t)
	f := newFolders(t, plainColumns)
	ctx, original := t.Context(), f.first()
	restored := f.copyOf(original)
	f.send(100)
	f.awaitCommitted(original)
	original.Kill()
	f.must(restored.Restart(ctx))

	f.config["start.from"] = "connector:" + f.name
	refused := func() {
		t.Helper()
		testbed.Eventually(t, "the offsets are called out of date", func() bool {
			err := restored.Create(ctx, "renamed", f.config)
			if err == nil {
				t.Fatal("the connector was created")
			}
			return strings.Contains(err.Error(), "may be out of date")
		})
	}
	f.must(restored.SendCommand(ctx, f.name, "stop"))
	refused()
	f.must(restored.Delete(ctx, f.name))
	refused()
	f.eachOnce(200)
}
