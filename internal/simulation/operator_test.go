package simulation

import (
	"context"
	"slices"
	"strings"
	"testing/synctest"
	"time"

	"millrace/worker/task"
)

// operate is an operator who reads the status now and then, and gives the commands that the status calls for.
func (w *world) operate() {
	w.after(w.upTo(3*time.Second), w.operate)
	for _, k := range w.workers {
		if k.dead || k.frozen() {
			continue
		}
		for _, r := range k.runners {
			report := r.task.Report()
			for _, b := range report.Held {
				i := slices.IndexFunc(b.Blocks, func(k task.HeldBlock) bool { return k.Doubt != "" })
				if i >= 0 && r.owns() {
					w.resolve(r, b.ID, b.Blocks[i])
				}
			}
			for _, p := range report.Partitions {
				if strings.Contains(p.Problem.Text, "may still land") {
					w.reach("waiting for a late insert")
				}
				if strings.Contains(p.Problem.Text, "deleted") {
					w.historyOf(p.Partition).gapAccepted = true
				}
				if strings.Contains(p.Problem.Text, "cannot be sent again whole") {
					w.reach("retention under a batch")
				}
				// An impatient operator skips at any problem, and leaves it to the task to refuse.
				if p.Problem.Text != "" && p.Partition != w.unattended {
					w.logf("%s gets the command to skip on %v", r.name, p.Partition)
					w.command(func(ctx context.Context) {
						if r.task.Skip(ctx, p.Partition) == nil {
							w.reach("skip")
						}
					})
				}
			}
		}
	}
}

// command gives a command that applies at once or never, since what the operator has found out may not stay true.
func (w *world) command(give func(context.Context)) {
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
	w.reach("doubt")
	if w.hasRunningInsert(k.Token) {
		return
	}
	action := task.AssumeLanded
	if !w.hasLanded(k.Token) {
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
		ofBlock := func(o token) bool { return strings.HasPrefix(o.text, k.Token) }
		t.viewTarget.tokens = slices.DeleteFunc(t.viewTarget.tokens, ofBlock)
		w.forgetInLogs(k.Token)
		action = pick(w.scheduler, task.Resend, task.ResendAsNew)
	}
	w.reach(string(action))
	w.logf("%s gets the command %s for %v: %s", r.name, action, w.blocks[k.Token].rows, k.Doubt)
	w.command(func(ctx context.Context) { _ = r.task.Resolve(ctx, batch, action, k.Token) })
}
