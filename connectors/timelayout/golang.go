package timelayout

import (
	"regexp"
	"strings"
)

// goElements are the parts of package time's reference time. The first match is used, so a token comes before any that
// is a prefix of it.
var goElements = []struct {
	token string
	element
}{
	{"January", element{field: monthName}}, {"Jan", element{field: monthName, width: 3}},
	{"Monday", element{field: weekdayName}}, {"Mon", element{field: weekdayName, width: 3}},
	{"MST", spelled(zoneName, "UTC")}, {"PM", spelled(halfDay, "AM")}, {"pm", spelled(halfDay, "am")},
	{"2006", zeroPadded(year, 4)}, {"002", zeroPadded(dayOfYear, 3)},
	{"__2", element{field: dayOfYear, width: 3, pad: ' '}},
	{"_2", element{field: day, width: 2, pad: ' '}}, {"15", zeroPadded(hour, 2)},
	{"01", zeroPadded(month, 2)}, {"02", zeroPadded(day, 2)}, {"03", zeroPadded(hourOfHalfDay, 2)},
	{"04", zeroPadded(minute, 2)}, {"05", zeroPadded(second, 2)}, {"06", zeroPadded(shortYear, 2)},
	{"1", unpadded(month)}, {"2", unpadded(day)}, {"3", unpadded(hourOfHalfDay)},
	{"4", unpadded(minute)}, {"5", unpadded(second)},
}

var (
	goOffset   = regexp.MustCompile(`^[-Z]07(:00:00|0000|:00|00)?`)
	goFraction = regexp.MustCompile(`^[.,](0{1,9}|9{1,9})($|\D)`)
	// goText is text that only looks like a part of the time: a word such as "Month", and the underscore before a year.
	goText = regexp.MustCompile(`^((Jan|Mon)[a-z]+|_2006)`)
	// fixedOffset is an offset such as +01:00, in which package time would see a month.
	fixedOffset = regexp.MustCompile(`^[-+]\d\d:?[034][05]$`)
)

func (l *Layout) addGo(pattern string) {
	for pattern != "" {
		pattern = pattern[l.addGoToken(pattern):]
	}
}

// addGoToken adds what the pattern starts with, and returns its length.
func (l *Layout) addGoToken(pattern string) int {
	if token := goOffset.FindString(pattern); token != "" {
		written := "+" + strings.Replace(token[1:], "07", "00", 1)
		if token[0] == 'Z' {
			written = "Z"
		}
		l.add(spelled(offset, written))
		return len(token)
	}
	if match := goFraction.FindStringSubmatch(pattern); match != nil {
		e := element{field: fraction, width: len(match[1])}
		if match[1][0] == '0' {
			e.pad = '0'
		}
		l.addText(pattern[:1])
		l.add(e)
		return 1 + e.width
	}
	if l.has(minute) && fixedOffset.MatchString(pattern) {
		l.addText(pattern)
		return len(pattern)
	}
	for _, known := range goElements {
		isName := known.token == "January" || known.token == "Monday"
		if strings.HasPrefix(pattern, known.token) && (isName || !goText.MatchString(pattern)) {
			l.add(known.element)
			return len(known.token)
		}
	}
	l.addText(pattern[:1])
	return 1
}
