package formats

import (
	"errors"
	"slices"
	"strings"

	"millrace/connectors/fault"
	"millrace/connectors/format/registry"
)

// The values of format.framing.
const (
	FramingRaw            = "raw"
	FramingRegistry       = registry.FramingRegistry
	FramingLengthPrefixed = "length-prefixed"
	FramingContainer      = registry.FramingContainer
	FramingSingleObject   = registry.FramingSingleObject
	FramingApicurio       = registry.FramingApicurio
)

// EnvelopeDebezium is the one value of the envelope key.
const EnvelopeDebezium = "debezium"

// TableOrder, as the value of format.columns, gives the cells of a line to the table's columns in their order,
// as an INSERT without a list of columns does.
const TableOrder = "*"

const (
	keyFraming     = "format.framing"
	keySchema      = "format.schema"
	keyMessage     = "format.message"
	keyOneof       = "format.oneof"
	keyWrapper     = "format.wrapper"
	keyDelimiter   = "format.delimiter"
	keyColumns     = "format.columns"
	keyHeader      = "format.header"
	keyRegistryURL = "schema.registry.url"
)

// Options are the format.*, envelope.* and schema.registry.* keys.
type Options struct {
	// Framing, if empty, is raw with a Schema and registry without one. It never depends on the registry's
	// address, which may change between a batch and its resend.
	Framing         string
	Schema, Message string
	// Oneofs is format.oneof.
	Oneofs string
	// KeepWrapper is format.wrapper=keep.
	KeepWrapper bool
	// Delimiter is 0 for the format's default.
	Delimiter byte
	Columns   []string
	Header    bool
	// KeepPlaceholders is envelope.placeholders=keep.
	KeepPlaceholders bool
	Registry         registry.Options
}

// CheckUnused reports the keys that are set but mean nothing to the format. The registry's keys are never among
// them, because a worker's defaults may set those for all connectors.
func (f Info) CheckUnused(o Options) error {
	var problems []error
	check := func(key string, appliesTo func(Info) bool) {
		if names := namesWhere(appliesTo); len(names) > 0 && !appliesTo(f) {
			problems = append(problems,
				fault.KeyErrorf(key, "is for format %s, not %s; drop it", strings.Join(names, " or "), f.Name))
		}
	}
	checkKey := func(key string, isSet bool) {
		if isSet {
			check(key, func(other Info) bool { return slices.Contains(other.keys, key) })
		}
	}
	checkKey(keySchema, o.Schema != "")
	checkKey(keyMessage, o.Message != "")
	checkKey(keyOneof, o.Oneofs != "")
	checkKey(keyWrapper, o.KeepWrapper)
	checkKey(keyDelimiter, o.Delimiter != 0)
	checkKey(keyColumns, o.Columns != nil)
	checkKey(keyHeader, o.Header)
	if o.Framing != "" && o.Framing != FramingRaw {
		check(keyFraming, func(other Info) bool { return slices.Contains(other.framings, o.Framing) })
	}
	return errors.Join(problems...)
}

// framing returns format.framing, or its default.
func (o Options) framing() string {
	switch {
	case o.Framing != "":
		return o.Framing
	case o.Schema != "":
		return FramingRaw
	}
	return FramingRegistry
}

// hasSchemaIDs reports whether each message names its schema by an id in a registry.
func (o Options) hasSchemaIDs() bool {
	return o.framing() == FramingRegistry || o.framing() == FramingApicurio
}

func (o Options) valueIDs() registry.Framing {
	return registry.Framing{Apicurio: o.Framing == FramingApicurio}
}

func (o Options) keyIDs() registry.Framing {
	ids := o.valueIDs()
	ids.Key = true
	return ids
}
