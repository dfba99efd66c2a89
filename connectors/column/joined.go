package column

// joined describes Rows that each hold one whole message, in a format that the server parses.
type joined struct{ format string }

// NewJoined returns empty buffers for whole messages. RowBinary is sent with the types that it was
// checked against, so that the server refuses it after an ALTER instead of misreading it.
func (s *Schema) NewJoined(format string) *Rows {
	messages := cells{buffer: buffer{kind: &kind{shape: stringShape}}, compiled: &compiled{def: &Def{}}}
	return &Rows{schema: s, columns: []cells{messages}, joined: &joined{format}}
}

// AppendMessage adds a row to joined Rows. The message must end where its last row does.
func (r *Rows) AppendMessage(message []byte, origin int64) {
	c := &r.columns[0]
	c.data = append(c.data, message...)
	c.ends = append(c.ends, uint32(len(c.data)))
	c.rows++
	r.origins = append(r.origins, origin)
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
func (s *Schema) SkipRow(data []byte) ([]byte, bool) {
	for _, c := range s.columns {
		ok := c.kind != nil
		if ok {
			data, ok = c.kind.walk(data, nil)
		}
		if !ok {
			return nil, false
		}
	}
	return data, true
}
