package format

import "time"

const secondsPerDay = 24 * 60 * 60

// IsTime reports whether v is of one of the kinds of time.
func (v *Value) IsTime() bool { return v.Kind >= Instant && v.Kind <= Date }

// TimePart returns a field of the Protobuf message that a time stands for: a Timestamp, a Duration, a Date or,
// with ofDay, a TimeOfDay.
func (v *Value) TimePart(name string, ofDay bool) (int64, bool) {
	if v.Kind == Date {
		return datePart(v.N, name)
	}
	seconds, nanos := v.N, int64(v.Nanos)
	isTimeOfDay := v.Kind == Clock && ofDay
	if isTimeOfDay {
		seconds %= 60
	} else if v.Kind == Clock && seconds < 0 && nanos > 0 {
		// Both parts of a negative duration are negative.
		seconds++
		nanos -= int64(time.Second)
	}
	switch {
	case name == "seconds":
		return seconds, true
	case name == "nanos":
		return nanos, true
	case name == "minutes" && isTimeOfDay:
		return v.N / 60 % 60, true
	case name == "hours" && isTimeOfDay:
		return v.N / 3600, true
	}
	return 0, false
}

func datePart(days int64, name string) (int64, bool) {
	year, month, day := time.Unix(days*secondsPerDay, 0).UTC().Date()
	switch name {
	case "year":
		return int64(year), true
	case "month":
		return int64(month), true
	case "day":
		return int64(day), true
	}
	return 0, false
}

var epochUnits = map[string]Unit{"epoch-s": Seconds, "epoch-ms": Millis, "epoch-us": Micros, "epoch-ns": Nanos}

// EpochUnit returns the unit that a config calls epoch-s, epoch-ms, epoch-us or epoch-ns.
func EpochUnit(name string) (Unit, bool) {
	unit, ok := epochUnits[name]
	return unit, ok
}
