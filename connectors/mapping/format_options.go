package mapping

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"millrace/connectors/format/protobuf"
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

// FormatOptions are the format.*, envelope.* and schema.registry.* keys.
type FormatOptions struct {
	// Framing, if empty, is raw with a Schema and registry without. It never depends on the
	// registry's address, which may change between a batch and its resend.
	Framing         string
	Schema, Message string
	// Oneofs is format.oneof, and KeepWrapper is format.wrapper=keep.
	Oneofs      string
	KeepWrapper bool
	// Delimiter is 0 for the format's own.
	Delimiter        byte
	Columns          []string
	Header           bool
	KeepPlaceholders bool
	Registry         registry.Options
}

// Unused names the keys that are set but mean nothing to a format. The registry is not among them,
// because a worker's defaults may name it for all connectors.
func (o FormatOptions) Unused(format string) error {
	separated := []string{formatCSV, formatTSV}
	var problems []error
	check := func(key string, set bool, formats ...string) {
		if set && !slices.Contains(formats, format) {
			problems = append(problems, fmt.Errorf("%s: is for format %s, not %s; drop it", key, strings.Join(formats, " or "), format))
		}
	}
	check("format.schema", o.Schema != "", formatAvro, formatProtobuf)
	check("format.message", o.Message != "", formatProtobuf)
	check("format.oneof", o.Oneofs != "", formatProtobuf)
	check("format.wrapper", o.KeepWrapper, formatProtobuf)
	check("format.delimiter", o.Delimiter != 0, separated...)
	check("format.columns", o.Columns != nil, separated...)
	check("format.header", o.Header, separated...)
	check("format.framing", o.Framing == FramingRegistry || o.Framing == FramingApicurio, formatAvro, formatProtobuf, formatJSON, formatConnect)
	check("format.framing", o.Framing == FramingLengthPrefixed, formatProtobuf)
	check("format.framing", o.Framing == FramingContainer || o.Framing == FramingSingleObject, formatAvro)
	return errors.Join(problems...)
}

func (o FormatOptions) framing() string {
	switch {
	case o.Framing != "":
		return o.Framing
	case o.Schema != "":
		return FramingRaw
	}
	return FramingRegistry
}

// isRegistered reports whether each message names its schema in a registry.
func (o FormatOptions) isRegistered() bool {
	return o.framing() == FramingRegistry || o.framing() == FramingApicurio
}

func (o FormatOptions) ids() registry.Framing {
	return registry.Framing{Apicurio: o.Framing == FramingApicurio}
}

func (o FormatOptions) protobuf(within string) protobuf.Options {
	return protobuf.Options{Within: within, Oneofs: protobuf.Oneofs(o.Oneofs), KeepWrapper: o.KeepWrapper}
}
