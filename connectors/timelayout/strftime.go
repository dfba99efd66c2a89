package timelayout

import (
	"fmt"
	"regexp"
	"strings"
)

var (
	// strftimeToken is a conversion, with a flag, a point and a width if it has them, or else other text.
	strftimeToken = regexp.MustCompile(`(?s)%(-?)(\.?)([1-9]?)(:?.?)|[^%]+`)

	strftimeShorthands = map[string]string{"F": "%Y-%m-%d", "T": "%H:%M:%S", "R": "%H:%M", "D": "%m/%d/%y"}

	strftimeElements = map[string]element{
		"Y": zeroPadded(year, 4), "y": zeroPadded(shortYear, 2),
		"m": zeroPadded(month, 2), "b": {field: monthName, width: 3}, "h": {field: monthName, width: 3},
		"B": {field: monthName},
		"d": zeroPadded(day, 2), "e": {field: day, width: 2, pad: ' '}, "j": zeroPadded(dayOfYear, 3),
		"a": {field: weekdayName, width: 3}, "A": {field: weekdayName},
		"H": zeroPadded(hour, 2), "k": {field: hour, width: 2, pad: ' '},
		"I": zeroPadded(hourOfHalfDay, 2), "l": {field: hourOfHalfDay, width: 2, pad: ' '},
		"p": spelled(halfDay, "AM"), "P": spelled(halfDay, "am"),
		"M": zeroPadded(minute, 2), "i": zeroPadded(minute, 2), "S": zeroPadded(second, 2),
		"f": zeroPadded(fraction, 6), "L": zeroPadded(fraction, 3), "N": zeroPadded(fraction, 9),
		"z": spelled(offset, "+0000"), ":z": spelled(offset, "+00:00"), "Z": spelled(zoneName, "UTC"),
	}

	// mySQLElements replace the others in a pattern whose minutes are %i, as in MySQL and ClickHouse.
	mySQLElements = map[string]element{
		"s": zeroPadded(second, 2), "M": {field: monthName}, "c": unpadded(month),
		"h": zeroPadded(hourOfHalfDay, 2), "W": {field: weekdayName},
	}
)

func (l *Layout) addStrftime(pattern string) error {
	for _, token := range strftimeToken.FindAllStringSubmatch(pattern, -1) {
		whole, flag, point, width, letter := token[0], token[1], token[2], token[3], token[4]
		e, known := mySQLElements[letter]
		if !known || !strings.Contains(pattern, "%i") {
			e, known = strftimeElements[letter]
		}
		switch {
		case whole[0] != '%':
			l.addText(whole)
		case whole == "%%":
			l.addText("%")
		case strftimeShorthands[whole[1:]] != "":
			_ = l.addStrftime(strftimeShorthands[letter]) // These are well formed.
		case !known, e.field != fraction && point+width != "":
			return fmt.Errorf("%s is not supported", whole)
		default:
			if flag != "" {
				e.pad = 0
			}
			if width != "" {
				e.width = int(width[0] - '0')
			}
			l.addText(point)
			l.add(e)
		}
	}
	return nil
}
