package main

import (
	"context"
	"io"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"millrace/internal/bench/workload"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

func TestBothLoadersGiveTheSameTables(t *testing.T) {
	testbed.Slow(t)
	if runtime.GOOS != "linux" {
		testbed.Skip(t, "the benchmark reads /proc")
	}
	var out strings.Builder
	if err := run(t.Context(), []string{"--scale", "0.001", "--runs", "1"}, &out); err != nil {
		t.Fatalf("%v\n%s", err, out.String())
	}
	for _, w := range workload.All() {
		want := regexp.MustCompile(`(?m)^` + w.Name + ` +Millrace +\d+ .* \d+ MiB\n` + w.Name + ` +Kafka engine +\d+`)
		if !want.MatchString(out.String()) {
			t.Errorf("no figures for %s in:\n%s", w.Name, out.String())
		}
	}
}

func TestWrongRowsFailARun(t *testing.T) {
	b := &bench{server: chtest.Shared(t)}
	w := workload.Narrow()
	w.Rows = 1
	_, proof := w.Message(0)
	insertWrongRow := func(ctx context.Context, _ workload.Workload, db chtest.Client) (result, error) {
		return result{}, db.Run(ctx, "INSERT INTO target VALUES (1, 'view', 0)")
	}
	_, err := b.runOnce(t.Context(), w, loader{load: insertWrongRow}, proof)
	if err == nil || !strings.Contains(err.Error(), "1 rows with the sum 5") {
		t.Errorf("got %v", err)
	}
}

func TestUnknownWorkload(t *testing.T) {
	err := run(t.Context(), []string{"--workloads", "narow"}, io.Discard)
	if err == nil || !strings.Contains(err.Error(), "choose from narrow, ") {
		t.Errorf("got %v", err)
	}
}

func TestMedian(t *testing.T) {
	runs := []result{{rate: 9}, {rate: 1}, {rate: 2}, {rate: 4}}
	rate := func(r result) float64 { return r.rate }
	if odd, even := median(runs[:3], rate), median(runs, rate); odd != 2 || even != 3 {
		t.Errorf("medians are %v and %v, want 2 and 3", odd, even)
	}
}

func TestVariantsLoadTheirRows(t *testing.T) {
	testbed.Slow(t)
	if runtime.GOOS != "linux" {
		testbed.Skip(t, "the benchmark reads /proc")
	}
	var out strings.Builder
	names := "plain,bad-records,50-tables,1MiB-messages,paths,debezium,500-columns,shuffled,nested,tls,20ms"
	err := run(t.Context(), []string{"--workloads", names, "--scale", "0.001", "--runs", "1"}, &out)
	if err != nil || strings.Count(out.String(), " of plain") != 11 {
		t.Fatalf("%v\n%s", err, out.String())
	}
}
