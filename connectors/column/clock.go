package column

import (
	"strconv"
	"strings"

	"millrace/connectors/format"
)

// clockType returns Time or Time64, or nil if the precision is invalid.
func (opts typeOptions) clockType(width, precision int) *colType {
	if precision < 0 || precision > 9 {
		return nil
	}
	const limit = 1000 * 3600 // A Time holds less than 1000 hours.
	typ := &colType{width: width, family: clockFamily, usesOverflow: true, usesLayout: opts.Layout.epoch}
	typ.put = func(b *buffer, v *format.Value) error {
		t := *v
		ok := v.Kind == format.Clock
		if v.Kind == format.Text {
			t, ok = parseClock(strings.TrimSpace(v.S))
		}
		if !ok && ((v.IsNumber() && v.Meaning != format.Year) || v.Kind == format.Text) {
			var n, billionths int64
			n, billionths, ok = splitNumber(v)
			t.N, t.Nanos = inSeconds(n, billionths, opts.Layout.unit)
		}
		if !ok {
			return b.reject(v, "it is not a time such as 13:05:59, or a number of seconds")
		}
		if t.N >= limit || t.N < -limit || (t.N == -limit && t.Nanos == 0) {
			if err := opts.overflow(b, v, "it is beyond 999:59:59; use a number column"); err != nil {
				return err
			}
			t.N = max(min(t.N, limit-1), 1-limit)
			t.Nanos = 0
		}
		n, _ := ticks(t.N, t.Nanos, uint8(precision))
		if t.N < 0 && int64(t.Nanos)%format.Pow10(uint8(9-precision)) != 0 {
			n++ // the digits of a negative duration are cut towards zero
		}
		b.appendFixed(uint64(n))
		return nil
	}
	return typ
}

// parseClock reads [-]H:MM[:SS[.fraction]][Z].
func parseClock(s string) (format.Value, bool) {
	s, negative := strings.CutPrefix(strings.TrimSuffix(s, "Z"), "-")
	hourText, rest, _ := strings.Cut(s, ":")
	if len(rest) < 2 {
		return format.Value{}, false
	}
	hours, err := strconv.ParseUint(hourText, 10, 16)
	minutes := twoDigits(rest, 0)
	rest = rest[2:]
	var seconds int
	var nanos uint32
	if len(rest) >= 3 && rest[0] == ':' {
		seconds = twoDigits(rest, 1)
		nanos, rest = cutFraction(rest[3:])
	}
	n := (int64(hours)*3600+int64(minutes*60+seconds))*1e9 + int64(nanos)
	if negative {
		n = -n
	}
	valid := err == nil && rest == "" && uint(minutes) <= 59 && uint(seconds) <= 59
	return format.OfTime(format.Clock, n, format.Nanos), valid
}
