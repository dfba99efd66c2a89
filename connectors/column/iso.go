package column

import (
	"strings"

	"millrace/connectors/format"
	"millrace/connectors/timelayout"
)

// parseISO reads a date, and perhaps a time and an offset, as ISO 8601 and SQL write them.
func parseISO(s string) (timelayout.Reading, bool) {
	if len(s) < 10 {
		return timelayout.Reading{}, false
	}
	// These are "00-00-00" and "00:00:00" as little-endian words.
	const dashes, colons = ones*'0' ^ ('0'^'-')*(1<<16|1<<40), ones*'0' ^ ('0'^':')*(1<<16|1<<40)
	date, ok := threePairs(format.Word(s, 2) ^ dashes)
	century := twoDigits(s, 0)
	days, exists := civilDays(century*100+int(uint8(date)), int(uint8(date>>24)), int(uint8(date>>48)))
	if !ok || !exists || century < 0 {
		return timelayout.Reading{}, false
	}
	t := timelayout.Reading{Wall: days * secondsPerDay}
	var clock uint64
	switch {
	case len(s) == 10:
		t.Form = timelayout.DateOnly
		return t, true
	case s[10] != ' ' && s[10]|0x20 != 't', len(s) < 16:
		return timelayout.Reading{}, false
	case len(s) >= 19 && s[16] == ':':
		clock = format.Word(s, 11) ^ colons
		s = s[19:]
		if s != "" {
			t.Nanos, s = cutFraction(s)
		}
	default: // no seconds
		clock = (format.Word(s, 8)>>24 ^ colons) & (1<<40 - 1)
		s = s[16:]
	}
	clock, ok = threePairs(clock)
	hour, minute, second := int64(uint8(clock)), int64(uint8(clock>>24)), int64(uint8(clock>>48))
	if !ok || hour > 23 || minute > 59 || second > 59 {
		return timelayout.Reading{}, false
	}
	t.Wall += hour*3600 + minute*60 + second
	if s != "" {
		t.Form = timelayout.Zoned
		if s != "Z" {
			t.Offset, ok = parseOffset(s)
		}
	}
	return t, ok
}

// threePairs reads three two-digit numbers at once. w is eight characters such as "24-01-15", XORed with "00-00-00".
// The numbers are in bytes 0, 3 and 6 of the result.
func threePairs(w uint64) (uint64, bool) {
	// Adding sets the high bit of a digit above 9, and of a separator that is not the expected one.
	const limits = ones*(0x80-10) + 9*(1<<16|1<<40)
	return w*10 + w>>8, (w+limits|w)&highs == 0
}

// twoDigits returns -1 for anything but two digits.
func twoDigits(s string, i int) int {
	tens, units := s[i]-'0', s[i+1]-'0'
	if tens > 9 || units > 9 {
		return -1
	}
	return int(tens)*10 + int(units)
}

// cutFraction reads the fraction of a second that s may start with.
func cutFraction(s string) (nanos uint32, rest string) {
	if len(s) < 2 || (s[0] != '.' && s[0] != ',') || s[1]-'0' > 9 {
		return 0, s
	}
	i := 1
	for ; i < len(s) && s[i]-'0' <= 9; i++ {
		if i <= 9 {
			nanos = nanos*10 + uint32(s[i]-'0')
		}
	}
	return nanos * uint32(format.Pow10(uint8(10-min(i, 10)))), s[i:]
}

func parseOffset(s string) (int32, bool) {
	s = strings.TrimPrefix(s, " ")
	if s == "Z" || s == "z" || s == "UTC" || s == "GMT" {
		return 0, true
	}
	// Java appends the zone's name in brackets. The offset before it is enough.
	if open := strings.IndexByte(s, '['); open > 0 && strings.HasSuffix(s, "]") {
		return parseOffset(s[:open])
	}
	minutes := 0
	switch {
	case len(s) == 5, len(s) == 6 && s[3] == ':':
		minutes = twoDigits(s, len(s)-2)
	case len(s) != 3:
		return 0, false
	}
	hours := twoDigits(s, 1)
	offset := int32(hours*3600 + minutes*60)
	if s[0] == '-' {
		offset = -offset
	}
	return offset, (s[0] == '+' || s[0] == '-') && uint(hours) <= 23 && uint(minutes) <= 59
}

var daysBefore = [...]int{0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365}

// civilDays counts the days from 1970 to a date, and reports whether the date exists.
func civilDays(year, month, day int) (int64, bool) {
	if month < 1 || month > 12 || day < 1 {
		return 0, false
	}
	if day > daysBefore[month]-daysBefore[month-1] &&
		(month != 2 || day != 29 || year%4 != 0 || (year%100 == 0 && year%400 != 0)) {
		return 0, false
	}
	// Leap days up to this date, counted from 400 years earlier to keep clear of negative numbers.
	years := uint32(year + 400)
	if month <= 2 {
		years--
	}
	const daysTo1970 = 1970*365 + 2369/4 - 2369/100 + 2369/400 + 1
	return int64(year*365 + int(years/4-years/100+years/400) + daysBefore[month-1] + day - daysTo1970), true
}
