package transform

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"millrace/connectors/format"
)

// A cast gives what Kafka Connect's Cast does, so that a table's rows from before and after a migration agree.
// The one difference is that a number which does not fit is a bad record here, where Java would wrap it around.

// numericType is a type that cast reads a value as a number for.
type numericType struct {
	// kind is Bool, Int, Float32 or Float64.
	kind format.Kind
	// bits is the width of an Int.
	bits int
}

var numericTypes = map[string]numericType{
	"int8":    {kind: format.Int, bits: 8},
	"int16":   {kind: format.Int, bits: 16},
	"int32":   {kind: format.Int, bits: 32},
	"int64":   {kind: format.Int, bits: 64},
	"float32": {kind: format.Float32},
	"float64": {kind: format.Float64},
	"boolean": {kind: format.Bool},
}

func cast(typeName string) (conversion, error) {
	switch typeName {
	case "string":
		return castToString, nil
	case "text":
		return castToText, nil
	}
	to, ok := numericTypes[typeName]
	if !ok {
		return nil, fmt.Errorf("%q is not int8, int16, int32, int64, float32, float64, boolean, string or text", typeName)
	}
	errDoesNotFit := errors.New("is no " + typeName)
	return func(v *format.Value, out *format.Builder) (format.Value, error) {
		if converted, ok := to.convert(v, out); ok {
			return converted, nil
		}
		return format.Value{}, errDoesNotFit
	}, nil
}

func (t numericType) convert(v *format.Value, out *format.Builder) (format.Value, bool) {
	isText := v.Kind == format.Text || v.Kind == format.Symbol
	if isText && t.kind == format.Bool {
		return format.OfBool(strings.EqualFold(v.S, "true")), true
	}
	digits := appendNumberText(v, out)
	f, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	if err != nil || v.Kind == format.Bytes {
		return format.Value{}, false
	}
	switch t.kind {
	case format.Bool:
		return format.OfBool(math.Abs(f) >= 1), true
	case format.Float64:
		return format.OfFloat64(f), true
	case format.Float32:
		overflows := !math.IsInf(f, 0) && math.IsInf(float64(float32(f)), 0)
		return format.OfFloat32(float32(f)), !overflows
	}
	// A number loses its fraction, but text must be a whole number already.
	if !isText {
		if strings.ContainsAny(digits, "eE") {
			digits = strconv.FormatFloat(math.Trunc(f), 'f', 0, 64)
		} else {
			digits, _, _ = strings.Cut(digits, ".")
		}
	}
	n, err := strconv.ParseInt(digits, 10, t.bits)
	return format.OfInt(n), err == nil
}

// appendNumberText writes a value to out's Scratch, as a number if it can be one, and returns that text.
// A time counts in its own unit.
func appendNumberText(v *format.Value, out *format.Builder) string {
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

// castToText reads bytes as the text that they hold, where castToString gives base64.
func castToText(v *format.Value, out *format.Builder) (format.Value, error) {
	start := len(out.Scratch)
	out.Scratch = v.AppendText(out.Scratch)
	return format.OfText(out.Scratch[start:]), nil
}

func castToString(v *format.Value, out *format.Builder) (format.Value, error) {
	start := len(out.Scratch)
	inMillis := v.Scale == uint8(format.Millis)
	// Connect reads a fraction in JSON as a double. A schema's decimal is not one, and keeps its trailing zeros.
	mayBeFromJSON := v.Kind == format.Decimal || (v.Kind == format.Number && v.Scale == 0)
	isDouble := mayBeFromJSON && strings.ContainsAny(v.S, ".eE")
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
		appendNumberText(v, out)
	default:
		out.Scratch = v.AppendText(out.Scratch)
	}
	return format.OfText(out.Scratch[start:]), nil
}

// appendJavaFloat writes a float as Java does: 7.0, 0.001 and 1.0E7.
func appendJavaFloat(dst []byte, f float64, bits int) []byte {
	if math.IsInf(f, 0) || math.IsNaN(f) {
		v := format.OfFloat64(f)
		return v.AppendText(dst)
	}
	style := byte('f')
	if size := math.Abs(f); size >= 1e7 || (size < 1e-3 && size != 0) {
		style = 'E'
	}
	digits, exponent, hasExponent := strings.Cut(strconv.FormatFloat(f, style, -1, bits), "E")
	dst = append(dst, digits...)
	if !strings.Contains(digits, ".") {
		dst = append(dst, ".0"...)
	}
	if hasExponent {
		n, _ := strconv.ParseInt(exponent, 10, 64)
		dst = strconv.AppendInt(append(dst, 'E'), n, 10)
	}
	return dst
}
