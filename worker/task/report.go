package task

import (
	"math"
	"slices"
	"time"

	"millrace/connectors/clickhouse"
	"millrace/connectors/fault"
	"millrace/internal/topic"
)

// Report is what a task says of itself. It holds no secret.
type Report struct {
	ID int `json:"id"`
	// Problem is the worst of any partition or batch, or else a throttle.
	Problem    Problem           `json:"trouble"`
	LagStats   LagStats          `json:"figures"`
	Partitions []PartitionReport `json:"partitions"`
	Held       []HeldBatch       `json:"held"`
}

// Problem is why something does not flow. It is Failed if it needs an operator.
type Problem struct {
	Text string `json:"text,omitempty"`
	// Public is Text without what may quote a message.
	Public string `json:"public,omitempty"`
	Failed bool   `json:"failed,omitempty"`
}

// ProblemOf words an error, which may be nil.
func ProblemOf(err error, redact func(string) string) Problem {
	if err == nil {
		return Problem{}
	}
	return Problem{Text: redact(err.Error()), Public: redact(fault.Public(err)), Failed: fault.KindOf(err) != fault.Transient}
}

// Worse returns the trouble that matters more, or else the first.
func (t Problem) Worse(o Problem) Problem {
	if t.Text == "" || o.Failed && !t.Failed {
		return o
	}
	return t
}

// PartitionReport is about one partition that a task holds.
type PartitionReport struct {
	Partition topic.Partition `json:"partition"`
	Problem   Problem         `json:"trouble"`
	// Load is in bytes a second, lately.
	Load float64 `json:"load"`
}

// HeldBatch is a batch whose last attempt failed.
type HeldBatch struct {
	ID    string `json:"id"`
	Error string `json:"error"`
	// Public is Error without what may quote a message.
	Public string      `json:"public,omitempty"`
	Blocks []HeldBlock `json:"blocks"`
}

// HeldBlock is a block of a held batch.
type HeldBlock struct {
	Table string `json:"table"`
	Token string `json:"token"`
	// Doubt is set for a block in doubt, and SQL helps to decide on one that may have landed.
	Doubt string   `json:"doubt,omitempty"`
	SQL   []string `json:"sql,omitempty"`
	// Public is Doubt without what may quote a message.
	Public string `json:"public,omitempty"`
}

// Report never waits for a server.
func (t *Task) Report() Report {
	t.mu.Lock()
	defer t.mu.Unlock()
	now, redact := time.Now(), t.Config.Redact
	mirror := ProblemOf(t.mirrorErr, redact)
	report := Report{ID: t.ID}
	for _, p := range t.partitions {
		r := PartitionReport{Partition: p.id, Problem: ProblemOf(p.trouble(), redact).Worse(mirror), Load: p.load.rate(now)}
		figures := LagStats{Lag: t.lag(p), StalledSeconds: p.stall.seconds(now, t.Config.BatchWait)}
		if since := p.waitingSince(); figures.Lag > 0 && !since.IsZero() {
			figures.LagSeconds = max(now.Sub(since), 0).Seconds()
		}
		report.LagStats.Add(figures)
		report.Problem, report.Partitions = report.Problem.Worse(r.Problem), append(report.Partitions, r)
	}
	report.Problem = report.Problem.Worse(ProblemOf(t.throttle(), redact))
	for _, b := range t.batches {
		if b.err != nil {
			report.Held = append(report.Held, b.report(redact))
		}
		if slices.ContainsFunc(b.blocks, func(k *block) bool { return k.doubt != nil }) {
			report.LagStats.InDoubt++
		}
	}
	return report
}

// lag counts the offsets of a partition that the task knows to wait.
func (t *Task) lag(p *partition) int64 {
	return max(min(max(p.end, p.highWatermark), t.limit(p.id))-p.at.Offset, 0)
}

// waitingSince is the time of the oldest record known to wait, or zero.
func (p *partition) waitingSince() time.Time {
	switch {
	case p.at.Offset >= p.end:
		// All that waits is behind an open transaction, where no timestamp can be read.
		return p.stall.since
	case p.millis > 0:
		return time.UnixMilli(p.millis)
	}
	return time.Time{}
}

func (b *batch) report(redact func(string) string) HeldBatch {
	held := HeldBatch{ID: b.ID, Error: redact(b.err.Error()), Public: redact(fault.Public(b.err))}
	for _, k := range b.blocks {
		name := k.Table
		doubt := ProblemOf(k.doubt, redact)
		r := HeldBlock{Table: redact(name.String()), Token: k.Token, Doubt: doubt.Text, Public: doubt.Public}
		if k.touched {
			for _, sql := range clickhouse.DiagnosticSQL(name, k.origin, k.Token, k.witness.DedupState, tableRanges(b.rangesOf(k))) {
				r.SQL = append(r.SQL, redact(sql))
			}
		}
		held.Blocks = append(held.Blocks, r)
	}
	return held
}

func (t *Task) note(err error) { t.Metrics.LogProblem(ProblemOf(err, t.Config.Redact)) }

// gaugeMemory is the time over which a gauge forgets.
const gaugeMemory = 10 * time.Second

// gauge measures an amount a second, lately.
type gauge struct {
	since, last time.Time
	sum         float64
}

func fade(d time.Duration) float64 { return math.Exp(-d.Seconds() / gaugeMemory.Seconds()) }

func (g *gauge) add(now time.Time, amount float64) {
	g.sum, g.last = g.sum*fade(now.Sub(g.last))+amount, now
}

func (g *gauge) rate(now time.Time) float64 {
	return g.sum * fade(now.Sub(g.last)) / (gaugeMemory.Seconds() * (1 - fade(max(now.Sub(g.since), time.Second))))
}
