package column

import (
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"strings"

	"millrace/connectors/format"
)

func stringType() *colType {
	typ := &colType{shape: stringShape, family: stringFamily, order: byteOrder, allowsEmpty: true}
	typ.put = func(b *buffer, v *format.Value) error {
		start := len(b.data)
		length := len(v.S)
		if v.Kind != format.Text || length >= 0x80 || length >= cap(b.data)-start {
			return b.putString(v)
		}
		// The usual case: a length of one byte, and room for the text.
		b.data = b.data[:start+1+length]
		b.data[start] = byte(length)
		b.ends = append(b.ends, uint32(start+1+length))
		copy(b.data[start+1:], v.S)
		return nil
	}
	return typ
}

func (b *buffer) putString(v *format.Value) error {
	if v.Kind == format.Text {
		if err := b.expectText(len(v.S)); err != nil {
			return err
		}
		b.appendString(v.S)
		return nil
	}
	if err := b.expectText(textSize(v)); err != nil {
		return err
	}
	start := len(b.data)
	b.data = v.AppendText(b.data)
	b.endString(start)
	return nil
}

func fixedStringType(width int) *colType {
	if width < 1 {
		return nil
	}
	typ := &colType{width: width, order: byteOrder, allowsEmpty: true}
	typ.put = func(b *buffer, v *format.Value) error {
		end := len(b.data) + width
		b.data = v.AppendText(b.data)
		if len(b.data) > end {
			return b.reject(v, fmt.Sprintf("it has %d bytes", len(b.data)-end+width))
		}
		b.data = append(b.data, make([]byte, end-len(b.data))...)
		return nil
	}
	return typ
}

// enumType returns an Enum of members such as 'a' = 1, or nil if one is malformed.
func enumType(width int, members []string) *colType {
	byName := map[string]int64{}
	numbers := map[int64]bool{}
	lowest := int64(math.MaxInt64)
	for _, member := range members {
		name, rest := unquote(member)
		n, err := strconv.ParseInt(strings.TrimLeft(rest, " ="), 10, 8*width)
		if err != nil {
			return nil
		}
		byName[name] = n
		numbers[n] = true
		lowest = min(lowest, n)
	}
	// byFolded has the names in lower case, apart from those that would then be ambiguous.
	byFolded := map[string]int64{}
	spellings := map[string]int{}
	for name, n := range byName {
		lower := strings.ToLower(name)
		byFolded[lower] = n
		spellings[lower]++
		if spellings[lower] > 1 {
			delete(byFolded, lower)
		}
	}
	_, hasEmpty := byName[""]
	zero := binary.LittleEndian.AppendUint64(nil, uint64(lowest))[:width]
	typ := &colType{width: width, family: enumFamily, order: signedOrder, allowsEmpty: hasEmpty, zero: zero}
	typ.put = func(b *buffer, v *format.Value) error {
		var n int64
		var ok bool
		switch v.Kind {
		case format.Text, format.Symbol:
			n, ok = byName[v.S]
		case format.Bool:
			n, ok = byName[strconv.FormatBool(v.N != 0)]
		default:
		}
		if !ok && v.Kind == format.Symbol { // RED for 'red', as in the server's parser of Protobuf
			n, ok = byFolded[strings.ToLower(v.S)]
		}
		// A symbol's number belongs to its own enum, and may mean something else in this one.
		if !ok && (v.Kind == format.Text || v.IsNumber()) {
			if e, isNumber := scaled(v, 0); isNumber && !e.inexact && e.within(&uint256{1 << 15}, &uint256{1 << 15}) {
				n = int64(e.magnitude[0])
				if e.negative {
					n = -n
				}
				ok = numbers[n]
			}
		}
		if !ok {
			return b.reject(v, "it is not a member; add it to the enum")
		}
		b.appendFixed(uint64(n))
		return nil
	}
	return typ
}
