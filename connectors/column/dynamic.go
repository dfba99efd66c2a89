package column

import (
	"encoding/binary"
	"strings"
	"time"

	"millrace/connectors/format"
)

// The server's binary encoding of the types that a Dynamic value can get.
const (
	nothingCode  = "\x00"
	uint64Code   = "\x04"
	int64Code    = "\x0a"
	int256Code   = "\x0c"
	float32Code  = "\x0d"
	float64Code  = "\x0e"
	date32Code   = "\x10"
	instantCode  = "\x13" // DateTime64, before its precision
	stringCode   = "\x15"
	decimalCode  = "\x1c\x4c" // Decimal(76, before its scale
	arrayCode    = "\x1e"
	nullableCode = "\x23"
	dynamicCode  = "\x2b\x20"
	boolCode     = "\x2d"
	jsonCode     = "\x30\x00\x80\x08\x20\x00\x00\x00"
)

// dynamicWriter gives each value the type of its own kind, and writes it with that type's writer.
type dynamicWriter map[string]*kind

// dynamicKind is sent row-wise, where each value carries its type and the server sorts them.
func (r reading) dynamicKind() *kind {
	utc := reading{zone: time.UTC, wide: r.wide}.withoutOverflow()
	w := dynamicWriter{
		uint64Code: utc.integerKind(8, false), int64Code: utc.integerKind(8, true), int256Code: utc.integerKind(32, true),
		float32Code: utc.floatKind(4), float64Code: utc.floatKind(8), date32Code: utc.dateKind(4),
		stringCode: stringKind(), boolCode: boolKind(), jsonCode: jsonKind(nil),
	}
	for precision := range 10 {
		w[instantCode+string(byte(precision))], _ = utc.instantKind(8, precision, nil)
	}
	for scale := range maxDecimalScale + 1 {
		w[decimalCode+string(byte(scale))] = utc.decimalKind(76, scale)
	}
	for _, k := range w {
		k.name = "Dynamic"
	}
	return &kind{shape: dynamicShape, text: true, nullable: true, rowWise: true, put: func(b *buffer, v *format.Value) error {
		if err := b.expectText(textSize(v) + 8*v.Span()); err != nil {
			return err
		}
		err := w.appendTyped(b, v)
		b.ends = append(b.ends, uint32(len(b.data)))
		return err
	}}
}

const maxDecimalScale = 76

func dynamicCodeOf(v *format.Value) string {
	if schemaDecimal(v) {
		return decimalCode + string(min(v.Scale, maxDecimalScale))
	}
	switch v.Kind {
	case format.Null:
		return nothingCode
	case format.Bool:
		return boolCode
	case format.Int:
		return int64Code
	case format.Uint:
		return uint64Code
	case format.Number:
		if !strings.ContainsAny(v.S, ".eE") {
			return int256Code
		}
		return float64Code
	case format.Decimal, format.Float64:
		return float64Code
	case format.Float32:
		return float32Code
	case format.Date:
		return date32Code
	case format.Instant:
		return instantCode + string(v.Scale)
	case format.Array:
		return arrayCode
	case format.Object:
		return jsonCode
	default:
		return stringCode
	}
}

func (w dynamicWriter) appendTyped(b *buffer, v *format.Value) error {
	code := dynamicCodeOf(v)
	b.data = append(b.data, code...)
	switch code {
	case nothingCode:
		return nil
	case arrayCode:
		return w.appendArray(b, v)
	default:
		return w.appendValue(b, code, v)
	}
}

func (w dynamicWriter) appendValue(b *buffer, code string, v *format.Value) error {
	lent := b.kids[0]
	lent.kind, lent.data, lent.ends = w[code], b.data, lent.ends[:0]
	err := lent.kind.put(lent, v)
	b.data, lent.data = lent.data, nil
	if isAsNull(err) {
		return lent.refuse(v, "it is out of range")
	}
	return err
}

// appendArray writes Array(Nullable(T)) if the elements are scalars of one type, else Array(Dynamic).
func (w dynamicWriter) appendArray(b *buffer, v *format.Value) error {
	shared := nothingCode
	for element := range v.Children {
		switch code := dynamicCodeOf(element); {
		case code == nothingCode:
		case element.Kind < format.Array && (shared == nothingCode || shared == code):
			shared = code
		default:
			shared = dynamicCode
		}
	}
	if shared == nothingCode {
		shared = dynamicCode
	}
	if shared != dynamicCode {
		b.data = append(b.data, nullableCode...)
	}
	b.data = binary.AppendUvarint(append(b.data, shared...), uint64(v.Len()))
	for element := range v.Children {
		var err error
		switch {
		case shared == dynamicCode:
			err = w.appendTyped(b, element)
		case element.Kind == format.Null:
			b.data = append(b.data, 1)
		default:
			b.data = append(b.data, 0)
			err = w.appendValue(b, shared, element)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
