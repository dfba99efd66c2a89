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
	year0, year1, year1900, year1990        = -62167219200, -62135596800, -2208988800, 631152000
	year2101, year2300, year9999, year10000 = 4133980800, 10413792000, 253370764800, 253402300800
	// farAway is outside every type's range, and yet safe to add an offset to.
	farAway = 1 << 50

	notTime   = "it is not a time in ISO 8601, with the month's name or as an epoch; say how to read it with column.NAME.format"
	notLayout = "it does not match column.NAME.format"
)

// timeRange is the seconds since 1970 that a type holds, with the advice for any other.
type timeRange struct {
	first, last int64
	advice      string
}

var usualYears = timeRange{year1900, year2300 - 1, "it is outside the years 1900 to 2299; use a String column"}

func (r reading) instantRange(width, precision int) timeRange {
	switch {
	case width == 4:
		return timeRange{0, math.MaxUint32, "it is outside 1970 to 2106-02-07; use DateTime64"}
	case r.wide && precision <= 7:
		return timeRange{year0, year10000 - 1, "it is outside the years 0 to 9999; use a String column"}
	case !r.wide && precision < 9:
		return usualYears
	}
	// The ticks of so fine a precision end sooner than the calendar does.
	limits := usualYears
	limits.last = math.MaxInt64 / format.Pow10(uint8(precision))
	if r.wide {
		limits.first = max(-limits.last, year0)
	}
	day := func(seconds int64) string { return time.Unix(seconds, 0).UTC().Format(time.DateOnly) }
	limits.advice = "it is outside " + day(limits.first) + " to " + day(limits.last) + "; use a lower precision"
	return limits
}

func (r reading) instantKind(width, precision int, zone []string) (*kind, error) {
	r, err := r.in(zone)
	if err != nil || precision < 0 || precision > 9 {
		return nil, err
	}
	limits := r.instantRange(width, precision)
	k := &kind{width: width, scale: precision, family: instantFamily, order: numberOrder(width == 8), timed: true, bounded: true}
	if r.basic {
		k.basicZone = r.zone
	}
	k.put = func(b *buffer, v *format.Value) error {
		m, ok := timelayout.Reading{}, false
		if v.Kind == format.Text && r.Layout.pattern == nil {
			m, ok = parseISO(v.S)
		}
		if !ok {
			var err error
			if m, err = r.readTime(b, v); err != nil {
				return err
			}
		}
		seconds := m.Wall - int64(m.Offset)
		if m.Form != timelayout.Zoned {
			if (m.Wall < b.offset.from || m.Wall >= b.offset.to) && !b.offset.find(r.zone, m.Wall) && m.Form != timelayout.DateOnly {
				return b.refuse(v, "the clocks of "+r.zone.String()+" skip that time; send an offset with it")
			}
			seconds -= b.offset.seconds
		}
		n, ok := seconds, true
		if precision > 0 {
			n, ok = ticks(seconds, m.Nanos, uint8(precision))
		}
		if seconds < limits.first || seconds > limits.last || !ok {
			if err := r.timeOverflow(b, v, m, limits); err != nil {
				return err
			}
			n = limits.nearestTicks(seconds, uint8(precision))
		}
		b.appendFixed(uint64(n))
		return nil
	}
	return k, nil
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

func (r reading) dateKind(width int) *kind {
	limits := usualYears
	if width == 2 {
		limits = timeRange{0, (math.MaxUint16+1)*secondsPerDay - 1, "it is outside 1970 to 2149-06-06; use Date32"}
	}
	return &kind{width: width, family: dateFamily, order: numberOrder(width == 4), timed: true, bounded: true, put: func(b *buffer, v *format.Value) error {
		m, err := r.readTime(b, v)
		if err != nil {
			return err
		}
		if m.Wall < limits.first || m.Wall > limits.last {
			if err := r.timeOverflow(b, v, m, limits); err != nil {
				return err
			}
			m.Wall = min(max(m.Wall, limits.first), limits.last)
		}
		b.appendFixed(uint64((m.Wall-limits.first)/secondsPerDay + limits.first/secondsPerDay))
		return nil
	}}
}

// timeOverflow is overflow for a time. The zero time of Go and .NET means that there is none.
func (r *reading) timeOverflow(b *buffer, v *format.Value, m timelayout.Reading, limits timeRange) error {
	if m.Nanos == 0 && (m.Wall == year1 || m.Wall-int64(m.Offset) == year1) {
		return errAsNull
	}
	return r.overflow(b, v, limits.advice)
}

func (b *buffer) refuseTime(v *format.Value, why string) error {
	return b.refuse(v, strings.Replace(why, "NAME", b.notes.column, 1))
}

// readTime reads v for a column of dates or instants.
func (r *reading) readTime(b *buffer, v *format.Value) (m timelayout.Reading, err error) {
	switch {
	case v.Kind == format.Instant:
		return timelayout.Reading{Wall: v.N, Nanos: v.Nanos, Form: timelayout.Zoned}, nil
	case v.Kind == format.Local:
		return timelayout.Reading{Wall: v.N, Nanos: v.Nanos}, nil
	case v.Kind == format.Date:
		// A count that would overflow stays out of every type's range.
		return timelayout.Reading{Wall: max(min(v.N, math.MaxInt32), math.MinInt32) * secondsPerDay, Form: timelayout.DateOnly}, nil
	case v.Meaning == format.Year:
		return m, b.refuse(v, "it is a year; use a UInt16 column")
	case v.Kind != format.Text && !v.IsNumber():
		return m, b.refuseTime(v, notTime)
	case r.Layout.pattern != nil:
		return r.readByPattern(b, v)
	case v.IsNumber():
		return r.readNumber(b, v, v)
	}
	if m, ok := parseISO(v.S); ok {
		return m, nil
	}
	if number, ok := format.ParseNumber(v.S); ok && !isZeroDate(v.S) {
		return r.readNumber(b, v, &number)
	}
	if m, ok := parseText(v.S); ok {
		return m, nil
	}
	if _, ok := parseText(zoneAbbreviation.ReplaceAllString(v.S, " UTC")); ok {
		return m, b.refuse(v, "a zone's short name can mean several offsets; send an offset, or UTC")
	}
	if numericDate.MatchString(v.S) && !isZeroDate(v.S) {
		return m, b.refuseTime(v, "the order of day, month and year is ambiguous; set column.NAME.format, such as %d/%m/%Y")
	}
	return b.readSentinel(v, notTime)
}

var (
	numericDate      = regexp.MustCompile(`^\s*\d\d?[-/.]`)
	zoneAbbreviation = regexp.MustCompile(` [A-Z]{2,3}T\b`)
)

func (r *reading) readByPattern(b *buffer, v *format.Value) (timelayout.Reading, error) {
	text := v.S
	if text == "" {
		text = string(v.AppendText(nil))
	}
	b.notes.counts.ChangedRule = b.notes.counts.ChangedRule || r.Layout.changedRule
	if m, ok := r.Layout.pattern.Read(strings.TrimSpace(text)); ok {
		return m, nil
	}
	return b.readSentinel(v, notLayout)
}

// readSentinel reads what databases write in place of a time, and else says why v is none.
func (b *buffer) readSentinel(v *format.Value, why string) (timelayout.Reading, error) {
	switch text := strings.TrimPrefix(strings.TrimSpace(v.S), "+"); {
	case isZeroDate(text):
		return timelayout.Reading{}, errAsNull
	case strings.EqualFold(text, "infinity"):
		return timelayout.Reading{Wall: farAway, Form: timelayout.Zoned}, nil
	case strings.EqualFold(text, "-infinity"):
		return timelayout.Reading{Wall: -farAway, Form: timelayout.Zoned}, nil
	}
	return timelayout.Reading{}, b.refuseTime(v, why)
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

// zoneOffset is a zone's offset, and the readings of its clocks for which that is certain.
type zoneOffset struct{ from, to, seconds int64 }

// find looks up the offset at a reading. Of a reading that comes twice it takes the first. For one
// that the clocks skip it takes the offset before, and reports false.
func (o *zoneOffset) find(zone *time.Location, wall int64) bool {
	at := func(seconds int64) int64 {
		_, offset := time.Unix(seconds, 0).In(zone).Zone()
		return int64(offset)
	}
	before, after := at(wall-secondsPerDay), at(wall+secondsPerDay)
	*o = zoneOffset{seconds: before}
	if at(wall-before) != before {
		if at(wall-after) != after {
			return false
		}
		o.seconds = after
	}
	start, end := time.Unix(wall-o.seconds, 0).In(zone).ZoneBounds()
	o.from, o.to = start.Unix()+secondsPerDay, math.MaxInt64
	if !end.IsZero() {
		o.to = end.Unix() - secondsPerDay
	}
	return true
}
