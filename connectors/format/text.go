package format

import (
	"encoding/base64"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-faster/jx"
)

// AppendText appends what a String column stores for v: text as it is, times in ISO 8601, and all
// else as JSON.
func (v *Value) AppendText(dst []byte) []byte {
	switch v.Kind {
	case Text, Bytes, Symbol:
		return append(dst, v.S...)
	case Instant:
		return time.Unix(v.N, int64(v.Nanos)).UTC().AppendFormat(dst, time.RFC3339Nano)
	case Local:
		return time.Unix(v.N, int64(v.Nanos)).UTC().AppendFormat(dst, "2006-01-02T15:04:05.999999999")
	case Date:
		return time.Unix(v.N*secondsPerDay, 0).UTC().AppendFormat(dst, time.DateOnly)
	case Clock:
		return v.appendClock(dst)
	case Float32:
		return appendFloat(dst, v.Float(), 32)
	case Float64:
		return appendFloat(dst, v.Float(), 64)
	default:
		return v.AppendJSON(dst)
	}
}

// AppendJSON appends v as JSON. What came as JSON stays as it was written, unless it was spread over
// several lines. Bytes are in base64.
func (v *Value) AppendJSON(dst []byte) []byte {
	switch v.Kind {
	case Null:
		return append(dst, "null"...)
	case Bool:
		return strconv.AppendBool(dst, v.N != 0)
	case Int, Uint, Decimal, Number:
		return v.appendExact(dst)
	case Text, Symbol:
		return appendQuoted(dst, v.S)
	case Bytes:
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), []byte(v.S)), '"')
	case Array:
		return v.appendChildren(dst, '[', ']')
	case Object:
		return v.appendChildren(dst, '{', '}')
	case Float32, Float64:
		if f := v.Float(); !math.IsNaN(f) && !math.IsInf(f, 0) {
			return v.AppendText(dst)
		}
		fallthrough
	default:
		return append(v.AppendText(append(dst, '"')), '"')
	}
}

// String shows the start of v, for an error.
func (v *Value) String() string {
	const maxBytes = 80
	text := v.S
	if text == "" {
		text = string(v.AppendText(nil))
	}
	more := ""
	if len(text) > maxBytes {
		text, more = text[:maxBytes], "..."
	}
	if v.Kind == Text || v.Kind == Bytes {
		return strconv.Quote(text) + more
	}
	return strings.ToValidUTF8(strings.Join(strings.Fields(text), " "), "") + more
}

func (v *Value) appendExact(dst []byte) []byte {
	switch {
	case v.S != "":
		return append(dst, v.S...)
	case v.Kind == Uint:
		return strconv.AppendUint(dst, uint64(v.N), 10)
	default:
		return placePoint(strconv.AppendInt(dst, v.N, 10), len(dst), int(v.Scale))
	}
}

// placePoint divides the integer that is written from start by 10^scale.
func placePoint(text []byte, start, scale int) []byte {
	if scale == 0 {
		return text
	}
	if text[start] == '-' {
		start++
	}
	for len(text)-start <= scale {
		text = slices.Insert(text, start, '0')
	}
	return slices.Insert(text, len(text)-scale, '.')
}

func appendFloat(dst []byte, f float64, bits int) []byte {
	switch size := math.Abs(f); {
	case math.IsInf(f, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(f, -1):
		return append(dst, "-Infinity"...)
	case size != 0 && (size < 1e-6 || size >= 1e21):
		return strconv.AppendFloat(dst, f, 'e', -1, bits)
	default:
		return strconv.AppendFloat(dst, f, 'f', -1, bits)
	}
}

func (v *Value) appendClock(dst []byte) []byte {
	seconds, nanos := v.N, int64(v.Nanos)
	if seconds < 0 {
		dst = append(dst, '-')
		seconds = -seconds
		if nanos > 0 {
			seconds, nanos = seconds-1, 1e9-nanos
		}
	}
	dst = fmt.Appendf(dst, "%02d", seconds/3600) // a duration may have more than 23 hours
	return time.Unix(seconds%3600, nanos).UTC().AppendFormat(dst, ":04:05.999999999")
}

func (v *Value) appendChildren(dst []byte, open, end byte) []byte {
	if v.S != "" {
		if strings.IndexByte(v.S, '\n') < 0 {
			return append(dst, v.S...)
		}
		return appendCompact(dst, v.S)
	}
	dst = append(dst, open)
	first := len(dst)
	for child := range v.Children {
		if child.Meaning == Declared {
			continue
		}
		if len(dst) > first {
			dst = append(dst, ',')
		}
		if v.Kind == Object {
			dst = append(appendQuoted(dst, child.Name), ':')
		}
		dst = child.AppendJSON(dst)
	}
	return append(dst, end)
}

// appendCompact drops the space between the tokens of JSON that has been scanned already.
func appendCompact(dst []byte, text string) []byte {
	quoted := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			dst = append(dst, c)
			i++
		case c == '"':
			quoted = !quoted
		case c <= ' ' && !quoted:
			continue
		}
		dst = append(dst, text[i])
	}
	return dst
}

func appendQuoted(dst []byte, s string) []byte {
	e := jx.Writer{Buf: dst}
	e.Str(s)
	return e.Buf
}
