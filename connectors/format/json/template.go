package json

import (
	"encoding/binary"
	"strings"

	"millrace/connectors/format"
)

const (
	// relearnEvery is how many rows may differ from the template before one of them replaces it.
	relearnEvery = 256
	// maxTemplateBytes bounds the rows that are learned from; in larger ones the names hardly count.
	maxTemplateBytes = 64 << 10
)

// rowTemplate is the text between the values of a row. A producer writes it the same in most rows, and
// comparing it is much cheaper than scanning it.
type rowTemplate struct {
	prefixes []keyPrefix
	shape    *format.Shape
	// misses counts the rows that differed.
	misses uint
}

// keyPrefix is what precedes one value, such as `,"name":`.
type keyPrefix struct {
	// words are the first 16 bytes of text, and masks leave out the padding if text is shorter.
	words, masks [2]uint64
	text, name   string
}

// scanRow reads the object at i. From where it differs from the template, it is scanned as any other.
func (t *rowTemplate) scanRow(text string, i int, out *format.Builder) (int, error) {
	start := i
	mark, err := out.Open("", format.Object)
	matched := 0
	for ; matched < len(t.prefixes) && err == nil; matched++ {
		prefix := &t.prefixes[matched]
		if len(prefix.text) <= 16 && i+16 <= len(text) {
			next := text[i : i+16]
			low := (format.Word(next, 0) ^ prefix.words[0]) & prefix.masks[0]
			high := (format.Word(next, 8) ^ prefix.words[1]) & prefix.masks[1]
			if low|high != 0 {
				break
			}
		} else if !strings.HasPrefix(text[i:], prefix.text) {
			break
		}
		i, err = scanValue(prefix.name, text, i+len(prefix.text), out)
	}
	if err != nil {
		return 0, err
	}
	i = skipSpace(text, i)
	if matched == len(t.prefixes) && peek(text, i) == '}' {
		out.Shape = t.shape
	} else {
		if i, err = scanMembers(text, i, matched == 0, format.Object, out); err != nil {
			return 0, err
		}
		// The second row is the first to be learned, so a decoder that gets only one row skips that work.
		t.misses++
		if t.misses%relearnEvery == 2 {
			t.learn(text[start : i+1])
		}
	}
	out.Close(mark).S = text[start : i+1]
	return i + 1, nil
}

// learn takes the template of an object that has been scanned without error.
func (t *rowTemplate) learn(object string) {
	t.prefixes = t.prefixes[:0]
	t.shape = new(format.Shape)
	if len(object) > maxTemplateBytes {
		return
	}
	object = strings.Clone(object)
	var scratch format.Builder // holds the unescaped names, which outlive this call
	for i := 0; strings.Contains(object[i:], `"`); {
		name, end, _ := scanString(object, i+strings.IndexByte(object[i:], '"'), &scratch)
		end = skipSpace(object, skipSpace(object, end)+1)
		prefix := keyPrefix{text: object[i:end], name: name}
		var words, masks [16]byte
		for j := range copy(words[:], prefix.text) {
			masks[j] = 0xff
		}
		for j := range prefix.words {
			prefix.words[j] = binary.LittleEndian.Uint64(words[8*j:])
			prefix.masks[j] = binary.LittleEndian.Uint64(masks[8*j:])
		}
		t.prefixes = append(t.prefixes, prefix)
		i, _ = scanValue("", object, end, &scratch)
	}
}
