package admin_test

import (
	"testing"
	"time"

	"millrace/coordinator"
	"millrace/internal/testbed"
	"millrace/internal/topic"
	"millrace/worker/api"
	"millrace/worker/audit"
)

func TestOffsetsChangeOnlyWhileStopped(t *testing.T) {
	f := newFixture(t)
	ctx := t.Context()
	alter := func(partition int32, offset int64) error {
		p := topic.Partition{Topic: f.topic, Number: partition}
		return f.AlterOffsets(ctx, f.name, []api.ParsedOffset{{Partition: p, Offset: &offset}})
	}
	testbed.Must(t, f.create(f.name))
	f.send(`{"id": 1}`, `{"id": 2}`, `{"id": 3}`)
	f.awaitRows(3)
	wantReason(t, alter(0, 1), api.Invalid, "STOPPED")

	f.stop()
	wantReason(t, alter(0, 4), api.Invalid, "give one from 0 to 3")
	wantReason(t, alter(1, 0), api.Invalid, "does not exist")
	testbed.Must(t, alter(0, 1))
	offsets, err := f.Offsets(ctx, f.name)
	testbed.Must(t, err)
	if len(offsets.Offsets) != 1 || string(offsets.Offsets[0].Offset) != `{"kafka_offset":1}` {
		t.Errorf("the offsets are %s", offsets)
	}
	testbed.Must(t, f.SetTarget(ctx, f.name, coordinator.Running))
	f.awaitRows(5)

	f.stop()
	testbed.Must(t, f.ResetOffsets(ctx, f.name))
	offsets, err = f.Offsets(ctx, f.name)
	if err != nil || len(offsets.Offsets) > 0 {
		t.Errorf("after a reset the offsets are %s (%v)", offsets, err)
	}
}

func TestASkippedRecordIsListedAuditedAndReplayed(t *testing.T) {
	f := newFixture(t)
	ctx := t.Context()
	testbed.Must(t, f.create(f.name))
	f.send(`{"id": -1}`, `{"id": 2}`)
	testbed.Eventually(t, "the partition fails", func() bool {
		partitions, err := f.Partitions(ctx, f.name, true)
		return err == nil && len(partitions) == 1 && partitions[0].State == api.Failed
	})
	wantReason(t, f.Skip(ctx, f.name, topic.Partition{Topic: "other"}), api.NotFound, "does not load")
	testbed.Must(t, f.Skip(ctx, f.name, topic.Partition{Topic: f.topic}))
	f.awaitRows(1)
	f.stop()
	wantReason(t, f.Skip(ctx, f.name, topic.Partition{Topic: f.topic}), api.Conflict, "resume the connector")

	deadLetters, err := f.DeadLetters(ctx, f.name, 0, 10)
	testbed.Must(t, err)
	if len(deadLetters) != 1 || deadLetters[0].Column != "id" || *deadLetters[0].Value.Text != `{"id": -1}` {
		t.Fatalf("the dead letters are %+v", deadLetters)
	}
	report, err := f.Audit(ctx, f.name, func(audit.Report) {})
	if err != nil || !report.OK || report.Rows != 1 || report.DeadLetters != 1 {
		t.Errorf("the audit gives %+v (%v)", report, err)
	}

	replay, err := f.Replay(ctx, f.name)
	if err != nil || replay != (api.Replay{From: 0, To: 1}) {
		t.Fatalf("the replay covers %+v (%v)", replay, err)
	}
	testbed.Must(t, f.SetTarget(ctx, f.name, coordinator.Running))
	testbed.Eventually(t, "the record fails again, and becomes a new dead letter", func() bool {
		deadLetters, err := f.DeadLetters(ctx, f.name, 0, 10)
		return err == nil && len(deadLetters) == 1 && deadLetters[0].Replays == 1
	})
}

func TestCommandsNameWhatIsMissing(t *testing.T) {
	f := newFixture(t)
	ctx := t.Context()
	testbed.Must(t, f.create(f.name))
	wantReason(t, f.Resolve(ctx, f.name, "x", api.ResolveRequest{Action: "guess"}), api.Invalid, "is none of")
	wantReason(t, f.Resolve(ctx, f.name, "x", api.ResolveRequest{Action: "resend"}), api.NotFound, "no pending batch")
	wantReason(t, f.Restart(ctx, "absent"), api.NotFound, "absent")
	wantReason(t, f.Drain(ctx, "b", true), api.NotFound, "not a member")
	_, err := f.Rebalance(ctx, "absent", true)
	wantReason(t, err, api.NotFound, "absent")
}

func TestAWorkerThatDoesNotAnswerIsNamed(t *testing.T) {
	f := newFixture(t)
	ctx := t.Context()
	_, err := f.worker.Cluster().Join(ctx, "b", coordinator.Member{Address: "127.0.0.1:2"}, time.Minute)
	testbed.Must(t, err)
	wantReason(t, f.Drain(ctx, "b", true), api.Unavailable, "worker b is unreachable (no route to host)")
	testbed.Eventually(t, "worker a leads", func() bool { return f.View(ctx, api.Query{}).Cluster().Leader == "a" })
	_, err = f.Rebalance(ctx, "", true)
	wantReason(t, err, api.Conflict, "the load of worker b is unknown")
	workers := f.View(ctx, api.Query{}).Cluster().Workers
	if len(workers) != 2 || workers[0].Unreachable || !workers[1].Unreachable {
		t.Errorf("the workers are %+v", workers)
	}
}
