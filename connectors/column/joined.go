package column

import "slices"

// joined describes Rows that each hold one whole message, in a format that the server parses.
type joined struct{ format string }

// NewJoined returns empty buffers for whole messages. RowBinary is sent with the types that it was
// checked against, so that the server refuses it after an ALTER instead of misreading it.
func (s *Schema) NewJoined(format string) *Rows {
	r := &Rows{schema: s, joined: &joined{format}}
	messages := buffer{kind: &kind{shape: stringShape}, notes: &notes{ledger: &r.ledger}}
	r.columns = []cells{{buffer: messages, compiled: &compiled{def: &Def{}}}}
	return r
}

// ExpectMessage announces a message of so many bytes to joined Rows.
func (r *Rows) ExpectMessage(bytes int) error { return r.columns[0].expectText(bytes) }

// AppendMessage adds a row to joined Rows: the bytes that frame appends, which must end where a row of
// the format does.
func (r *Rows) AppendMessage(origin int64, frame func(block []byte) ([]byte, error)) error {
	c := &r.columns[0]
	data, err := frame(c.data)
	if err != nil {
		return err
	}
	c.data, c.ends = data, append(c.ends, uint32(len(data)))
	c.rows++
	r.origins = append(r.origins, origin)
	return nil
}

func (j *joined) encode(out *output, spans []Span, body *Body) {
	body.Format, body.Columns = j.format, spans[0].Rows.Table().Columns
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
		if data, ok = c.kind.walk(data, nil); !ok {
			return nil, false
		}
	}
	return data, true
}

// CanSkip reports whether the end of a column's value can be found in RowBinary.
func (s *Schema) CanSkip(column int) bool {
	return s.columns[column].kind != nil && !s.columns[column].kind.opaque()
}

func (k *kind) opaque() bool {
	return k.shape == jsonShape || k.shape == dynamicShape || slices.ContainsFunc(k.kids, (*kind).opaque)
}
