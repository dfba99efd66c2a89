package json

import (
	"encoding/binary"
	"strings"

	"millrace/connectors/format"
)

const (
	// relearnEvery is how many rows may differ from the outline before one of them replaces it.
	relearnEvery = 256
	// maxOutlineBytes bounds the rows that are learned from; in larger ones the names hardly count.
	maxOutlineBytes = 64 << 10
)

// outline is the text between the values of a row. A producer writes it the same in most rows, and
// comparing it is much cheaper than scanning it.
type outline struct {
	leads []lead
	shape *format.Shape
	// misses counts the rows that differed.
	misses uint
}

// lead is what precedes one value, such as `,"name":`.
type lead struct {
	// words are the first 16 bytes of text, and masks select those that it has.
	words, masks [2]uint64
	text, name   string
}

// scanRow reads the object at i. From where it differs from the outline, it is scanned as any other.
func (o *outline) scanRow(text string, i int, out *format.Builder) (int, error) {
	start := i
	mark, err := out.Open("", format.Object)
	matched := 0
	for ; matched < len(o.leads) && err == nil; matched++ {
		l := &o.leads[matched]
		if len(l.text) <= 16 && i+16 <= len(text) {
			if next := text[i : i+16]; (format.Word(next, 0)^l.words[0])&l.masks[0]|(format.Word(next, 8)^l.words[1])&l.masks[1] != 0 {
				break
			}
		} else if !strings.HasPrefix(text[i:], l.text) {
			break
		}
		i, err = scanValue(l.name, text, i+len(l.text), out)
	}
	if err != nil {
		return 0, err
	}
	if i = skipSpace(text, i); matched == len(o.leads) && peek(text, i) == '}' {
		out.Shape = o.shape
	} else {
		if i, err = scanMembers(text, i, matched == 0, format.Object, out); err != nil {
			return 0, err
		}
		// Learning from the second row spares a sheet that gets only one.
		if o.misses++; o.misses%relearnEvery == 2 {
			o.learn(text[start : i+1])
		}
	}
	out.Close(mark).S = text[start : i+1]
	return i + 1, nil
}

// learn takes the outline of an object that has been scanned without error.
func (o *outline) learn(object string) {
	o.leads, o.shape = o.leads[:0], new(format.Shape)
	if len(object) > maxOutlineBytes {
		return
	}
	object = strings.Clone(object)
	var scratch format.Builder // keeps the names
	for i := 0; strings.Contains(object[i:], `"`); {
		name, end, _ := scanString(object, i+strings.IndexByte(object[i:], '"'), &scratch)
		end = skipSpace(object, skipSpace(object, end)+1)
		l := lead{text: object[i:end], name: name}
		var words, masks [16]byte
		for j := range copy(words[:], l.text) {
			masks[j] = 0xff
		}
		for j := range l.words {
			l.words[j], l.masks[j] = binary.LittleEndian.Uint64(words[8*j:]), binary.LittleEndian.Uint64(masks[8*j:])
		}
		o.leads = append(o.leads, l)
		i, _ = scanValue("", object, end, &scratch)
	}
}
