package column

import (
	"math"
	"math/bits"
	"strings"
	"time"

	"millrace/connectors/format"
)

const (
	secondsPerDay = 86400
	// The starts of some years, in seconds since 1970.
	year1900, year1990, year2101, year2300 = -2208988800, 631152000, 4133980800, 10413792000

	notTime   = "it is not a time in ISO 8601, RFC 1123 or as an epoch; say how to read it with column.NAME.format"
	notLayout = "it does not match column.NAME.format"
	noUnit    = "its unit is ambiguous; set column.NAME.format to epoch-s, epoch-ms, epoch-us or epoch-ns"
)

func (r reading) instantKind(width, precision int, zone []string) (*kind, error) {
	r, err := r.in(zone)
	if err != nil || precision < 0 || precision > 9 {
		return nil, err
	}
	first, last, limits := int64(year1900), int64(year2300-1), "it is outside the years 1900 to 2299"
	if width == 4 {
		first, last, limits = 0, math.MaxUint32, "it is outside 1970 to 2106-02-07; use DateTime64"
	}
	var basicZone *time.Location
	if r.basic {
		basicZone = r.zone
	}
	return &kind{width: width, scale: precision, basicZone: basicZone, family: instantFamily, order: numberOrder(width == 8), timed: true, put: func(b *buffer, v *format.Value) error {
		m, ok := moment{}, false
		if v.Kind == format.Text && r.layout.pattern == "" {
			m, ok = parseISO(v.S)
		}
		if !ok {
			var why string
			if m, why = r.moment(v, b.kind); why != "" {
				return b.refuseTime(v, why)
			}
		}
		seconds := m.wall - int64(m.offset)
		if m.form != zoned {
			if (m.wall < b.offset.from || m.wall >= b.offset.to) && !b.offset.find(r.zone, m.wall) && m.form != dateOnly {
				return b.refuse(v, "the clocks of "+r.zone.String()+" skip that time; send an offset with it")
			}
			seconds -= b.offset.seconds
		}
		if seconds < first || seconds > last {
			return b.refuse(v, limits)
		}
		n, ok := seconds, true
		if precision > 0 {
			n, ok = ticks(seconds, m.nanos, uint8(precision))
		}
		if !ok {
			return b.refuse(v, "it is after 2262-04-11; use a lower precision")
		}
		b.appendFixed(uint64(n))
		return nil
	}}, nil
}

func (r reading) dateKind(width int) *kind {
	first, last, limits := int64(year1900), int64(year2300-1), "it is outside the years 1900 to 2299"
	if width == 2 {
		first, last, limits = 0, (math.MaxUint16+1)*secondsPerDay-1, "it is outside 1970 to 2149-06-06; use Date32"
	}
	return &kind{width: width, family: dateFamily, order: numberOrder(width == 4), timed: true, put: func(b *buffer, v *format.Value) error {
		m, why := r.moment(v, b.kind)
		if why != "" {
			return b.refuseTime(v, why)
		}
		if m.wall < first || m.wall > last {
			return b.refuse(v, limits)
		}
		b.appendFixed(uint64((m.wall-first)/secondsPerDay + first/secondsPerDay))
		return nil
	}}
}

func (b *buffer) refuseTime(v *format.Value, why string) error {
	return b.refuse(v, strings.Replace(why, "NAME", b.notes.column, 1))
}

// moment reads v for a column of dates or instants.
func (r reading) moment(v *format.Value, k *kind) (m moment, why string) {
	switch {
	case v.Kind == format.Instant:
		return moment{wall: v.N, nanos: v.Nanos, form: zoned}, ""
	case v.Kind == format.Local:
		return moment{wall: v.N, nanos: v.Nanos}, ""
	case v.Kind == format.Date:
		// A count that would overflow stays out of every type's range.
		return moment{wall: max(min(v.N, math.MaxInt32), math.MinInt32) * secondsPerDay, form: dateOnly}, ""
	case v.Kind != format.Text && v.Kind != format.Bytes && !v.IsNumber():
		return m, notTime
	case r.layout.pattern != "":
		text := v.S
		if text == "" {
			text = string(v.AppendText(nil))
		}
		if m, ok := parsePattern(r.layout.pattern, strings.TrimSpace(text)); ok {
			return m, ""
		}
		return m, notLayout
	case v.IsNumber():
		return r.number(v, k, false)
	}
	if m, ok := parseISO(v.S); ok {
		return m, ""
	}
	if number, ok := format.ParseNumber(v.S); ok {
		return r.number(&number, k, true)
	}
	if m, ok := parseText(v.S); ok {
		return m, ""
	}
	if strings.IndexAny(strings.TrimSpace(v.S), "/.-") <= 2 && strings.ContainsAny(v.S, "/.-") {
		return m, "the order of day, month and year is ambiguous; set column.NAME.format, such as %d/%m/%Y"
	}
	return m, notTime
}

// number reads an epoch, a count of days, or a date such as 20240115.
func (r reading) number(v *format.Value, k *kind, quoted bool) (moment, string) {
	n, billionths, ok := splitNumber(v)
	if !ok {
		return moment{}, "it is out of range"
	}
	unit, known := r.layout.unit, r.layout.epoch
	if !known && billionths == 0 {
		if k.family == dateFamily && n > -200_000 && n < 200_000 {
			return moment{wall: n * secondsPerDay, form: dateOnly}, ""
		}
		if (quoted || k.family == dateFamily) && n >= 1900_00_00 && n < 2300_00_00 {
			if days, ok := civilDays(int(n/10000), int(n/100%100), int(n%100)); ok {
				return moment{wall: days * secondsPerDay, form: dateOnly}, ""
			}
		}
		known = n == 0
	}
	known = known || k.family == instantFamily && k.width == 4 && n >= 0 && n <= math.MaxUint32
	for guess := format.Seconds; !known && guess <= format.Nanos; guess += 3 {
		per := format.Pow10(uint8(guess))
		unit, known = guess, n >= year1990*per && n < year2101*per
	}
	if !known {
		return moment{}, noUnit
	}
	seconds, nanos := inSeconds(n, billionths, unit)
	return moment{wall: seconds, nanos: nanos, form: zoned}, ""
}

// splitNumber returns a number's floor and the rest, and reports whether the floor fits.
func splitNumber(v *format.Value) (floor, billionths int64, ok bool) {
	if v.Kind == format.Int {
		return v.N, 0, true
	}
	e, ok := scaled(v, 0)
	if !ok || !e.within(&wide{math.MaxInt64}, &wide{math.MaxInt64}) {
		return 0, 0, false
	}
	if floor = int64(e.size[0]); e.inexact {
		fine, _ := scaled(v, 9)
		billionths = int64(fine.size[0] - e.size[0]*1e9)
	}
	switch {
	case !e.negative:
		return floor, billionths, true
	case billionths == 0:
		return -floor, 0, true
	}
	return -floor - 1, 1e9 - billionths, true
}

// inSeconds converts a count of units.
func inSeconds(n, billionths int64, unit format.Unit) (int64, uint32) {
	seconds, nanos := unit.Split(n)
	if billionths > 0 {
		nanos += uint32(billionths / format.Pow10(uint8(unit)))
	}
	return seconds, nanos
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
