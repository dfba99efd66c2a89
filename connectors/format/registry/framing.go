package registry

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/google/uuid"

	"millrace/connectors/format"
	"millrace/connectors/record"
)

// ID names a schema in a registry.
type ID struct {
	kind   idKind
	number int64
	// high is the first half of a GUID, and number the second. With an array, an ID would not be passed in registers.
	high uint64
}

type idKind uint8

const (
	confluentID idKind = iota
	confluentGUID
	apicurioGlobalID
	apicurioContentID
)

func (id ID) String() string {
	if id.kind == confluentGUID {
		var guid uuid.UUID
		binary.BigEndian.PutUint64(guid[:], id.high)
		binary.BigEndian.PutUint64(guid[8:], uint64(id.number))
		return guid.String()
	}
	return fmt.Sprint(id.number)
}

// Framing is how a record names its schema.
type Framing struct {
	// Apicurio selects that registry's framing in place of Confluent's.
	Apicurio bool
	// Key is set if the message is the record's key, which has headers and a subject of its own.
	Key bool
}

// Name returns the value of format.framing.
func (f Framing) Name() string {
	if f.Apicurio {
		return FramingApicurio
	}
	return FramingRegistry
}

// Cut returns the id that a record names, and the message after it. A header wins over the
// message's first bytes, as in the registries' own clients.
func (f Framing) Cut(rec *record.Record) (id ID, body []byte, ok bool) {
	if len(rec.Headers) > 0 {
		if id, _, ok = f.FromHeaders(rec); ok {
			return id, rec.Value, true
		}
	}
	if f.Apicurio {
		return cutApicurio(rec.Value)
	}
	return cutConfluent(rec.Value)
}

// cutConfluent splits a zero byte and a four-byte id from the rest.
func cutConfluent(message []byte) (id ID, rest []byte, ok bool) {
	if len(message) < 5 || message[0] != 0 {
		return id, nil, false
	}
	id.number = int64(int32(binary.BigEndian.Uint32(message[1:])))
	return id, message[5:], id.number > 0
}

// cutApicurio splits a zero byte and an eight-byte id from the rest. No registry has given out 2^32 ids,
// which distinguishes this framing from Confluent's.
func cutApicurio(message []byte) (id ID, rest []byte, ok bool) {
	if len(message) < 9 || message[0] != 0 {
		return id, nil, false
	}
	id = ID{kind: apicurioGlobalID, number: int64(binary.BigEndian.Uint64(message[1:]))}
	return id, message[9:], id.number > 0 && id.number < 1<<32
}

// FromHeaders returns the id that a header names, and the message indexes that follow Confluent's there.
func (f Framing) FromHeaders(rec *record.Record) (id ID, indexes []byte, ok bool) {
	if !f.Apicurio {
		value := f.header(rec, "__key_schema_id", "__value_schema_id")
		if len(value) >= 17 && value[0] == 1 {
			high, low := binary.BigEndian.Uint64(value[1:]), binary.BigEndian.Uint64(value[9:])
			return ID{kind: confluentGUID, high: high, number: int64(low)}, value[17:], true
		}
		return cutConfluent(value)
	}
	kind, value := apicurioGlobalID, f.header(rec, "apicurio.key.globalId", "apicurio.value.globalId")
	if value == nil {
		kind, value = apicurioContentID, f.header(rec, "apicurio.key.contentId", "apicurio.value.contentId")
	}
	if len(value) != 8 {
		return id, nil, false
	}
	return ID{kind: kind, number: int64(binary.BigEndian.Uint64(value))}, nil, true
}

// MessageType returns the Protobuf message that Apicurio's header names, if any.
func (f Framing) MessageType(rec *record.Record) string {
	return format.View(f.header(rec, "apicurio.protobuf.type.key", "apicurio.protobuf.type"))
}

// header returns the last header of the name for a key or for a value.
func (f Framing) header(rec *record.Record, ofKey, ofValue string) (value []byte) {
	name := ofValue
	if f.Key {
		name = ofKey
	}
	for _, h := range rec.Headers {
		if string(h.Key) == name {
			value = h.Value
		}
	}
	return value
}

// The values of format.framing that Advice can recognise.
const (
	FramingRegistry     = "registry"
	FramingApicurio     = "apicurio"
	FramingSingleObject = "single-object"
	FramingContainer    = "container"
)

// The first bytes of Avro's own framings.
const (
	SingleObjectMagic = "\xc3\x01"
	ContainerMagic    = "Obj\x01"
)

// Advice names the framing that a record shows the signs of, and what to set for it. It is empty if
// there is none other than the current one.
func Advice(rec *record.Record, current string) string {
	_, _, confluent := Framing{}.Cut(rec)
	_, _, apicurio := Framing{Apicurio: true}.Cut(rec)
	switch {
	case apicurio && current != FramingApicurio:
		return "it is in Apicurio's framing: set format.framing=apicurio and schema.registry.url"
	case confluent && current != FramingRegistry:
		return "it is in a schema registry's framing: set format.framing=registry and schema.registry.url"
	case bytes.HasPrefix(rec.Value, []byte(SingleObjectMagic)) && current != FramingSingleObject:
		return "it is in Avro's single-object encoding: set format=avro, format.framing=single-object and format.schema"
	case bytes.HasPrefix(rec.Value, []byte(ContainerMagic)) && current != FramingContainer:
		return "it is a container file: set format=avro and format.framing=container"
	}
	return ""
}

// isGlue reports whether a message starts with AWS Glue's version, its byte for no compression or
// for zlib, and a schema version's UUID.
func isGlue(message []byte) bool {
	return len(message) >= 18 && message[0] == 3 && (message[1] == 0 || message[1] == 5)
}
