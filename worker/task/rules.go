package task

import (
	"errors"
	"slices"
)

// currentRules is the version of the rules by which records become rows. The first release stored no version.
//
// A token protects a row only in the table partition and the shard to which the row first went. So a release that
// reads some value differently cannot simply resend a block of an earlier release.
const currentRules = 1

var errOtherRules = errors.New("an earlier release of Millrace sent it, and may have read some values otherwise, " +
	"so a resent row could land in another partition")

func (b *batch) hasEarlierRules() bool {
	return slices.ContainsFunc(b.blocks, func(k *block) bool { return k.dedup.Rules < currentRules })
}

func (k *block) sentUnderEarlierRules() bool {
	return k.mayHaveLanded() && k.dedup.Rules < currentRules
}

// noteOtherValues is for a block whose rows may differ from those first sent, so that its token may not cover them.
func (a *blockAttempt) noteOtherValues() {
	a.otherValues = true
	for i, check := range a.tokens {
		if a.table.SplitsRows && check.Forgotten == nil {
			a.tokens[i].Forgotten = errOtherRules
		}
	}
}
