package column

import (
	"fmt"
	"strings"
	"time"

	"millrace/connectors/format"
)

// Layout says how a column's times are written. The zero Layout takes the usual spellings.
type Layout struct {
	// pattern is in the notation of package time.
	pattern string
	epoch   bool
	unit    format.Unit
}

var epochUnits = map[string]format.Unit{
	"epoch-s": format.Seconds, "epoch-ms": format.Millis, "epoch-us": format.Micros, "epoch-ns": format.Nanos,
}

// strftime translates into package time's notation, which reads a fraction after any seconds.
var strftime = strings.NewReplacer(
	"%Y%m%d", "20060102", "%H%M%S", "150405", ".%f", "", ",%f", "",
	"%Y", "2006", "%y", "06", "%m", "1", "%d", "2", "%e", "_2", "%j", "002", "%b", "Jan", "%B", "January",
	"%a", "Mon", "%A", "Monday", "%H", "15", "%I", "3", "%M", "04", "%S", "05", "%p", "PM",
	"%z", "Z0700", "%:z", "Z07:00", "%Z", "MST", "%F", "2006-01-02", "%T", "15:04:05",
)

// ParseLayout reads an epoch unit, a strftime pattern or a Go layout.
func ParseLayout(text string) (Layout, error) {
	if unit, ok := epochUnits[text]; ok {
		return Layout{epoch: true, unit: unit}, nil
	}
	pattern := strftime.Replace(text)
	sample := time.Date(2031, 11, 23, 0, 0, 0, 0, time.UTC)
	back, err := time.Parse(pattern, sample.Format(pattern))
	if err != nil || !back.Equal(sample) || strings.Contains(pattern, "%") {
		return Layout{}, fmt.Errorf("%q is no layout with a year, a month and a day; write one like "+
			"%%d/%%m/%%Y %%H:%%M:%%S or 02/01/2006 15:04:05, or epoch-s, epoch-ms, epoch-us or epoch-ns", text)
	}
	return Layout{pattern: pattern}, nil
}

// moment is a time as it was written.
type moment struct {
	// wall is the reading of the clock, in seconds since 1970 on that clock.
	wall   int64
	nanos  uint32
	offset int32
	form   form
}

// form says how much of a moment was given.
type form uint8

const (
	unzoned form = iota
	zoned
	dateOnly
)

// noZone has an offset that no text can name, which shows that the text named none.
var noZone = time.FixedZone("", 1)

// parsePattern reads s by a layout of package time.
func parsePattern(pattern, s string) (moment, bool) {
	t, err := time.ParseInLocation(pattern, s, noZone)
	if err != nil {
		return moment{}, false
	}
	name, offset := t.Zone()
	// Package time takes any other name, such as CET, for an offset of zero.
	if name != "" && name != "UTC" && name != "GMT" && !strings.Contains(pattern, "-07") && !strings.Contains(pattern, "Z07") {
		return moment{}, false
	}
	m := moment{wall: t.Unix() + int64(offset), nanos: uint32(t.Nanosecond())}
	if t.Location() != noZone {
		m.offset, m.form = int32(offset), zoned
	} else if !strings.Contains(pattern, "04") {
		m.form = dateOnly
	}
	return m, true
}

// otherPatterns are the spellings, beside those of parseISO, that can be read in only one way.
var otherPatterns = []string{
	"Mon, 2 Jan 2006 15:04:05 MST", "Mon, 2 Jan 2006 15:04:05 -0700", "2 Jan 2006 15:04:05 MST", "2 Jan 2006 15:04:05 -0700",
	"20060102T150405Z0700", "20060102T150405", "2006-01-02 15:04:05 -0700 MST",
	"2006/1/2 15:04:05", "2006/1/2", "2006-1-2 15:04:05", "2006-1-2",
	"2 Jan 2006", "2 January 2006", "2-Jan-2006", "Jan 2, 2006", "January 2, 2006",
}

// parseText reads a time in one of the usual spellings.
func parseText(s string) (moment, bool) {
	s = strings.TrimSpace(s)
	if m, ok := parseISO(s); ok {
		return m, true
	}
	for _, pattern := range otherPatterns {
		if len(s) < len("2006/1/2") || len(s) > len(pattern)+16 || s[0] <= '9' != (pattern[0] == '2') {
			continue // a failed attempt is dear
		}
		if m, ok := parsePattern(pattern, s); ok {
			return m, true
		}
	}
	return moment{}, false
}

// IsTime reports whether s is a time in ISO 8601, and whether it is a date alone.
func IsTime(s string) (ok, alone bool) {
	m, ok := parseISO(s)
	return ok, m.form == dateOnly
}
