package task

import (
	"crypto/rand"
	"slices"
	"time"
)

// This file has the states of batches and blocks, and every transition between them. No other file assigns these
// fields, and nothing here does I/O. Every transition is made under the task's lock: by the batch's goroutine, or
// by an operator's command while the batch is held. That goroutine may therefore read the states without the lock.

// batchState says how far a batch has come.
//
//	preparing ──record──▶ sending ──hold──▶ held ──beginResend──▶ resending
//	                                         ▲──────────hold──────────┘
//
// Every attempt can also end the batch, as committed or withdrawn. A batch from another run starts as resending.
type batchState uint8

const (
	// preparing batches are being checked and given their blocks. They are not in the journal and have sent nothing.
	preparing batchState = iota
	// sending batches are in their first attempt. From here on every journal write includes them, and no block is
	// sent before one has.
	sending
	// held batches have failed and cannot be withdrawn. They hold no memory, and wait for a retry or an operator.
	held
	// resending batches are in a later attempt, for which their records are fetched again.
	resending
	// committed batches have had all blocks and dead letters acknowledged. Their offsets have advanced.
	committed
	// withdrawn batches have failed without writing anything. Their records go into a new batch.
	withdrawn
)

// isAttempting reports whether the batch's goroutine is at work on it. Commands wait until it is not.
func (b *batch) isAttempting() bool {
	return b.state == preparing || b.state == sending || b.state == resending
}

// isRecorded reports whether the batch belongs in the journal.
func (b *batch) isRecorded() bool { return b.state == sending || b.isPastFirstAttempt() }

func (b *batch) isPastFirstAttempt() bool { return b.state == held || b.state == resending }

// canWithdraw reports whether the batch cannot have written anything.
func (b *batch) canWithdraw() bool {
	return !b.Partial && !slices.ContainsFunc(b.blocks, (*block).mayHaveLanded)
}

// record moves a batch from preparing to sending.
func (b *batch) record() { b.state = sending }

// takeOver is for a batch from the journal of an earlier run, whose inserts may even be running still.
func (b *batch) takeOver() {
	b.state = resending
	for _, k := range b.blocks {
		if !k.Untouched {
			k.gotNoReply()
		}
	}
}

// beginResend moves a batch from held to resending.
func (b *batch) beginResend() { b.state = resending }

// endAttempt moves a batch to committed, withdrawn or held after an attempt that ended with err.
func (b *batch) endAttempt(err error) {
	switch {
	case err == nil:
		b.state = committed
	case b.canWithdraw():
		b.state = withdrawn
	default:
		b.state = held
		if !isRetryNow(err) {
			b.err = err
		}
	}
}

// blockFailed follows the error of one block in a resend that goes on with others.
func (b *batch) blockFailed(err error) { b.err = err }

// forbidWithdrawal must be called, and the journal stored, before a dead letter is produced.
func (b *batch) forbidWithdrawal() { b.Partial = true }

// resolved clears a held batch's error once an operator has decided on it.
func (b *batch) resolved() { b.err = nil }

// A block has three states, which change independently of each other. It leaves its batch when it has landed.

// writeState says what the attempts so far may have written.
type writeState uint8

const (
	// untouched blocks have written nothing: each attempt stopped before the fence, or was rejected before any write.
	untouched writeState = iota
	// maybeLanded blocks may be in the table, whole or in part. Their ranges and their rows are frozen.
	maybeLanded
	// noReply is maybeLanded with an insert that got no reply, and so may still land late. The block is not sent
	// again before a late-insert guard is stored.
	noReply
)

// resendState says what decides whether a block that may have landed is sent again.
type resendState uint8

const (
	// checkedResend sends it if the tables still remember its token, or if the evidence shows which of them lack it.
	checkedResend resendState = iota
	// inDoubt means that the last check could not show a resend to be safe. Each attempt checks again.
	inDoubt
	// forcedResend means that an operator has asked for one resend without the check.
	forcedResend
)

// verifyState matters only for a block that is sent although its token cannot be relied on. A crash can keep a
// token and lose its rows, so ClickHouse may acknowledge such an insert and drop it as a repeat.
type verifyState uint8

const (
	// nothingToVerify means that no such insert has been acknowledged under the block's token.
	nothingToVerify verifyState = iota
	// awaitingVerification means that one has. The block stays pending until each table is shown to have it.
	awaitingVerification
)

// blockState is all the state of a block. The zero value describes a new block.
type blockState struct {
	write  writeState
	resend resendState
	verify verifyState
	// doubt says why a resend is not known to be safe. It is set if and only if resend is inDoubt.
	doubt error
}

func (k *block) mayHaveLanded() bool { return k.write != untouched }

func (k *block) isInDoubt() bool { return k.resend == inDoubt }

// gotError follows an insert that failed after it may have written.
func (k *block) gotError() {
	// An error for this insert says nothing about an earlier one that got no reply.
	if k.write == untouched {
		k.write = maybeLanded
	}
}

// gotNoReply follows an insert that passed the fence and got no reply.
func (k *block) gotNoReply() {
	k.write = noReply
	k.lastUnanswered = time.Now()
}

// insertsAreOver follows proof that no insert of the block can write any more.
func (k *block) insertsAreOver() {
	k.lastUnanswered = time.Time{}
	k.guardStored()
}

// mayStillLand reports whether an insert that got no reply may yet write.
func (k *block) mayStillLand() bool {
	return !k.lastUnanswered.IsZero() && time.Since(k.lastUnanswered) < k.dedup.MaxInsertDelay()
}

// guardStored follows the storing of a late-insert guard, after which a late insert can do no harm.
func (k *block) guardStored() {
	if k.write == noReply {
		k.write = maybeLanded
	}
}

// alwaysRejected follows a rejection by a table whose definition was the same at every earlier attempt. The table
// must have rejected those too, so nothing was written.
func (k *block) alwaysRejected() { k.write = untouched }

// putInDoubt follows a check that could not show a resend to be safe.
func (k *block) putInDoubt(reason error) {
	k.resend = inDoubt
	k.doubt = reason
}

// clearDoubt follows a check that has shown a resend to be safe.
func (k *block) clearDoubt() {
	if k.resend == inDoubt {
		k.resend = checkedResend
		k.doubt = nil
	}
}

// forceResend is the operator's command Resend.
func (k *block) forceResend() {
	k.resend = forcedResend
	k.doubt = nil
}

// useForcedResend spends that command. Later resends are checked again.
func (k *block) useForcedResend() {
	if k.resend == forcedResend {
		k.resend = checkedResend
	}
}

// awaitVerification follows an insert that was acknowledged under a token that cannot be relied on.
func (k *block) awaitVerification() {
	k.verify = awaitingVerification
	k.clearDoubt()
}

// renew makes a block untouched, with a token that no earlier attempt had. It follows a split, the operator's
// command ResendAsNew, proof that no table has the block, and a doubt under delivery=at-least-once.
func (b *batch) renew(k *block) {
	k.Token = blockToken(rand.Text(), k.Table, b.rangesOf(k))
	k.write = untouched
	k.lastUnanswered = time.Time{}
	k.verify = nothingToVerify
	k.clearDoubt()
}

// replaceBlock puts untouched blocks in the place of one of which some tables have a part. The batch can no longer be
// withdrawn.
func (b *batch) replaceBlock(k *block, rest []*block) {
	for _, r := range rest {
		b.renew(r)
	}
	i := slices.Index(b.blocks, k)
	b.blocks = slices.Concat(b.blocks[:i], rest, b.blocks[i+1:])
	b.forbidWithdrawal()
}

// landed removes a block that is known to be in its table. The batch can no longer be withdrawn.
func (b *batch) landed(k *block) {
	// The list is copied, since a resend may be looping over it.
	b.blocks = slices.DeleteFunc(slices.Clone(b.blocks), func(other *block) bool { return other == k })
	b.forbidWithdrawal()
}
