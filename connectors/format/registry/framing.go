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
	guid   uuid.UUID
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
		return id.guid.String()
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

// Frame is a message taken apart.
type Frame struct {
	ID   ID
	Body []byte
	// InHeader is set if a header named the schema. Indexes is what followed Confluent's id there.
	InHeader bool
	Indexes  []byte
}

// Cut takes a record apart. A header counts before the message's first bytes, as in the registries' own clients.
func (f Framing) Cut(rec *record.Record) (frame Frame, ok bool) {
	if len(rec.Headers) > 0 {
		if frame, ok = f.fromHeaders(rec); ok {
			return frame, true
		}
	}
	if f.Apicurio {
		frame.ID, frame.Body, ok = cutApicurio(rec.Value)
	} else {
		frame.ID, frame.Body, ok = cutConfluent(rec.Value)
	}
	return frame, ok
}

// cutConfluent splits a zero byte and an id in four from the rest.
func cutConfluent(message []byte) (id ID, rest []byte, ok bool) {
	if len(message) < 5 || message[0] != 0 {
		return id, nil, false
	}
	id.number = int64(int32(binary.BigEndian.Uint32(message[1:])))
	return id, message[5:], id.number > 0
}

// cutApicurio splits a zero byte and an id in eight from the rest. No registry has given out 2^32 ids,
// and that tells this framing from Confluent's.
func cutApicurio(message []byte) (id ID, rest []byte, ok bool) {
	if len(message) < 9 || message[0] != 0 {
		return id, nil, false
	}
	id = ID{kind: apicurioGlobalID, number: int64(binary.BigEndian.Uint64(message[1:]))}
	return id, message[9:], id.number > 0 && id.number < 1<<32
}

func (f Framing) fromHeaders(rec *record.Record) (frame Frame, ok bool) {
	frame = Frame{Body: rec.Value, InHeader: true}
	if !f.Apicurio {
		value := f.header(rec, "__key_schema_id", "__value_schema_id")
		if len(value) >= 17 && value[0] == 1 {
			frame.ID, frame.Indexes = ID{kind: confluentGUID, guid: uuid.UUID(value[1:17])}, value[17:]
			return frame, true
		}
		frame.ID, frame.Indexes, ok = cutConfluent(value)
		return frame, ok
	}
	kind, value := apicurioGlobalID, f.header(rec, "apicurio.key.globalId", "apicurio.value.globalId")
	if value == nil {
		kind, value = apicurioContentID, f.header(rec, "apicurio.key.contentId", "apicurio.value.contentId")
	}
	if len(value) != 8 {
		return frame, false
	}
	frame.ID = ID{kind: kind, number: int64(binary.BigEndian.Uint64(value))}
	return frame, true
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

// The values of format.framing that Advice can tell.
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
	_, confluent := Framing{}.Cut(rec)
	_, apicurio := Framing{Apicurio: true}.Cut(rec)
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
