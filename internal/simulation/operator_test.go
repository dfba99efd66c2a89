package simulation

import (
	"context"
	"slices"
	"strings"
	"testing/synctest"
	"time"

	"millrace/connectors/record"
	"millrace/worker/task"
)

// operate is an operator who reads the status now and then, and gives the orders that it asks for.
func (w *world) operate() {
	w.after(w.upTo(3*time.Second), w.operate)
	for _, k := range w.workers {
		if k.dead || k.frozen() {
			continue
		}
		for _, r := range k.runners {
			report := r.task.Report()
			for _, b := range report.Held {
				if i := slices.IndexFunc(b.Blocks, func(k task.HeldBlock) bool { return k.Doubt != "" }); i >= 0 && r.owns() {
					w.resolve(r, b.ID, b.Blocks[i])
				}
			}
			for _, p := range report.Partitions {
				if strings.Contains(p.Trouble.Text, "may still land") {
					w.reach("waiting for a late insert")
				}
				if strings.Contains(p.Trouble.Text, "deleted") {
					w.historyOf(record.Partition(p.Partition)).gapAccepted = true
				}
				if strings.Contains(p.Trouble.Text, "cannot be sent again whole") {
					w.reach("retention under a batch")
				}
				// An impatient operator skips on any trouble, and leaves it to the task to refuse.
				if p.Trouble.Text != "" && record.Partition(p.Partition) != w.neglected {
					w.logf("%s is ordered to skip on %v", r.name, p.Partition)
					w.order(func(ctx context.Context) {
						if r.task.Skip(ctx, p.Partition) == nil {
							w.reach("skip")
						}
					})
				}
			}
		}
	}
}

// order applies at once or never, since what the operator found out may not stay true.
func (w *world) order(give func(context.Context)) {
	w.goroutines.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), 4*time.Millisecond)
		defer cancel()
		give(ctx)
	})
	synctest.Wait()
}

// resolve decides truthfully on a block in doubt, once no insert of it is running. If only some of
// it has landed, the operator drops those parts.
func (w *world) resolve(r *runner, batch string, k task.HeldBlock) {
	if w.reach("doubt"); w.busy(k.Token) {
		return
	}
	action := task.AssumeLanded
	if !w.holds(k.Token) {
		for _, row := range w.rows {
			if row.token == k.Token {
				row.token = ""
			}
			if row.viewToken == k.Token {
				row.viewToken = ""
			}
		}
		t := w.tables[strings.TrimPrefix(k.Table, "default.")]
		t.tokens = slices.DeleteFunc(t.tokens, func(o token) bool { return o.text == k.Token })
		t.viewTarget.tokens = slices.DeleteFunc(t.viewTarget.tokens, func(o token) bool { return strings.HasPrefix(o.text, k.Token) })
		action = pick(w.scheduler, task.Resend, task.ResendAsNew)
	}
	w.reach(string(action))
	w.logf("%s is ordered to %s %v: %s", r.name, action, w.blocks[k.Token], k.Doubt)
	w.order(func(ctx context.Context) { _ = r.task.Resolve(ctx, batch, action, k.Token) })
}
