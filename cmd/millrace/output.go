package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
	"text/tabwriter"
	"time"
	"unicode"
)

// progressTime is how often long work says that it goes on.
const progressTime = 3 * time.Second

// output prints a command's result on stdout, and notes and progress on stderr.
type output struct {
	out, notes io.Writer
	json       bool
}

// lockedWriter lets progress be noted beside other notes.
type lockedWriter struct {
	mu sync.Mutex
	to io.Writer
}

func (w *lockedWriter) Write(text []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.to.Write(text)
}

// show prints a result as JSON under --json, and otherwise calls readable.
func (o output) show(result any, readable func()) error {
	if !o.json {
		readable()
		return nil
	}
	encoder := json.NewEncoder(o.out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}

// done shows a result that is one sentence.
func (o output) done(format string, args ...any) error {
	sentence := fmt.Sprintf(format, args...)
	return o.show(map[string]string{"message": sentence}, func() { o.say("%s", sentence) })
}

func (o output) say(format string, args ...any) {
	fmt.Fprintln(o.out, printable(fmt.Sprintf(format, args...)))
}

func (o output) note(format string, args ...any) {
	fmt.Fprintln(o.notes, printable(fmt.Sprintf(format, args...)))
}

// progress notes every few seconds what is under way, until its result is called.
func (o output) progress(what string) (stop func()) {
	start, ticker, stopping := time.Now(), time.NewTicker(progressTime), make(chan struct{})
	go func() {
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				o.note("%s (%s)", what, time.Since(start).Round(time.Second))
			case <-stopping:
				return
			}
		}
	}()
	return func() { stopping <- struct{}{} }
}

// table prints one row for each item, under a header.
func table[T any](o output, header []string, items []T, row func(T) []any) {
	w := tabwriter.NewWriter(o.out, 0, 0, 2, ' ', 0)
	line := func(cells []string) {
		for i, cell := range cells {
			cells[i] = strings.NewReplacer("\n", `\n`, "\t", `\t`).Replace(printable(cell))
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	line(append([]string{}, header...))
	for _, item := range items {
		var cells []string
		for _, cell := range row(item) {
			cells = append(cells, fmt.Sprint(cell))
		}
		line(cells)
	}
	_ = w.Flush()
}

// printable spells out control characters, with which a message could steer the terminal.
func printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) || r == '\n' || r == '\t' {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return b.String()
}
