package timelayout

import (
	"bytes"
	"strconv"
	"time"
)

// AppendUTC appends a time as it reads in UTC.
func (l *Layout) AppendUTC(dst []byte, t time.Time) []byte {
	t = t.UTC()
	y, m, d := t.Date()
	numbers := [...]int{
		year: y, shortYear: y % 100, month: int(m), day: d, dayOfYear: t.YearDay(),
		hour: t.Hour(), hourOfHalfDay: (t.Hour()+11)%12 + 1, minute: t.Minute(), second: t.Second(),
	}
	for _, e := range l.elements {
		switch e.field {
		case literal, offset, zoneName:
			dst = append(dst, e.text...)
		case monthName:
			dst = append(dst, e.shorten(m.String())...)
		case weekdayName:
			dst = append(dst, e.shorten(t.Weekday().String())...)
		case halfDay:
			first := e.text[0]
			if t.Hour() >= 12 {
				first += 'P' - 'A'
			}
			dst = append(dst, first, e.text[1])
		case fraction:
			dst = e.appendFraction(dst, t.Nanosecond())
		default:
			dst = e.appendNumber(dst, numbers[e.field])
		}
	}
	return dst
}

func (e element) shorten(name string) string {
	if e.width > 0 {
		return name[:e.width]
	}
	return name
}

func (e element) appendNumber(dst []byte, n int) []byte {
	var buf [20]byte
	digits := strconv.AppendInt(buf[:0], int64(n), 10)
	for i := len(digits); i < e.width && e.pad != 0; i++ {
		dst = append(dst, e.pad)
	}
	return append(dst, digits...)
}

func (e element) appendFraction(dst []byte, nanos int) []byte {
	var buf [maxFractionDigits]byte
	digits := zeroPadded(fraction, maxFractionDigits).appendNumber(buf[:0], nanos)[:e.width]
	if e.pad == 0 {
		digits = bytes.TrimRight(digits, "0")
	}
	if len(digits) == 0 {
		return dst
	}
	return append(append(dst, e.text...), digits...)
}
