package timelayout

import "strings"

// ReadNamedMonth reads a date that names its month in English and has a year of four digits. Such a date needs no
// layout, since it has one meaning in whichever order it is written. A weekday, a time and a zone may come with it.
func ReadNamedMonth(text string) (Reading, bool) {
	const maxBytes = 100
	if len(text) > maxBytes {
		return Reading{}, false
	}
	p := parts{rest: text}
	for p.rest != "" {
		if !p.readToken() {
			return Reading{}, false
		}
	}
	r, ok := p.reading()
	hasDate := p.given[year] && p.given[month] && p.given[day]
	halfDayWithoutHour := p.given[halfDay] && !p.given[hour]
	return r, ok && hasDate && !halfDayWithoutHour
}

func (p *parts) readToken() bool {
	switch first := p.rest[0]; {
	case p.given[hour] && p.atOffset():
		return p.readOffset()
	case isDigit(first):
		return p.readNumberToken()
	case isLetter(first):
		return p.readWord()
	case first == '(' && p.given[offset] && strings.HasSuffix(p.rest, ")"):
		// JavaScript and e-mail headers add the zone's name in brackets after the offset.
		p.rest = ""
		return true
	}
	// Recent Java and browsers put a narrow no-break space before AM and PM.
	for _, separator := range []string{" ", ",", ".", "/", "-", ":", "\u00a0", "\u202f"} {
		if p.skip(separator) {
			return true
		}
	}
	return false
}

// readNumberToken reads a year, a day or a time of day.
func (p *parts) readNumberToken() bool {
	before := len(p.rest)
	n, _ := p.digits(1, 5)
	switch count := before - len(p.rest); {
	case count == 4:
		return !p.given[year] && p.set(year, n)
	case count > 2:
		return false
	case p.given[day] && !p.given[hour] && p.atHalfDay():
		return p.set(hour, n)
	case !p.skip(":"):
		return !p.given[day] && p.set(day, n)
	}
	minutes, ok := p.digits(2, 2)
	ok = ok && !p.given[hour] && p.set(hour, n) && p.set(minute, minutes)
	if ok && p.skip(":") {
		p.values[second], ok = p.digits(2, 2)
		p.readOptionalFraction()
	}
	return ok
}

// atHalfDay reports whether AM or PM comes next.
func (p *parts) atHalfDay() bool {
	ahead := parts{rest: strings.TrimLeft(p.rest, " \u00a0\u202f")}
	return ahead.readHalfDay()
}

// fillers are words that add nothing to a date.
var fillers = []string{"at", "of", "st", "nd", "rd", "th", "t"}

func (p *parts) readWord() bool {
	end := 0
	for end < len(p.rest) && isLetter(p.rest[end]) {
		end++
	}
	word := p.rest[:end]
	startsName := func(name string) bool {
		return len(word) >= 3 && len(word) <= len(name) && strings.EqualFold(word, name[:len(word)])
	}
	for i, name := range monthNames {
		if startsName(name) {
			return p.skip(word) && p.set(month, i+1)
		}
	}
	for _, name := range weekdayNames {
		if startsName(name) {
			return p.skip(word)
		}
	}
	for _, filler := range fillers {
		if strings.EqualFold(word, filler) {
			return p.skip(word)
		}
	}
	if len(word) <= 2 && p.atHalfDay() {
		return p.readHalfDay()
	}
	return p.readZoneName()
}
