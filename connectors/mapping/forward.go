package mapping

import (
	"millrace/connectors/format/formats"
	"millrace/connectors/transform"
)

// These names are declared in packages formats and transform.
const (
	FramingRaw            = formats.FramingRaw
	FramingRegistry       = formats.FramingRegistry
	FramingLengthPrefixed = formats.FramingLengthPrefixed
	FramingContainer      = formats.FramingContainer
	FramingSingleObject   = formats.FramingSingleObject
	FramingApicurio       = formats.FramingApicurio
	EnvelopeDebezium      = formats.EnvelopeDebezium
	TableOrder            = formats.TableOrder
	DecodedKey            = transform.DecodedKey
)

// JoinWords is transform.JoinWords.
var JoinWords = transform.JoinWords
