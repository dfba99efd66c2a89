package timelayout

import "strings"

// Read reads text that is one time.
func (l *Layout) Read(text string) (Reading, bool) {
	r, rest, ok := l.ReadPrefix(text)
	return r, ok && rest == ""
}

// ReadPrefix reads the time that text starts with, and returns what follows it.
func (l *Layout) ReadPrefix(text string) (r Reading, rest string, ok bool) {
	p := parts{rest: text}
	for i, e := range l.elements {
		var next element
		if i+1 < len(l.elements) {
			next = l.elements[i+1]
		}
		if !p.read(e, next) {
			return Reading{}, "", false
		}
	}
	r, ok = p.reading()
	return r, p.rest, ok
}

// read reads one element. It accepts any spelling that is unambiguous, such as 3 for 03 and Sep for September.
func (p *parts) read(e, next element) bool {
	switch e.field {
	case literal:
		return p.readLiteral(e.text)
	case monthName:
		return p.readMonthName()
	case weekdayName:
		return p.name(weekdayNames) >= 0
	case halfDay:
		return p.readHalfDay()
	case offset:
		return p.readOffset()
	case zoneName:
		return p.readZoneName()
	case fraction:
		if e.text != "" {
			p.readOptionalFraction()
			return true
		}
		if next.isNumber() {
			return p.readFraction(e.width)
		}
		return p.readFraction(len(p.rest))
	default:
		return p.readNumber(e, next)
	}
}

func (p *parts) readNumber(e, next element) bool {
	minDigits := 1
	switch {
	case e.pad == ' ':
		p.rest = strings.TrimLeft(p.rest, " ")
	case e.field == year, e.field == shortYear, e.pad == '0' && (next.isNumber() || p.afterNumber):
		// Two numbers with nothing between them can be told apart only by their widths.
		minDigits = e.width
	}
	n, ok := p.digits(minDigits, e.width)
	p.afterNumber = next.isNumber()
	// Seconds may have a fraction that the layout does not show, unless the layout has its own use for the separator.
	separatorFollows := func() bool { return strings.HasPrefix(next.text, ".") || strings.HasPrefix(next.text, ",") }
	if e.field == second && next.field != fraction && !separatorFollows() {
		p.readOptionalFraction()
	}
	return ok && p.set(e.field, n)
}

// readLiteral lets a run of spaces match one of any length.
func (p *parts) readLiteral(text string) bool {
	for text != "" {
		if p.rest == "" || p.rest[0] != text[0] {
			return false
		}
		if text[0] == ' ' {
			text, p.rest = strings.TrimLeft(text, " "), strings.TrimLeft(p.rest, " ")
		} else {
			text, p.rest = text[1:], p.rest[1:]
		}
	}
	return true
}
