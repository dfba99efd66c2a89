package protobuf

import (
	"bytes"

	"google.golang.org/protobuf/encoding/protowire"

	"millrace/connectors/fault"
	"millrace/connectors/format"
	"millrace/connectors/format/registry"
	"millrace/connectors/record"
)

// maxEmptyRows keeps a run of zero bytes from becoming millions of rows.
const maxEmptyRows = 1 << 16

type framing string

const (
	rawFraming      framing = "raw"
	lengthFraming   framing = "length-prefixed"
	registryFraming framing = "registry"
)

func cutPrefixed(data []byte) (body, rest []byte, ok bool) {
	body, size := protowire.ConsumeBytes(data)
	if size < 0 {
		return nil, nil, false
	}
	return body, data[size:], true
}

// fits reports whether a value is well formed in a framing without ids, whatever its schema.
func (f framing) fits(value []byte) bool {
	switch f {
	case lengthFraming:
		for len(value) > 0 {
			body, rest, ok := cutPrefixed(value)
			if !ok || !rawFraming.fits(body) {
				return false
			}
			value = rest
		}
	default:
		for len(value) > 0 {
			_, _, size := protowire.ConsumeField(value)
			if size < 0 {
				return false
			}
			value = value[size:]
		}
	}
	return true
}

// advise turns a bad record into a mismatch if another framing would fit it, and names that framing.
func (f framed) advise(err error, rec *record.Record) error {
	if fault.KindOf(err) != fault.BadRecord {
		return err
	}
	current := string(f.framing)
	if f.framing == registryFraming {
		current = f.ids.Name()
	}
	if advice := registry.Advice(rec, current); advice != "" {
		return format.Mismatchf("%w; %s", err, advice)
	}
	for _, other := range []framing{lengthFraming, rawFraming} {
		if other != f.framing && other.fits(rec.Value) {
			return format.Mismatchf("%w; it looks like another framing: set format.framing=%s", err, other)
		}
	}
	if bytes.HasPrefix(rec.Value, []byte(`{"`)) {
		return format.Mismatchf("%w; it starts like JSON: set format=json", err)
	}
	return err
}
