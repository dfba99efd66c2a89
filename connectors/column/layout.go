package column

import (
	"fmt"
	"strings"

	"millrace/connectors/format"
	"millrace/connectors/timelayout"
)

// Layout says how a column's times are written. The zero Layout takes the usual spellings.
type Layout struct {
	pattern *timelayout.Layout
	// changedRule is for Counts: the first release gave every pattern to package time.
	changedRule bool
	epoch       bool
	unit        format.Unit
}

// ParseLayout reads an epoch unit, or a pattern of strftime, Go or Java.
func ParseLayout(text string) (Layout, error) {
	if unit, ok := format.EpochUnit(text); ok {
		return Layout{epoch: true, unit: unit}, nil
	}
	pattern, err := timelayout.Compile(text)
	switch {
	case err != nil:
		return Layout{}, fmt.Errorf("%w, or epoch-s, epoch-ms, epoch-us or epoch-ns", err)
	case !pattern.HasDate():
		return Layout{}, fmt.Errorf("%q is no layout with a year, a month and a day; write one like "+
			"%%d/%%m/%%Y %%H:%%M, dd/MM/yyyy HH:mm or 02/01/2006 15:04", text)
	}
	return Layout{pattern: pattern, changedRule: pattern.HasGoPartInText()}, nil
}

// Check finds a slip in the pattern.
func (l Layout) Check() error {
	if l.pattern == nil {
		return nil
	}
	return l.pattern.CheckForReading()
}

// otherPatterns are the spellings in digits, beside those of parseISO, that can be read in only one way.
var otherPatterns = []*timelayout.Layout{
	timelayout.MustCompile("%Y%m%dT%H%M%S%z"), timelayout.MustCompile("%Y%m%dT%H%M%S"),
	timelayout.MustCompile("%F %T %z %Z"),
	timelayout.MustCompile("%Y/%m/%d %T"), timelayout.MustCompile("%Y/%m/%d"),
	timelayout.MustCompile("%F %T"), timelayout.MustCompile("%F"), timelayout.MustCompile("%FZ"),
}

// parseText reads a time in one of the usual spellings.
func parseText(s string) (timelayout.Reading, bool) {
	s = strings.TrimSpace(s)
	if m, ok := parseISO(s); ok {
		return m, true
	}
	for _, pattern := range otherPatterns {
		if m, ok := pattern.Read(s); ok {
			return m, true
		}
	}
	return timelayout.ReadNamedMonth(s)
}

// IsTime reports whether s is a time in ISO 8601, and whether it is a date alone.
func IsTime(s string) (ok, alone bool) {
	m, ok := parseISO(s)
	return ok, m.Form == timelayout.DateOnly
}
