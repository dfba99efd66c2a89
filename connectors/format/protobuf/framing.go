package protobuf

import (
	"bytes"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"

	"millrace/connectors/fault"
	"millrace/connectors/format/registry"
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

// fits reports whether a value is well formed in the framing, whatever its schema.
func (f framing) fits(value []byte) bool {
	switch f {
	case registryFraming:
		_, body, ok := registry.Cut(value)
		return ok && len(body) > 0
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

// advise adds to a bad record's error the other framing that would fit, if one does.
func (f framing) advise(err error, value []byte) error {
	if fault.KindOf(err) != fault.BadRecord {
		return err
	}
	for _, other := range []framing{registryFraming, lengthFraming, rawFraming} {
		if other != f && other.fits(value) {
			return fmt.Errorf("%w; it looks like another framing: set format.framing=%s", err, other)
		}
	}
	if bytes.HasPrefix(value, []byte(`{"`)) {
		return fmt.Errorf("%w; it starts like JSON: set format=json", err)
	}
	return err
}
