package transform

import (
	"errors"
	"fmt"
	"math"
	"time"

	"millrace/connectors/format"
	"millrace/connectors/timelayout"
)

// Together, read-time and write-time give what Kafka Connect's TimestampConverter does, so that a table's rows
// from before and after a migration agree.

const secondsPerDay = 24 * 60 * 60

func timeOf(v *format.Value) time.Time {
	if v.Kind == format.Date {
		return time.Unix(v.N*secondsPerDay, 0).UTC()
	}
	return time.Unix(v.N, int64(v.Nanos)).UTC()
}

func instant(t time.Time) format.Value {
	return format.Value{Kind: format.Instant, Scale: uint8(format.Millis), N: t.Unix(), Nanos: uint32(t.Nanosecond())}
}

// readTime reads a whole number in a unit or, unless pattern is empty, text in that layout.
func readTime(unitName, pattern string) (conversion, error) {
	unit, ok := format.EpochUnit(unitName)
	if !ok {
		return nil, fmt.Errorf("%q is not epoch-s, epoch-ms, epoch-us or epoch-ns", unitName)
	}
	var layout *timelayout.Layout
	errUnreadable := errors.New("is no whole number, and there is no layout to read it by")
	if pattern != "" {
		var err error
		if layout, err = timelayout.Compile(pattern); err != nil {
			return nil, err
		}
		errUnreadable = fmt.Errorf("is neither a whole number nor a time like %q", pattern)
	}
	return func(v *format.Value, _ *format.Builder) (format.Value, error) {
		switch {
		case v.IsTime():
			return instant(timeOf(v)), nil
		case v.Kind == format.Int:
			seconds, nanos := unit.Split(v.N)
			return instant(time.Unix(seconds, int64(nanos))), nil
		case v.Kind != format.Text || layout == nil:
			return format.Value{}, errUnreadable
		}
		// As in Java, any text after the layout is ignored.
		reading, _, ok := layout.ReadPrefix(v.S)
		if !ok {
			return format.Value{}, errUnreadable
		}
		if !layout.HasFraction() {
			reading.Nanos = 0
		}
		return instant(reading.Time()), nil
	}, nil
}

// writeTime writes a time in a form, to the millisecond.
func writeTime(form string) (conversion, error) {
	write, err := timeWriterFor(form)
	if err != nil {
		return nil, err
	}
	return func(v *format.Value, out *format.Builder) (format.Value, error) {
		if !v.IsTime() {
			return format.Value{}, errors.New("is no time; put a read-time first")
		}
		return write(timeOf(v).Truncate(time.Millisecond), out)
	}, nil
}

type timeWriter func(time.Time, *format.Builder) (format.Value, error)

func timeWriterFor(form string) (timeWriter, error) {
	if unit, ok := format.EpochUnit(form); ok {
		perSecond := format.Pow10(uint8(unit))
		return func(t time.Time, _ *format.Builder) (format.Value, error) {
			if max(t.Unix(), -t.Unix()) >= math.MaxInt64/perSecond {
				return format.Value{}, errors.New("is too far from 1970 for " + form)
			}
			return format.OfInt(t.Unix()*perSecond + int64(t.Nanosecond())/(1e9/perSecond)), nil
		}, nil
	}
	switch form {
	case "instant":
		return writeInstant, nil
	case "date":
		return writeDate, nil
	case "clock":
		return writeClock, nil
	}
	layout, err := timelayout.Compile(form)
	if err != nil {
		return nil, fmt.Errorf("%w, or give instant, date, clock or an epoch such as epoch-ms", err)
	}
	return func(t time.Time, out *format.Builder) (format.Value, error) {
		start := len(out.Scratch)
		out.Scratch = layout.AppendUTC(out.Scratch, t)
		return format.OfText(out.Scratch[start:]), nil
	}, nil
}

func writeInstant(t time.Time, _ *format.Builder) (format.Value, error) { return instant(t), nil }

func writeDate(t time.Time, _ *format.Builder) (format.Value, error) {
	return format.OfDate(startOfDay(t).Unix() / secondsPerDay), nil
}

func writeClock(t time.Time, _ *format.Builder) (format.Value, error) {
	return format.OfTime(format.Clock, t.Sub(startOfDay(t)).Milliseconds(), format.Millis), nil
}

func startOfDay(t time.Time) time.Time { return t.Truncate(secondsPerDay * time.Second) }
