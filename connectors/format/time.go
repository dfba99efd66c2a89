package format

import "time"

// IsTime reports whether v is of one of the kinds of time.
func (v *Value) IsTime() bool { return v.Kind >= Instant && v.Kind <= Date }

// TimePart returns a field of the Protobuf message that a time stands for: a Timestamp, a Duration,
// a Date or, with ofDay, a TimeOfDay.
func (v *Value) TimePart(name string, ofDay bool) (int64, bool) {
	parts := [...]struct {
		name  string
		value int64
	}{{"seconds", v.N}, {"nanos", int64(v.Nanos)}, {}, {}}
	switch {
	case v.Kind == Date:
		year, month, day := time.Unix(v.N*86400, 0).UTC().Date()
		parts[0].name, parts[0].value = "year", int64(year)
		parts[1].name, parts[1].value = "month", int64(month)
		parts[2].name, parts[2].value = "day", int64(day)
	case v.Kind == Clock && ofDay:
		parts[0].value = v.N % 60
		parts[2].name, parts[2].value = "minutes", v.N/60%60
		parts[3].name, parts[3].value = "hours", v.N/3600
	case v.Kind == Clock && v.N < 0 && v.Nanos > 0:
		// Both parts of a negative duration are negative.
		parts[0].value++
		parts[1].value -= int64(time.Second)
	}
	for _, part := range parts {
		if part.name == name && name != "" {
			return part.value, true
		}
	}
	return 0, false
}

var epochUnits = map[string]Unit{"epoch-s": Seconds, "epoch-ms": Millis, "epoch-us": Micros, "epoch-ns": Nanos}

// EpochUnit returns the unit that a config calls epoch-s, epoch-ms, epoch-us or epoch-ns.
func EpochUnit(name string) (Unit, bool) {
	unit, ok := epochUnits[name]
	return unit, ok
}
