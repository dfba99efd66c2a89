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

// progressInterval is how often a slow command notes that it is still working.
const progressInterval = 3 * time.Second

// output prints a command's result on stdout, and notes and progress on stderr.
type output struct {
	out, notes io.Writer
	json       bool
}

// lockedWriter lets the goroutine of output.progress write while the command does.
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
	return printJSON(o.out, result)
}

func printJSON[T any](out io.Writer, result T) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}

// done shows a result that is one sentence.
func (o output) done(format string, args ...any) error {
	sentence := fmt.Sprintf(format, args...)
	return o.show(map[string]string{"message": sentence}, func() { o.printf("%s", sentence) })
}

// printf prints a line of the result.
func (o output) printf(format string, args ...any) {
	fmt.Fprintln(o.out, printable(fmt.Sprintf(format, args...)))
}

// note prints a line that is no part of the result.
func (o output) note(format string, args ...any) {
	fmt.Fprintln(o.notes, printable(fmt.Sprintf(format, args...)))
}

// progress notes every few seconds what is under way, until stop is called.
func (o output) progress(what string) (stop func()) {
	start := time.Now()
	ticker := time.NewTicker(progressInterval)
	stopping := make(chan struct{})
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

// table prints rows in aligned columns. Nothing shows until flush.
type table struct{ writer *tabwriter.Writer }

func (o output) table(header ...string) table {
	t := table{writer: tabwriter.NewWriter(o.out, 0, 0, 2, ' ', 0)}
	fmt.Fprintln(t.writer, strings.Join(header, "\t"))
	return t
}

func (t table) row(cells ...any) {
	oneLine := strings.NewReplacer("\n", `\n`, "\t", `\t`)
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = oneLine.Replace(printable(fmt.Sprint(cell)))
	}
	fmt.Fprintln(t.writer, strings.Join(texts, "\t"))
}

func (t table) flush() { _ = t.writer.Flush() }

// shorten cuts a text to at most maxRunes characters, of which the last are "...".
func shorten(text string, maxRunes int) string {
	if runes := []rune(text); len(runes) > maxRunes {
		return string(runes[:maxRunes-3]) + "..."
	}
	return text
}

// printable escapes control characters, with which a Kafka message could take control of the terminal.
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
