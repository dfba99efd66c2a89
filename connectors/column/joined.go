package column

import "slices"

// joined marks Rows in which each row is one whole message. The messages are passed through for the server to parse.
type joined struct{ format string }

// NewJoined returns empty Rows for whole messages. RowBinary is sent with the column types that it was checked against,
// so that after an ALTER the server rejects it instead of misreading it.
func (s *Schema) NewJoined(format string) *Rows {
	r := &Rows{schema: s, joined: &joined{format}}
	messages := buffer{typ: &colType{shape: stringShape}, state: &columnState{messageState: &r.message}}
	r.columns = []columnData{{buffer: messages, compiledColumn: &compiledColumn{def: &Def{}}}}
	return r
}

// ExpectMessage checks that there is memory to append a whole message of the given size.
func (r *Rows) ExpectMessage(bytes int) error { return r.columns[0].expectText(bytes) }

// AppendMessage adds a whole message as one row. frame appends its bytes, which must end where a row of the format
// does.
func (r *Rows) AppendMessage(origin int64, frame func(block []byte) ([]byte, error)) error {
	c := &r.columns[0]
	data, err := frame(c.data)
	if err != nil {
		return err
	}
	c.data = data
	c.ends = append(c.ends, uint32(len(data)))
	c.rows++
	r.origins = append(r.origins, origin)
	return nil
}

func (j *joined) encode(out *output, spans []Span, body *Body) {
	body.Format = j.format
	body.Columns = spans[0].Rows.Table().Columns
	if j.format == "RowBinary" {
		body.Format = "RowBinaryWithNamesAndTypes"
		out.header(body.Columns)
	}
	for _, span := range spans {
		out.share(span.Rows.columns[0].bytes(span.From, span.To))
	}
}

// SkipRow returns what follows the RowBinary row that data starts with, and whether it is whole.
// CanSkip must hold for each column.
func (s *Schema) SkipRow(data []byte) ([]byte, bool) {
	for _, c := range s.columns {
		var ok bool
		if data, ok = c.typ.scanRowBinary(data, nil); !ok {
			return nil, false
		}
	}
	return data, true
}

// CanSkip reports whether the end of a column's value can be found in RowBinary.
func (s *Schema) CanSkip(column int) bool {
	return s.columns[column].typ != nil && !s.columns[column].typ.opaque()
}

// opaque reports whether the type is or contains JSON or Dynamic, whose RowBinary encoding depends on settings.
func (typ *colType) opaque() bool {
	return typ.shape == jsonShape || typ.shape == dynamicShape || slices.ContainsFunc(typ.children, (*colType).opaque)
}
