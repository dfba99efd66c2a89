package column

import (
	"fmt"
	"strings"

	"millrace/connectors/format"
	"millrace/connectors/timelayout"
)

// Layout says how a column's times are written. The zero Layout accepts the usual formats.
type Layout struct {
	pattern *timelayout.Layout
	// changedRule is copied to Counts.ChangedRule. The first release read every pattern as a layout of package time.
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

// Check returns an error if the pattern has a likely mistake.
func (l Layout) Check() error {
	if l.pattern == nil {
		return nil
	}
	return l.pattern.CheckForReading()
}

// otherPatterns are the numeric formats that are unambiguous, apart from those that parseISO reads.
var otherPatterns = []*timelayout.Layout{
	timelayout.MustCompile("%Y%m%dT%H%M%S%z"), timelayout.MustCompile("%Y%m%dT%H%M%S"),
	timelayout.MustCompile("%F %T %z %Z"),
	timelayout.MustCompile("%Y/%m/%d %T"), timelayout.MustCompile("%Y/%m/%d"),
	timelayout.MustCompile("%F %T"), timelayout.MustCompile("%F"), timelayout.MustCompile("%FZ"),
}

// parseText reads a time in one of the usual formats.
func parseText(s string) (timelayout.Reading, bool) {
	s = strings.TrimSpace(s)
	if t, ok := parseISO(s); ok {
		return t, true
	}
	for _, pattern := range otherPatterns {
		if t, ok := pattern.Read(s); ok {
			return t, true
		}
	}
	return timelayout.ReadNamedMonth(s)
}

// IsTime reports whether s is a time in ISO 8601, and whether it is a date alone.
func IsTime(s string) (ok, alone bool) {
	t, ok := parseISO(s)
	return ok, t.Form == timelayout.DateOnly
}
