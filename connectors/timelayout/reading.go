package timelayout

import (
	"strings"
	"time"
)

const maxFractionDigits = 9

// Reading is a time as it was written.
type Reading struct {
	// Wall is what the clock showed, in seconds since 1970 on that clock.
	Wall  int64
	Nanos uint32
	// Offset is the clock's from UTC, in seconds, if the Form is Zoned.
	Offset int32
	Form   Form
}

// Form says how much of a time was given.
type Form uint8

// The forms.
const (
	Unzoned Form = iota
	Zoned
	DateOnly
)

// Time takes a reading without a zone to be in UTC.
func (r Reading) Time() time.Time { return time.Unix(r.Wall-int64(r.Offset), int64(r.Nanos)).UTC() }

// parts collects the fields of one time from its text.
type parts struct {
	// rest is the text that is yet to be read.
	rest   string
	values [zoneName + 1]int
	given  [zoneName + 1]bool
	// otherZone is set for a zone's name other than UTC, which says too little without an offset.
	otherZone bool
	// afterNumber is set while the next number follows another with nothing between.
	afterNumber bool
}

// set refuses a field that comes twice with different values.
func (p *parts) set(f field, value int) bool {
	agrees := !p.given[f] || p.values[f] == value
	p.values[f], p.given[f] = value, true
	return agrees
}

// digits reads so many digits, and as many as there are between the two.
func (p *parts) digits(least, most int) (n int, ok bool) {
	count := 0
	for ; count < min(most, len(p.rest)) && isDigit(p.rest[count]); count++ {
		n = 10*n + int(p.rest[count]-'0')
	}
	p.rest = p.rest[count:]
	return n, count >= least
}

// skip passes a prefix in any letter case, if it is there.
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

// readFraction reads up to so many digits as a fraction, and drops those beyond nanoseconds.
func (p *parts) readFraction(most int) bool {
	nanos, unit, count := 0, int(time.Second), 0
	for ; count < min(most, len(p.rest)) && isDigit(p.rest[count]); count++ {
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
	for end < len(p.rest) && (isLetter(p.rest[end]) || end > 0 && (p.rest[end] == '/' || p.rest[end] == '_')) {
		end++
	}
	name := p.rest[:end]
	p.rest = p.rest[end:]
	isUTC := strings.EqualFold(name, "UTC") || strings.EqualFold(name, "GMT") || name == "UT" || name == "Z"
	if name == "" || isUTC && p.atOffset() {
		return p.readOffset()
	}
	p.otherZone = p.otherZone || !isUTC
	return p.set(zoneName, 0)
}

func (p *parts) atOffset() bool {
	return len(p.rest) > 1 && (p.rest[0] == '+' || p.rest[0] == '-') && isDigit(p.rest[1])
}

// reading reports false for a time that does not exist, or whose zone is unclear. What was not given
// is that of 1970-01-01 00:00:00.
func (p *parts) reading() (Reading, bool) {
	midnight, ok := p.date()
	h := p.values[hour]
	if p.given[hourOfHalfDay] {
		h = p.values[hourOfHalfDay]
		ok = ok && h <= 12
	}
	if p.given[halfDay] {
		ok = ok && (h <= 12 || p.values[halfDay] == 12 && h < 24)
		h = h%12 + p.values[halfDay]
	}
	ok = ok && h < 24 && p.values[minute] < 60 && p.values[second] < 60 && (p.given[offset] || !p.otherZone)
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
	gotYear, gotMonth, gotDay := midnight.Date()
	return midnight, gotYear == y && int(gotMonth) == valueOr(month, int(gotMonth)) && gotDay == valueOr(day, gotDay)
}
