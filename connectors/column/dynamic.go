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

// dynamicWriter chooses a ClickHouse type for each value, and writes the value as that type. It is keyed by type code.
type dynamicWriter map[string]*colType

// dynamicType returns Dynamic. It is always sent row-wise, where each value simply follows its type. In Native, the
// values would have to be grouped by type.
func (opts typeOptions) dynamicType() *colType {
	utc := typeOptions{zone: time.UTC, wideTimes: opts.wideTimes}.withoutOverflow()
	w := dynamicWriter{
		uint64Code:  utc.integerType(8, false),
		int64Code:   utc.integerType(8, true),
		int256Code:  utc.integerType(32, true),
		float32Code: utc.floatType(4),
		float64Code: utc.floatType(8),
		date32Code:  utc.dateType(4),
		stringCode:  stringType(),
		boolCode:    boolType(),
		jsonCode:    jsonType(nil),
	}
	for precision := range 10 {
		w[instantCode+string(byte(precision))], _ = utc.instantType(8, precision, nil)
	}
	for scale := range maxDecimalScale + 1 {
		w[decimalCode+string(byte(scale))] = utc.decimalType(76, scale)
	}
	for _, typ := range w {
		typ.name = "Dynamic"
	}
	typ := &colType{shape: dynamicShape, allowsEmpty: true, nullable: true, rowWise: true}
	typ.put = func(b *buffer, v *format.Value) error {
		if err := b.expectText(textSize(v) + 8*v.Span()); err != nil {
			return err
		}
		err := w.appendTyped(b, v)
		b.ends = append(b.ends, uint32(len(b.data)))
		return err
	}
	return typ
}

const maxDecimalScale = 76

func dynamicCodeOf(v *format.Value) string {
	if isSchemaDecimal(v) {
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
	// The child borrows b's data, so the value is appended there without a copy.
	child := b.children[0]
	child.typ = w[code]
	child.data = b.data
	child.ends = child.ends[:0]
	err := child.typ.put(child, v)
	b.data = child.data
	child.data = nil
	if isAsNull(err) {
		return child.reject(v, "it is out of range")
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
