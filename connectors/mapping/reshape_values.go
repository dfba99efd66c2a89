package mapping

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"millrace/connectors/format"
	"millrace/connectors/timelayout"
)

// The conversions give what Kafka Connect's Cast and TimestampConverter do, so that a table's old and
// new rows agree. Only a number that does not fit is a bad record here, where Java would wrap it.

const daySeconds = 24 * 60 * 60

var intBits = map[string]int{"int8": 8, "int16": 16, "int32": 32, "int64": 64}

func cast(to string) (conversion, error) {
	switch {
	case to == "string":
		return castToString, nil
	case to == "text":
		return castToText, nil
	case intBits[to] == 0 && to != "float32" && to != "float64" && to != "boolean":
		return nil, fmt.Errorf("%q is not int8, int16, int32, int64, float32, float64, boolean, string or text", to)
	}
	unfit := errors.New("is no " + to)
	return func(v *format.Value, out *format.Builder) (format.Value, error) {
		isText := v.Kind == format.Text || v.Kind == format.Symbol
		if isText && to == "boolean" {
			return format.OfBool(strings.EqualFold(v.S, "true")), nil
		}
		digits := numberText(v, out)
		f, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
		switch {
		case err != nil, v.Kind == format.Bytes:
			return format.Value{}, unfit
		case to == "boolean":
			return format.OfBool(math.Abs(f) >= 1), nil
		case to == "float64":
			return format.OfFloat64(f), nil
		case to == "float32" && (math.IsInf(f, 0) || !math.IsInf(float64(float32(f)), 0)):
			return format.OfFloat32(float32(f)), nil
		case to == "float32":
			return format.Value{}, unfit
		case isText:
		case strings.ContainsAny(digits, "eE"):
			digits = strconv.FormatFloat(math.Trunc(f), 'f', 0, 64)
		default:
			digits, _, _ = strings.Cut(digits, ".")
		}
		n, err := strconv.ParseInt(digits, 10, intBits[to])
		if err != nil {
			return format.Value{}, unfit
		}
		return format.OfInt(n), nil
	}, nil
}

// numberText spells a value as a number, if it can be one. A time counts in its own unit.
func numberText(v *format.Value, out *format.Builder) string {
	start := len(out.Scratch)
	switch v.Kind {
	case format.Bool, format.Date:
		out.Scratch = strconv.AppendInt(out.Scratch, v.N, 10)
	case format.Instant, format.Local, format.Clock:
		n := v.N*format.Pow10(v.Scale) + int64(v.Nanos)/format.Pow10(uint8(format.Nanos)-v.Scale)
		out.Scratch = strconv.AppendInt(out.Scratch, n, 10)
	default:
		out.Scratch = v.AppendText(out.Scratch)
	}
	return format.View(out.Scratch[start:])
}

// castToText reads bytes as the text that they hold, where string gives base64.
func castToText(v *format.Value, out *format.Builder) (format.Value, error) {
	start := len(out.Scratch)
	out.Scratch = v.AppendText(out.Scratch)
	return format.OfText(out.Scratch[start:]), nil
}

func castToString(v *format.Value, out *format.Builder) (format.Value, error) {
	start, inMillis := len(out.Scratch), v.Scale == uint8(format.Millis)
	// A schema's decimal keeps its zeros. A fraction in JSON is a double.
	isDouble := (v.Kind == format.Decimal || v.Kind == format.Number && v.Scale == 0) && strings.ContainsAny(v.S, ".eE")
	switch {
	case v.Kind == format.Bytes:
		out.Scratch = base64.StdEncoding.AppendEncode(out.Scratch, []byte(v.S))
	case v.Kind == format.Float32:
		out.Scratch = appendJavaFloat(out.Scratch, v.Float(), 32)
	case v.Kind == format.Float64:
		out.Scratch = appendJavaFloat(out.Scratch, v.Float(), 64)
	case isDouble:
		f, _ := strconv.ParseFloat(v.S, 64) // infinite when out of range
		out.Scratch = appendJavaFloat(out.Scratch, f, 64)
	case v.Kind == format.Instant && inMillis:
		out.Scratch = timeOf(v).AppendFormat(out.Scratch, "2006-01-02T15:04:05.000Z")
	case v.Kind == format.Clock && inMillis:
		out.Scratch = timeOf(v).AppendFormat(out.Scratch, "15:04:05.000Z")
	case v.Kind == format.Instant, v.Kind == format.Local, v.Kind == format.Clock:
		numberText(v, out)
	default:
		out.Scratch = v.AppendText(out.Scratch)
	}
	return format.OfText(out.Scratch[start:]), nil
}

// appendJavaFloat writes 7.0, 0.001 and 1.0E7.
func appendJavaFloat(dst []byte, f float64, bits int) []byte {
	if math.IsInf(f, 0) || math.IsNaN(f) {
		v := format.OfFloat64(f)
		return v.AppendText(dst)
	}
	style := byte('f')
	if size := math.Abs(f); size >= 1e7 || size < 1e-3 && size != 0 {
		style = 'E'
	}
	digits, exponent, scaled := strings.Cut(strconv.FormatFloat(f, style, -1, bits), "E")
	if dst = append(dst, digits...); !strings.Contains(digits, ".") {
		dst = append(dst, ".0"...)
	}
	if scaled {
		n, _ := strconv.ParseInt(exponent, 10, 64)
		dst = strconv.AppendInt(append(dst, 'E'), n, 10)
	}
	return dst
}

func timeOf(v *format.Value) time.Time {
	if v.Kind == format.Date {
		return time.Unix(v.N*daySeconds, 0).UTC()
	}
	return time.Unix(v.N, int64(v.Nanos)).UTC()
}

func instant(t time.Time) format.Value {
	return format.Value{Kind: format.Instant, Scale: uint8(format.Millis), N: t.Unix(), Nanos: uint32(t.Nanosecond())}
}

func readTime(unitName, pattern string) (conversion, error) {
	unit, ok := format.EpochUnit(unitName)
	if !ok {
		return nil, fmt.Errorf("%q is not epoch-s, epoch-ms, epoch-us or epoch-ns", unitName)
	}
	var layout *timelayout.Layout
	unfit := errors.New("is no whole number, and there is no layout to read it by")
	if pattern != "" {
		var err error
		if layout, err = timelayout.Compile(pattern); err != nil {
			return nil, err
		}
		unfit = fmt.Errorf("is neither a whole number nor a time like %q", pattern)
	}
	return func(v *format.Value, _ *format.Builder) (format.Value, error) {
		switch {
		case v.IsTime():
			return instant(timeOf(v)), nil
		case v.Kind == format.Int:
			seconds, nanos := unit.Split(v.N)
			return instant(time.Unix(seconds, int64(nanos))), nil
		case v.Kind != format.Text || layout == nil:
			return format.Value{}, unfit
		}
		// As in Java, what follows the layout is not read.
		reading, _, ok := layout.ReadPrefix(v.S)
		if !ok {
			return format.Value{}, unfit
		}
		if !layout.HasFraction() {
			reading.Nanos = 0
		}
		return instant(reading.Time()), nil
	}, nil
}

func writeTime(form string) (conversion, error) {
	unit, isEpoch := format.EpochUnit(form)
	layout, err := timelayout.Compile(form)
	if err != nil && !isEpoch && form != "instant" && form != "date" && form != "clock" {
		return nil, fmt.Errorf("%w, or give instant, date, clock or an epoch such as epoch-ms", err)
	}
	return func(v *format.Value, out *format.Builder) (format.Value, error) {
		if !v.IsTime() {
			return format.Value{}, errors.New("is no time; put a read-time first")
		}
		t := timeOf(v).Truncate(time.Millisecond)
		midnight := t.Truncate(daySeconds * time.Second)
		switch per := format.Pow10(uint8(unit)); {
		case isEpoch && max(t.Unix(), -t.Unix()) >= math.MaxInt64/per:
			return format.Value{}, errors.New("is too far from 1970 for " + form)
		case isEpoch:
			return format.OfInt(t.Unix()*per + int64(t.Nanosecond())/(1e9/per)), nil
		case form == "instant":
			return instant(t), nil
		case form == "date":
			return format.OfDate(midnight.Unix() / daySeconds), nil
		case form == "clock":
			return format.OfTime(format.Clock, t.Sub(midnight).Milliseconds(), format.Millis), nil
		}
		start := len(out.Scratch)
		out.Scratch = layout.AppendUTC(out.Scratch, t)
		return format.OfText(out.Scratch[start:]), nil
	}, nil
}
