package column

import (
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"strings"

	"millrace/connectors/format"
)

func stringKind() *kind {
	return &kind{shape: stringShape, family: stringFamily, order: byteOrder, text: true, put: func(b *buffer, v *format.Value) error {
		start, length := len(b.data), len(v.S)
		if v.Kind != format.Text || length >= 0x80 || length >= cap(b.data)-start {
			return b.putString(v)
		}
		// The usual case: a length of one byte, and room for the text.
		b.data = b.data[:start+1+length]
		b.data[start] = byte(length)
		b.ends = append(b.ends, uint32(start+1+length))
		copy(b.data[start+1:], v.S)
		return nil
	}}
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

func fixedStringKind(width int) *kind {
	if width < 1 {
		return nil
	}
	return &kind{width: width, order: byteOrder, text: true, put: func(b *buffer, v *format.Value) error {
		end := len(b.data) + width
		if b.data = v.AppendText(b.data); len(b.data) > end {
			return b.refuse(v, fmt.Sprintf("it has %d bytes", len(b.data)-end+width))
		}
		b.data = append(b.data, make([]byte, end-len(b.data))...)
		return nil
	}}
}

// enumKind takes members such as 'a' = 1.
func enumKind(width int, members []string) *kind {
	byName, numbers, least := map[string]int64{}, map[int64]bool{}, int64(math.MaxInt64)
	for _, member := range members {
		name, rest := unquote(member)
		n, err := strconv.ParseInt(strings.TrimLeft(rest, " ="), 10, 8*width)
		if err != nil {
			return nil
		}
		byName[name], numbers[n], least = n, true, min(least, n)
	}
	byFolded, spellings := map[string]int64{}, map[string]int{}
	for name, n := range byName {
		lower := strings.ToLower(name)
		byFolded[lower] = n
		if spellings[lower]++; spellings[lower] > 1 {
			delete(byFolded, lower)
		}
	}
	_, hasEmpty := byName[""]
	zero := binary.LittleEndian.AppendUint64(nil, uint64(least))[:width]
	return &kind{width: width, family: enumFamily, order: signedOrder, text: hasEmpty, zero: zero, put: func(b *buffer, v *format.Value) error {
		n, ok := int64(0), false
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
			if e, isNumber := scaled(v, 0); isNumber && !e.inexact && e.within(&wide{1 << 15}, &wide{1 << 15}) {
				if n = int64(e.size[0]); e.negative {
					n = -n
				}
				ok = numbers[n]
			}
		}
		if !ok {
			return b.refuse(v, "it is not a member; add it to the enum")
		}
		b.appendFixed(uint64(n))
		return nil
	}}
}
