package column

import (
	"math"
	"math/bits"
	"regexp"
	"strings"
	"time"

	"millrace/connectors/format"
	"millrace/connectors/timelayout"
)

const (
	secondsPerDay = 86400
	// The starts of some years, in seconds since 1970.
	year0     = -62167219200
	year1     = -62135596800
	year1900  = -2208988800
	year1990  = 631152000
	year2101  = 4133980800
	year2300  = 10413792000
	year9999  = 253370764800
	year10000 = 253402300800
	// infiniteSeconds is outside every type's range, and yet safe to add an offset to.
	infiniteSeconds = 1 << 50

	notTime = "it is not a time in ISO 8601, with the month's name or as an epoch; " +
		"say how to read it with column.NAME.format"
	notLayout = "it does not match column.NAME.format"
)

// timeRange is the seconds since 1970 that a type holds, with the advice for any other.
type timeRange struct {
	first, last int64
	advice      string
}

var usualYears = timeRange{year1900, year2300 - 1, "it is outside the years 1900 to 2299; use a String column"}

func (opts typeOptions) instantRange(width, precision int) timeRange {
	switch {
	case width == 4:
		return timeRange{0, math.MaxUint32, "it is outside 1970 to 2106-02-07; use DateTime64"}
	case opts.wideTimes && precision <= 7:
		return timeRange{year0, year10000 - 1, "it is outside the years 0 to 9999; use a String column"}
	case !opts.wideTimes && precision < 9:
		return usualYears
	}
	// At this precision, the ticks overflow an int64 before the last year that the type otherwise allows.
	limits := usualYears
	limits.last = math.MaxInt64 / format.Pow10(uint8(precision))
	if opts.wideTimes {
		limits.first = max(-limits.last, year0)
	}
	day := func(seconds int64) string { return time.Unix(seconds, 0).UTC().Format(time.DateOnly) }
	limits.advice = "it is outside " + day(limits.first) + " to " + day(limits.last) + "; use a lower precision"
	return limits
}

func (opts typeOptions) instantType(width, precision int, zone []string) (*colType, error) {
	opts, err := opts.withZone(zone)
	if err != nil || precision < 0 || precision > 9 {
		return nil, err
	}
	limits := opts.instantRange(width, precision)
	typ := &colType{
		width: width, scale: precision, family: instantFamily, order: numberOrder(width == 8), usesLayout: true,
		usesOverflow: true,
	}
	if opts.basicTimes {
		typ.basicZone = opts.zone
	}
	typ.put = func(b *buffer, v *format.Value) error {
		var t timelayout.Reading
		var ok bool
		if v.Kind == format.Text && opts.Layout.pattern == nil {
			t, ok = parseISO(v.S)
		}
		if !ok {
			var err error
			if t, err = opts.readTime(b, v); err != nil {
				return err
			}
		}
		seconds := t.Wall - int64(t.Offset)
		if t.Form != timelayout.Zoned {
			if t.Wall < b.offset.from || t.Wall >= b.offset.to {
				exists := b.offset.find(opts.zone, t.Wall)
				if !exists && t.Form != timelayout.DateOnly {
					return b.reject(v, "the clocks of "+opts.zone.String()+" skip that time; send an offset with it")
				}
			}
			seconds -= b.offset.seconds
		}
		n := seconds
		ok = true
		if precision > 0 {
			n, ok = ticks(seconds, t.Nanos, uint8(precision))
		}
		if seconds < limits.first || seconds > limits.last || !ok {
			if err := opts.timeOverflow(b, v, t, limits); err != nil {
				return err
			}
			n = limits.nearestTicks(seconds, uint8(precision))
		}
		b.appendFixed(uint64(n))
		return nil
	}
	return typ, nil
}

// nearestTicks returns the first or the last tick of the range.
func (limits timeRange) nearestTicks(seconds int64, precision uint8) int64 {
	if seconds < limits.first {
		return limits.first * format.Pow10(precision)
	}
	if n, ok := ticks(limits.last, 1e9-1, precision); ok {
		return n
	}
	return math.MaxInt64
}

func (opts typeOptions) dateType(width int) *colType {
	limits := usualYears
	if width == 2 {
		limits = timeRange{0, (math.MaxUint16+1)*secondsPerDay - 1, "it is outside 1970 to 2149-06-06; use Date32"}
	}
	typ := &colType{width: width, family: dateFamily, order: numberOrder(width == 4), usesLayout: true, usesOverflow: true}
	typ.put = func(b *buffer, v *format.Value) error {
		t, err := opts.readTime(b, v)
		if err != nil {
			return err
		}
		if t.Wall < limits.first || t.Wall > limits.last {
			if err := opts.timeOverflow(b, v, t, limits); err != nil {
				return err
			}
			t.Wall = min(max(t.Wall, limits.first), limits.last)
		}
		b.appendFixed(uint64((t.Wall-limits.first)/secondsPerDay + limits.first/secondsPerDay))
		return nil
	}
	return typ
}

// timeOverflow is overflow for a time. The zero time of Go and .NET, in the year 1, counts as null instead.
func (opts *typeOptions) timeOverflow(b *buffer, v *format.Value, t timelayout.Reading, limits timeRange) error {
	if t.Nanos == 0 && (t.Wall == year1 || t.Wall-int64(t.Offset) == year1) {
		return errAsNull
	}
	return opts.overflow(b, v, limits.advice)
}

func (b *buffer) rejectTime(v *format.Value, why string) error {
	return b.reject(v, strings.Replace(why, "NAME", b.state.column, 1))
}

// readTime reads v for a column of dates or instants.
func (opts *typeOptions) readTime(b *buffer, v *format.Value) (t timelayout.Reading, err error) {
	switch {
	case v.Kind == format.Instant:
		return timelayout.Reading{Wall: v.N, Nanos: v.Nanos, Form: timelayout.Zoned}, nil
	case v.Kind == format.Local:
		return timelayout.Reading{Wall: v.N, Nanos: v.Nanos}, nil
	case v.Kind == format.Date:
		// The count of days is clamped so that it cannot overflow. It is then still outside every type's range.
		days := max(min(v.N, math.MaxInt32), math.MinInt32)
		return timelayout.Reading{Wall: days * secondsPerDay, Form: timelayout.DateOnly}, nil
	case v.Meaning == format.Year:
		return t, b.reject(v, "it is a year; use a UInt16 column")
	case v.Kind != format.Text && !v.IsNumber():
		return t, b.rejectTime(v, notTime)
	case opts.Layout.pattern != nil:
		return opts.readByPattern(b, v)
	case v.IsNumber():
		return opts.readNumber(b, v, v)
	}
	if t, ok := parseISO(v.S); ok {
		return t, nil
	}
	if number, ok := format.ParseNumber(v.S); ok && !isZeroDate(v.S) {
		return opts.readNumber(b, v, &number)
	}
	if t, ok := parseText(v.S); ok {
		return t, nil
	}
	if _, ok := parseText(zoneAbbreviation.ReplaceAllString(v.S, " UTC")); ok {
		return t, b.reject(v, "a zone's short name can mean several offsets; send an offset, or UTC")
	}
	if numericDate.MatchString(v.S) && !isZeroDate(v.S) {
		return t, b.rejectTime(v, "the order of day, month and year is ambiguous; set column.NAME.format, such as %d/%m/%Y")
	}
	return b.readSentinel(v, notTime)
}

var (
	numericDate      = regexp.MustCompile(`^\s*\d\d?[-/.]`)
	zoneAbbreviation = regexp.MustCompile(` [A-Z]{2,3}T\b`)
)

func (opts *typeOptions) readByPattern(b *buffer, v *format.Value) (timelayout.Reading, error) {
	text := v.S
	if text == "" {
		text = string(v.AppendText(nil))
	}
	b.state.counts.ChangedRule = b.state.counts.ChangedRule || opts.Layout.changedRule
	if t, ok := opts.Layout.pattern.Read(strings.TrimSpace(text)); ok {
		return t, nil
	}
	return b.readSentinel(v, notLayout)
}

// readSentinel reads the special values that databases write in place of a time. It rejects any other for the reason
// why.
func (b *buffer) readSentinel(v *format.Value, why string) (timelayout.Reading, error) {
	switch text := strings.TrimPrefix(strings.TrimSpace(v.S), "+"); {
	case isZeroDate(text):
		return timelayout.Reading{}, errAsNull
	case strings.EqualFold(text, "infinity"):
		return timelayout.Reading{Wall: infiniteSeconds, Form: timelayout.Zoned}, nil
	case strings.EqualFold(text, "-infinity"):
		return timelayout.Reading{Wall: -infiniteSeconds, Form: timelayout.Zoned}, nil
	}
	return timelayout.Reading{}, b.rejectTime(v, why)
}

// isZeroDate reports whether text is MySQL's 0000-00-00, with or without a time, in any layout.
func isZeroDate(text string) bool {
	return strings.HasPrefix(text, "00") && strings.Count(text, "0") >= 8 && strings.Trim(text, "0-/.:+ TZ") == ""
}

// ticks counts a time in units of 10^-precision seconds, and reports whether that fits.
func ticks(seconds int64, nanos uint32, precision uint8) (int64, bool) {
	per := format.Pow10(precision)
	part := int64(nanos) * per / 1e9
	if seconds < 0 {
		high, low := bits.Mul64(uint64(-seconds), uint64(per))
		return seconds*per + part, high == 0 && low-uint64(part) <= 1<<63
	}
	high, low := bits.Mul64(uint64(seconds), uint64(per))
	return seconds*per + part, high == 0 && low <= uint64(math.MaxInt64-part)
}

// zoneOffset is a time zone's offset, and a range of local times to which it certainly applies.
type zoneOffset struct{ from, to, seconds int64 }

// find looks up the offset at a local time. If that time occurs twice, it takes the first. If the clocks skip it, find
// takes the offset before the change and reports false.
func (z *zoneOffset) find(zone *time.Location, wall int64) bool {
	at := func(seconds int64) int64 {
		_, offset := time.Unix(seconds, 0).In(zone).Zone()
		return int64(offset)
	}
	before, after := at(wall-secondsPerDay), at(wall+secondsPerDay)
	*z = zoneOffset{seconds: before}
	if at(wall-before) != before {
		if at(wall-after) != after {
			return false
		}
		z.seconds = after
	}
	start, end := time.Unix(wall-z.seconds, 0).In(zone).ZoneBounds()
	z.from = start.Unix() + secondsPerDay
	z.to = math.MaxInt64
	if !end.IsZero() {
		z.to = end.Unix() - secondsPerDay
	}
	return true
}
