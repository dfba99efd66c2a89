package column

import (
	"fmt"
	"math"
	"time"
)

// appendBasicTime spells an instant for the server's basic parser, which takes no offset. It writes
// seconds since 1970, because a local time can come twice.
func (k *kind) appendBasicTime(dst []byte, ticks int64) []byte {
	perSecond := int64(math.Pow10(k.scale))
	seconds, fraction := ticks/perSecond, ticks%perSecond
	// The parser takes ten digits at most, and loses the sign of -0.5.
	if seconds >= 1e10 || seconds == 0 && fraction < 0 {
		at := time.Unix(seconds, fraction*(1e9/perSecond))
		return at.In(k.basicZone).AppendFormat(dst, "2006-01-02 15:04:05.999999999")
	}
	if ticks < 0 {
		dst = append(dst, '-')
		seconds, fraction = -seconds, -fraction
	}
	dst = fmt.Appendf(dst, "%010d", seconds)
	if k.scale > 0 {
		dst = fmt.Appendf(dst, ".%0*d", k.scale, fraction)
	}
	return dst
}
