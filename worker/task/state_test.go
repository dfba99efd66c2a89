package task

import (
	"errors"
	"slices"
	"testing"

	"millrace/coordinator"
)

var errCause = errors.New("a cause")

func TestWhatEachBatchStateMeans(t *testing.T) {
	type meaning struct{ attempting, recorded, pastFirstAttempt bool }
	for state, want := range map[batchState]meaning{
		preparing: {attempting: true},
		sending:   {attempting: true, recorded: true},
		held:      {recorded: true, pastFirstAttempt: true},
		resending: {attempting: true, recorded: true, pastFirstAttempt: true},
		committed: {},
		withdrawn: {},
	} {
		b := &batch{state: state}
		if got := (meaning{b.isAttempting(), b.isRecorded(), b.isPastFirstAttempt()}); got != want {
			t.Errorf("state %d: got %+v, want %+v", state, got, want)
		}
	}
}

func TestBatchTransitions(t *testing.T) {
	end := func(err error) func(*batch) { return func(b *batch) { b.endAttempt(err) } }
	for _, c := range []struct {
		name    string
		from    batchState
		write   writeState
		partial bool
		event   func(*batch)
		want    batchState
		wantErr error
	}{
		{name: "recorded", from: preparing, event: (*batch).record, want: sending},
		{name: "nothing to send", from: preparing, event: end(nil), want: committed},
		{name: "a check fails", from: preparing, event: end(errCause), want: withdrawn},
		{name: "landed", from: sending, partial: true, event: end(nil), want: committed},
		{name: "rejected", from: sending, event: end(errCause), want: withdrawn},
		{name: "no reply", from: sending, write: noReply, event: end(errCause), want: held, wantErr: errCause},
		{name: "another block landed", from: sending, partial: true, event: end(errCause), want: held, wantErr: errCause},
		{name: "retried", from: held, write: maybeLanded, event: (*batch).beginResend, want: resending},
		{name: "resent", from: resending, partial: true, event: end(nil), want: committed},
		{name: "fails again", from: resending, write: maybeLanded, event: end(errCause), want: held, wantErr: errCause},
		{name: "no error to show", from: resending, write: maybeLanded, event: end(retryNow{errCause}), want: held},
		{name: "all blocks renewed", from: resending, event: end(retryNow{errCause}), want: withdrawn},
	} {
		b := &batch{
			Batch:  coordinator.Batch{Partial: c.partial},
			state:  c.from,
			blocks: []*block{{blockState: blockState{write: c.write}}},
		}
		c.event(b)
		if b.state != c.want || !errors.Is(b.err, c.wantErr) {
			t.Errorf("%s: got state %d and %v, want %d and %v", c.name, b.state, b.err, c.want, c.wantErr)
		}
	}
}

func TestBlockTransitions(t *testing.T) {
	b := &batch{}
	putInDoubt := func(k *block) { k.putInDoubt(errCause) }
	var (
		fresh         = blockState{}
		failed        = blockState{write: maybeLanded}
		unanswered    = blockState{write: noReply}
		doubted       = blockState{write: maybeLanded, resend: inDoubt, doubt: errCause}
		doubtedButNew = blockState{resend: inDoubt, doubt: errCause}
		forced        = blockState{write: maybeLanded, resend: forcedResend}
		unverified    = blockState{write: maybeLanded, verify: awaitingVerification}
	)
	for _, c := range []struct {
		name     string
		from     blockState
		event    func(*block)
		want     blockState
		newToken bool
	}{
		{"an error", fresh, (*block).gotError, failed, false},
		{"an error after no reply", unanswered, (*block).gotError, unanswered, false},
		{"no reply", fresh, (*block).gotNoReply, unanswered, false},
		{"no reply after an error", failed, (*block).gotNoReply, unanswered, false},
		{"a guard", unanswered, (*block).guardStored, failed, false},
		{"a guard touches nothing", fresh, (*block).guardStored, fresh, false},
		{"always rejected", unanswered, (*block).alwaysRejected, fresh, false},
		{"a doubt lasts until the next check", doubted, (*block).alwaysRejected, doubtedButNew, false},
		{"unsafe", failed, putInDoubt, doubted, false},
		{"safe after all", doubted, (*block).clearDoubt, failed, false},
		{"safe and forced", forced, (*block).clearDoubt, forced, false},
		{"forced", doubted, (*block).forceResend, forced, false},
		{"forced only once", forced, (*block).useForcedResend, failed, false},
		{"never forced", doubted, (*block).useForcedResend, doubted, false},
		{"acknowledged under an unsafe token", doubted, (*block).awaitVerification, unverified, false},
		{"its inserts are over", unanswered, (*block).insertsAreOver, failed, false},
		{"renewed in doubt", doubted, b.renew, fresh, true},
		{"renewed after no reply", unanswered, b.renew, fresh, true},
		{"renewed before verification", unverified, b.renew, fresh, true},
		{"renewed and forced", forced, b.renew, blockState{resend: forcedResend}, true},
	} {
		k := &block{blockState: c.from}
		c.event(k)
		if k.blockState != c.want || (k.Token != "") != c.newToken {
			t.Errorf("%s: got %+v with token %q, want %+v", c.name, k.blockState, k.Token, c.want)
		}
	}
}

func TestABatchThatIsTakenOverMayStillLand(t *testing.T) {
	b, err := batchFromJournal(coordinator.Batch{Blocks: []coordinator.Block{{DedupState: []byte("{}")}}})
	if err != nil {
		t.Fatal(err)
	}
	if b.state != resending || b.blocks[0].write != noReply || b.canWithdraw() {
		t.Errorf("the batch is in state %d, and its block in %+v", b.state, b.blocks[0].blockState)
	}
}

func TestALandedBlockLeavesItsBatchWhichCannotBeWithdrawn(t *testing.T) {
	first, second := &block{}, &block{}
	before := []*block{first, second}
	b := &batch{blocks: before}
	b.landed(first)
	if !slices.Equal(b.blocks, []*block{second}) || b.canWithdraw() {
		t.Errorf("%d blocks are left, and Partial is %v", len(b.blocks), b.Partial)
	}
	if !slices.Equal(before, []*block{first, second}) {
		t.Error("the list that a resend loops over has changed")
	}
}
