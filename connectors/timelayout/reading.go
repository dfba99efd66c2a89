package timelayout

import (
	"strings"
	"time"
)

const maxFractionDigits = 9

// Reading is a time as it was written.
type Reading struct {
	// Wall is the local date and time as written, in seconds since 1970-01-01 00:00:00 and without regard to any zone.
	Wall  int64
	Nanos uint32
	// Offset is how many seconds the local time is ahead of UTC, if the Form is Zoned.
	Offset int32
	Form   Form
}

// Form says how much of a time was given.
type Form uint8

// A time has a time of day but no zone, has a zone, or is only a date.
const (
	Unzoned Form = iota
	Zoned
	DateOnly
)

// Time returns the instant. A reading without a zone is taken to be in UTC.
func (r Reading) Time() time.Time { return time.Unix(r.Wall-int64(r.Offset), int64(r.Nanos)).UTC() }

// parts collects the fields of one time from its text.
type parts struct {
	// rest is the text that is yet to be read.
	rest   string
	values [zoneName + 1]int
	given  [zoneName + 1]bool
	// otherZone is set for a zone's name other than UTC. Names such as CST are ambiguous, so an offset is needed too.
	otherZone bool
	// afterNumber is set while the next number follows another with nothing between.
	afterNumber bool
}

// set stores a field. It reports false if the field has already been given another value.
func (p *parts) set(f field, value int) bool {
	agrees := !p.given[f] || p.values[f] == value
	p.values[f] = value
	p.given[f] = true
	return agrees
}

// digits reads a number of up to maxDigits digits, and reports whether it had at least minDigits.
func (p *parts) digits(minDigits, maxDigits int) (n int, ok bool) {
	count := 0
	for ; count < min(maxDigits, len(p.rest)) && isDigit(p.rest[count]); count++ {
		n = 10*n + int(p.rest[count]-'0')
	}
	p.rest = p.rest[count:]
	return n, count >= minDigits
}

// skip consumes a prefix in any letter case, and reports whether it was there.
func (p *parts) skip(prefix string) bool {
	if len(p.rest) < len(prefix) || !strings.EqualFold(p.rest[:len(prefix)], prefix) {
		return false
	}
	p.rest = p.rest[len(prefix):]
	return true
}

// name reads a whole name or its first three letters, and returns its index or -1.
func (p *parts) name(names []string) int {
	for i, name := range names {
		if p.rest != "" && p.rest[0]|0x20 == name[0] && (p.skip(name) || p.skip(name[:3])) {
			return i
		}
	}
	return -1
}

var (
	monthNames   = strings.Fields("january february march april may june july august september october november december")
	weekdayNames = strings.Fields("sunday monday tuesday wednesday thursday friday saturday")
)

func (p *parts) readMonthName() bool {
	i := p.name(monthNames)
	return i >= 0 && p.set(month, i+1)
}

func (p *parts) readHalfDay() bool {
	if p.skip("am") || p.skip("a.m.") {
		return p.set(halfDay, 0)
	}
	return (p.skip("pm") || p.skip("p.m.")) && p.set(halfDay, 12)
}

// readFraction reads up to maxDigits digits as a fraction, and drops those beyond nanoseconds.
func (p *parts) readFraction(maxDigits int) bool {
	var nanos, count int
	unit := int(time.Second)
	for ; count < min(maxDigits, len(p.rest)) && isDigit(p.rest[count]); count++ {
		unit /= 10
		nanos += unit * int(p.rest[count]-'0')
	}
	p.rest = p.rest[count:]
	return count > 0 && p.set(fraction, nanos)
}

// readOptionalFraction reads a point or a comma and the digits after it, if they are there.
func (p *parts) readOptionalFraction() {
	if len(p.rest) > 1 && (p.rest[0] == '.' || p.rest[0] == ',') && isDigit(p.rest[1]) {
		p.rest = p.rest[1:]
		p.readFraction(len(p.rest))
	}
}

// readOffset reads Z, +01, +0100 or +01:00.
func (p *parts) readOffset() bool {
	sign := 1
	switch {
	case p.skip("Z"):
		return p.set(offset, 0)
	case p.skip("-"):
		sign = -1
	case !p.skip("+"):
		return false
	}
	hours, ok := p.digits(2, 2)
	seconds := 3600 * hours
	for _, unit := range []int{60, 1} {
		next := strings.TrimPrefix(p.rest, ":")
		if len(next) < 2 || !isDigit(next[0]) || !isDigit(next[1]) {
			break
		}
		p.rest = next
		n, _ := p.digits(2, 2)
		ok = ok && n < 60
		seconds += unit * n
	}
	return ok && hours < 24 && p.set(offset, sign*seconds)
}

// readZoneName reads a name such as CET or Europe/Paris, or an offset, also after UTC or GMT.
func (p *parts) readZoneName() bool {
	end := 0
	for end < len(p.rest) {
		c := p.rest[end]
		isInnerSeparator := end > 0 && (c == '/' || c == '_')
		if !isLetter(c) && !isInnerSeparator {
			break
		}
		end++
	}
	name := p.rest[:end]
	p.rest = p.rest[end:]
	isUTC := strings.EqualFold(name, "UTC") || strings.EqualFold(name, "GMT") || name == "UT" || name == "Z"
	if name == "" || (isUTC && p.atOffset()) {
		return p.readOffset()
	}
	p.otherZone = p.otherZone || !isUTC
	return p.set(zoneName, 0)
}

func (p *parts) atOffset() bool {
	return len(p.rest) > 1 && (p.rest[0] == '+' || p.rest[0] == '-') && isDigit(p.rest[1])
}

// reading puts the fields together, and takes those that were not given from 1970-01-01 00:00:00.
// It reports false for a time that does not exist, or whose zone is ambiguous.
func (p *parts) reading() (Reading, bool) {
	midnight, ok := p.date()
	h := p.values[hour]
	if p.given[hourOfHalfDay] {
		h = p.values[hourOfHalfDay]
		ok = ok && h <= 12
	}
	if p.given[halfDay] {
		ok = ok && (h <= 12 || (p.values[halfDay] == 12 && h < 24))
		h = h%12 + p.values[halfDay]
	}
	clockIsValid := h < 24 && p.values[minute] < 60 && p.values[second] < 60
	zoneIsClear := p.given[offset] || !p.otherZone
	ok = ok && clockIsValid && zoneIsClear
	r := Reading{
		Wall:   midnight.Unix() + int64(3600*h+60*p.values[minute]+p.values[second]),
		Nanos:  uint32(p.values[fraction]),
		Offset: int32(p.values[offset]),
	}
	if p.given[offset] || p.given[zoneName] {
		r.Form = Zoned
	} else if !p.given[hour] && !p.given[hourOfHalfDay] {
		r.Form = DateOnly
	}
	return r, ok
}

// date returns the start of the day, and reports whether that day exists.
func (p *parts) date() (time.Time, bool) {
	valueOr := func(f field, otherwise int) int {
		if p.given[f] {
			return p.values[f]
		}
		return otherwise
	}
	// As in POSIX, two digits are a year from 1969 to 2068.
	y := valueOr(year, 1969+(valueOr(shortYear, 70)+31)%100)
	midnight := time.Date(y, time.Month(valueOr(month, 1)), valueOr(day, 1), 0, 0, 0, 0, time.UTC)
	if p.given[dayOfYear] {
		midnight = time.Date(y, time.January, p.values[dayOfYear], 0, 0, 0, 0, time.UTC)
	}
	// time.Date turns a day such as February 30 into another, which then differs from what was given.
	gotYear, gotMonth, gotDay := midnight.Date()
	return midnight, gotYear == y && int(gotMonth) == valueOr(month, int(gotMonth)) && gotDay == valueOr(day, gotDay)
}
