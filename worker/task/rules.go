package task

import (
	"context"
	"errors"
	"slices"
)

// currentRules numbers the rules by which records become rows. The first release stored no number.
// A token covers a row only in the table partition and the shard to which it first went, so a release
// that reads a value otherwise cannot simply resend a block of an earlier one.
const currentRules = 1

var errOtherRules = errors.New("an earlier release of Millrace sent it, and may have read some values otherwise, " +
	"so a resent row could land in another partition")

func (b *batch) hasEarlierRules() bool {
	return slices.ContainsFunc(b.blocks, func(k *block) bool { return k.witness.Rules < currentRules })
}

func (a attempt) isFromEarlierRules() bool {
	return a.block.touched && a.block.witness.Rules < currentRules
}

// resendWithOtherValues settles a block without relying on its token.
func (t *Task) resendWithOtherValues(ctx context.Context, a attempt, c cargo) error {
	if a.unsafe == nil {
		a.unsafe = errOtherRules
	}
	if t.wantsSearch(a) {
		return t.searchAndSend(ctx, a, c)
	}
	return t.settleByLog(ctx, a, a.unsafe)
}
