package column

import (
	"math"

	"millrace/connectors/format"
	"millrace/connectors/timelayout"
)

const (
	noUnit = "its unit is ambiguous; " +
		"set column.NAME.format to epoch-s, epoch-ms, epoch-us or epoch-ns, or to a layout of digits"
	noDays = "only a bare number counts days; " +
		"set column.NAME.format or, if this text does count days, reshape.N to cast FIELD int32"

	// A number below maxDays counts days. One from minEpoch on is an epoch whose unit has to be guessed.
	maxDays  = 200_000
	minEpoch = 100_000_000
	// These count the days to 0001-01-01 and 9999-12-31, which many databases use for "none" and "never".
	firstDay = year1 / secondsPerDay
	lastDay  = year10000/secondsPerDay - 1
	// These are what Debezium gives for PostgreSQL's infinite timestamps, in any unit.
	debeziumInfinity      = 9223372036825200000
	debeziumMinusInfinity = -9223372036832400000
)

// readNumber reads an epoch, a count of days, or a date such as 20240115. number is v, or v's text parsed as a number.
func (opts *typeOptions) readNumber(b *buffer, v, number *format.Value) (t timelayout.Reading, err error) {
	n, billionths, ok := splitNumber(number)
	switch {
	case !ok:
		return t, b.reject(v, "it is out of range")
	case n == debeziumInfinity, n == debeziumMinusInfinity:
		return timelayout.Reading{Wall: max(min(n, infiniteSeconds), -infiniteSeconds), Form: timelayout.Zoned}, nil
	case opts.Layout.epoch, n == 0 && billionths == 0:
		return epoch(n, billionths, opts.Layout.unit), nil
	case n <= -minEpoch || n >= minEpoch:
		if unit, ok := guessUnit(n, b.typ); ok {
			return epoch(n, billionths, unit), nil
		}
	case billionths != 0: // A small number with a fraction is neither days nor a date.
	case b.typ.family == dateFamily && ((n > -maxDays && n < maxDays) || n == firstDay || n == lastDay):
		if v.Kind == format.Text {
			return t, b.rejectTime(v, noDays)
		}
		return timelayout.Reading{Wall: n * secondsPerDay, Form: timelayout.DateOnly}, nil
	case n >= 1900_00_00 && n < 2300_00_00, n == 9999_12_31:
		if days, ok := civilDays(int(n/10000), int(n/100%100), int(n%100)); ok {
			if b.typ.family == instantFamily && v.IsNumber() {
				b.state.counts.ChangedRule = true
			}
			return timelayout.Reading{Wall: days * secondsPerDay, Form: timelayout.DateOnly}, nil
		}
	}
	return t, b.rejectTime(v, noUnit)
}

func epoch(n, billionths int64, unit format.Unit) timelayout.Reading {
	seconds, nanos := inSeconds(n, billionths, unit)
	return timelayout.Reading{Wall: seconds, Nanos: nanos, Form: timelayout.Zoned}
}

// guessUnit returns the unit in which n is a time from 1990 to 2100. Failing that, it returns the unit of the column's
// precision, if the result is plausible.
func guessUnit(n int64, typ *colType) (format.Unit, bool) {
	for unit := format.Seconds; unit <= format.Nanos; unit += 3 {
		per := format.Pow10(uint8(unit))
		if (n >= year1990*per && n < year2101*per) || (unit < format.Nanos && n == year1*per) {
			return unit, true
		}
	}
	// The last day of 9999 means "never". Read in a smaller unit, it would be mistaken for a time in 1978.
	for unit := format.Seconds; unit < format.Nanos; unit += 3 {
		if seconds, _ := unit.Split(n); seconds == year10000-1 || seconds == year10000-secondsPerDay {
			return unit, true
		}
	}
	own := format.Unit(typ.scale)
	seconds, _ := own.Split(n)
	switch {
	case typ.family != instantFamily, looksLikeDateTime(n), n < 1e12 && looksLikeDateTime(100*n):
		return own, false
	case typ.width == 4:
		return own, n > 0 && n <= math.MaxUint32
	case max(seconds, -seconds) < year2101/1000:
		// A time so near 1970 is more likely a later one in a larger unit.
		return own, false
	}
	// The year 9999 is a common way to say "never".
	meansNever := seconds >= year9999 && seconds < year10000
	return own, (seconds >= year1900 && seconds < year2300) || meansNever
}

// looksLikeDateTime reports whether a number's digits are a date and time from 1990 to 2100, as in 20240506102030.
func looksLikeDateTime(n int64) bool {
	if n < 1990_0000_000000 || n >= 2101_0000_000000 {
		return false
	}
	_, isDate := civilDays(int(n/1e10), int(n/1e8%100), int(n/1e6%100))
	return isDate && n/1e4%100 < 24 && n/100%100 < 60 && n%100 < 60
}

// splitNumber returns a number's floor and its fraction, and reports whether the floor fits into an int64.
func splitNumber(v *format.Value) (floor, billionths int64, ok bool) {
	if v.Kind == format.Int {
		return v.N, 0, true
	}
	e, ok := scaled(v, 0)
	if !ok || !e.within(&uint256{math.MaxInt64}, &uint256{math.MaxInt64}) {
		return 0, 0, false
	}
	floor = int64(e.magnitude[0])
	if e.inexact {
		fine, _ := scaled(v, 9)
		billionths = int64(fine.magnitude[0] - e.magnitude[0]*1e9)
	}
	switch {
	case !e.negative:
		return floor, billionths, true
	case billionths == 0:
		return -floor, 0, true
	}
	return -floor - 1, 1e9 - billionths, true
}

// inSeconds converts a count of units, with a fraction of one unit, to seconds and nanoseconds.
func inSeconds(n, billionths int64, unit format.Unit) (int64, uint32) {
	seconds, nanos := unit.Split(n)
	if billionths > 0 {
		nanos += uint32(billionths / format.Pow10(uint8(unit)))
	}
	return seconds, nanos
}
