package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"millrace/internal/testbed/workertest"
)

// A sample is the stack at one moment.
type sample struct {
	at         time.Time
	rows       int64
	produced   int64
	partitions []workertest.Partition
	offsets    [partitions]int64 // the last that were known
}

func (s sample) committed() (sum int64) {
	for _, offset := range s.offsets {
		sum += offset
	}
	return sum
}

// A board turns samples into the lines that the demo shows.
type board struct {
	now     sample
	earlier []sample // A few seconds' worth, because rows land in batches.
	news    string
}

func (b *board) update(ctx context.Context, s *stack) error {
	if err := s.crashed(); err != nil {
		return err
	}
	rows, err := s.server.Count(ctx, "SELECT count() FROM events")
	if err != nil {
		return err
	}
	b.now = sample{at: time.Now(), rows: rows, produced: max(rows, s.produced.Load()), offsets: b.now.offsets}
	for _, w := range s.workers {
		asking, cancel := context.WithTimeout(ctx, 3*time.Second)
		b.now.partitions, err = w.Partitions(asking, name)
		cancel()
		if err == nil {
			break
		}
	}
	for _, p := range b.now.partitions {
		if p.Partition < partitions && p.Offset > 0 {
			b.now.offsets[p.Partition] = p.Offset
		}
	}
	b.earlier = append(b.earlier[max(0, len(b.earlier)-8):], b.now)
	return nil
}

// rate divides a number of rows by the time that the samples span.
func (b *board) rate(rows int64) string {
	seconds := max(b.now.at.Sub(b.earlier[0].at), refresh).Seconds()
	return humanize.Comma(int64(float64(max(0, rows)) / seconds))
}

// lines always returns the same number of lines, so that each drawing covers the one before.
func (b *board) lines(s *stack) []string {
	const layout = "%-9s %-22s %-5s %9s %9s  %s"
	now, then := b.now, b.earlier[0]
	lines := []string{
		fmt.Sprintf("%s events in Kafka, %s rows in ClickHouse, %s rows/s, lag %s", humanize.Comma(now.produced),
			humanize.Comma(now.rows), b.rate(now.rows-then.rows), humanize.Comma(now.produced-now.rows)),
		fmt.Sprintf(layout, "WORKER", "ADDRESS", "STATE", "ROWS/S", "LAG", "PARTITIONS"),
	}
	for i, w := range s.workers {
		var held []string
		var loaded, lag int64
		for _, p := range now.partitions {
			if p.Worker == workerID(i) && p.Partition < partitions {
				held = append(held, fmt.Sprint(p.Partition))
				loaded += now.offsets[p.Partition] - then.offsets[p.Partition]
				// Event i goes to partition i % partitions. A dead worker could not report its lag.
				lag += max(0, (now.produced+partitions-1-int64(p.Partition))/partitions-now.offsets[p.Partition])
			}
		}
		state := "up"
		if !w.Running() {
			state, loaded = "dead", 0
		}
		lines = append(lines,
			fmt.Sprintf(layout, workerID(i), w.URL, state, b.rate(loaded), humanize.Comma(lag), strings.Join(held, " ")))
	}
	return append(lines, b.problem(), b.news)
}

func (b *board) problem() string {
	if len(b.now.partitions) == 0 {
		return "No worker reports any partitions."
	}
	for _, p := range b.now.partitions {
		if p.State != "RUNNING" || p.Error != "" {
			return strings.Join(strings.Fields(fmt.Sprintf("Partition %d is %s. %s", p.Partition, p.State, p.Error)), " ")
		}
	}
	return ""
}
