package main

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
)

// report prints the median of each figure, and the highest peak of memory.
func report(out io.Writer, comparisons []comparison) error {
	fmt.Fprintln(out, "\nMedians. CPU is in seconds for a million rows.")
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "workload\tloader\trows/s\tratio\tworker CPU\tClickHouse CPU\tbroker CPU\tworker's peak")
	rate := func(r result) float64 { return r.rate }
	for _, c := range comparisons {
		millions := float64(c.workload.Rows) / 1e6
		for i, runs := range c.results {
			ratio, workerCPU, peak := "-", "-", "-"
			if len(c.results) > 1 {
				peer := c.results[len(c.results)-1]
				ratio = fmt.Sprintf("%.2fx", median(runs, rate)/median(peer, rate))
				if slices.ContainsFunc(peer, func(r result) bool { return r.remark != "" }) {
					ratio = "too few rows"
				}
			}
			if first := comparisons[0]; first.workload.Name == "plain" && len(c.results) == 1 {
				ratio = fmt.Sprintf("%.2f of plain", median(runs, rate)/median(first.results[0], rate))
			}
			if base, ok := withoutRejects(comparisons, c); ok && len(c.results) == 1 {
				ratio = fmt.Sprintf("%.2f of %s", median(runs, rate)/median(base.results[0], rate), base.workload.Name)
			}
			if most := slices.Max(figures(runs, func(r result) float64 { return r.peakMiB })); most > 0 {
				workerCPU = fmt.Sprintf("%.2f", median(runs, func(r result) float64 { return r.cpu.worker })/millions)
				peak = fmt.Sprintf("%.0f MiB", most)
			}
			fmt.Fprintf(table, "%s\t%s\t%.0f\t%s\t%s\t%.2f\t%.2f\t%s\n",
				c.workload.Name, c.loaders[i].name, median(runs, rate), ratio, workerCPU,
				median(runs, func(r result) float64 { return r.cpu.server })/millions,
				median(runs, func(r result) float64 { return r.cpu.broker })/millions, peak)
		}
	}
	return table.Flush()
}

// withoutRejects finds the comparison that differs from c only in that ClickHouse rejects none of its rows.
func withoutRejects(comparisons []comparison, c comparison) (comparison, bool) {
	for _, other := range comparisons {
		if other.workload.Name+"-rejects" == c.workload.Name {
			return other, true
		}
	}
	return comparison{}, false
}

// figures returns one figure of each run, in rising order.
func figures(runs []result, figure func(result) float64) []float64 {
	values := make([]float64, len(runs))
	for i, r := range runs {
		values[i] = figure(r)
	}
	slices.Sort(values)
	return values
}

func median(runs []result, figure func(result) float64) float64 {
	values := figures(runs, figure)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}
