package timelayout

import (
	"errors"
	"fmt"
	"strings"
)

// javaElements are the runs of letters that mean the same to SimpleDateFormat and to DateTimeFormatter, and also the
// u, x and VV of DateTimeFormatter.
var javaElements = map[string]element{
	"y": zeroPadded(year, 4), "yyy": zeroPadded(year, 4), "yyyy": zeroPadded(year, 4), "uuuu": zeroPadded(year, 4),
	"yy": zeroPadded(shortYear, 2), "uu": zeroPadded(shortYear, 2),
	"M": unpadded(month), "MM": zeroPadded(month, 2), "MMM": {field: monthName, width: 3}, "MMMM": {field: monthName},
	"d": unpadded(day), "dd": zeroPadded(day, 2), "DDD": zeroPadded(dayOfYear, 3),
	"E": {field: weekdayName, width: 3}, "EE": {field: weekdayName, width: 3}, "EEE": {field: weekdayName, width: 3},
	"EEEE": {field: weekdayName},
	"H":    unpadded(hour), "HH": zeroPadded(hour, 2), "h": unpadded(hourOfHalfDay), "hh": zeroPadded(hourOfHalfDay, 2),
	"a": spelled(halfDay, "AM"), "aa": spelled(halfDay, "AM"),
	"m": unpadded(minute), "mm": zeroPadded(minute, 2), "s": unpadded(second), "ss": zeroPadded(second, 2),
	"Z": spelled(offset, "+0000"), "ZZ": spelled(offset, "+0000"), "ZZZ": spelled(offset, "+0000"),
	"X": spelled(offset, "Z"), "XX": spelled(offset, "Z"), "XXX": spelled(offset, "Z"),
	"x": spelled(offset, "+00"), "xx": spelled(offset, "+0000"), "xxx": spelled(offset, "+00:00"),
	"z": spelled(zoneName, "UTC"), "zz": spelled(zoneName, "UTC"), "zzz": spelled(zoneName, "UTC"),
	"VV": spelled(zoneName, "UTC"),
}

// javaHints are for letters that people write by mistake.
var javaHints = map[byte]string{
	'Y': " (it is the year of a week, and yyyy the year)",
	'D': " (it is the day of the year, and dd that of the month)",
	'T': " (write 'T' in quotes)",
}

func (l *Layout) addJava(pattern string) error {
	quoted := false
	for pattern != "" {
		token := pattern[:1]
		switch first := pattern[0]; {
		case strings.HasPrefix(pattern, "''"):
			token = "''"
			l.addText("'")
		case first == '\'':
			quoted = !quoted
		case !quoted && (first == '[' || first == ']'):
			return errors.New("optional sections are not supported, though a fraction is optional by itself")
		case quoted || !isLetter(first):
			l.addText(token)
		default:
			token = pattern[:len(pattern)-len(strings.TrimLeft(pattern, token))]
			e, known := javaElements[token]
			if first == 'S' && len(token) <= maxFractionDigits {
				e = zeroPadded(fraction, len(token))
				known = true
			}
			if !known {
				return fmt.Errorf("%s is not supported%s", token, javaHints[first])
			}
			l.add(e)
		}
		pattern = pattern[len(token):]
	}
	if quoted {
		return errors.New("a quote is not closed")
	}
	return nil
}

func isLetter(c byte) bool { return c|0x20 >= 'a' && c|0x20 <= 'z' }
func isDigit(c byte) bool  { return c >= '0' && c <= '9' }
