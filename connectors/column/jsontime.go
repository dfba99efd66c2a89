package column

import (
	"fmt"
	"math"
	"time"
)

// appendBasicTime formats an instant for date_time_input_format=basic, which accepts no offset. It writes seconds since
// 1970 where it can, because a local time is ambiguous when the clocks go back.
func (typ *colType) appendBasicTime(dst []byte, ticks int64) []byte {
	perSecond := int64(math.Pow10(typ.scale))
	seconds, fraction := ticks/perSecond, ticks%perSecond
	// The parser takes ten digits at most, and loses the sign of -0.5.
	if seconds >= 1e10 || (seconds == 0 && fraction < 0) {
		at := time.Unix(seconds, fraction*(1e9/perSecond))
		return at.In(typ.basicZone).AppendFormat(dst, "2006-01-02 15:04:05.999999999")
	}
	if ticks < 0 {
		dst = append(dst, '-')
		seconds, fraction = -seconds, -fraction
	}
	dst = fmt.Appendf(dst, "%010d", seconds)
	if typ.scale > 0 {
		dst = fmt.Appendf(dst, ".%0*d", typ.scale, fraction)
	}
	return dst
}
