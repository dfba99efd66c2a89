package mapping

import (
	"errors"
	"fmt"

	"millrace/connectors/format"
	"millrace/connectors/format/avro"
	"millrace/connectors/format/connectjson"
	"millrace/connectors/format/csv"
	"millrace/connectors/format/debezium"
	"millrace/connectors/format/json"
	"millrace/connectors/format/protobuf"
	"millrace/connectors/format/raw"
	"millrace/connectors/format/registry"
)

const (
	formatAvro     = "avro"
	formatProtobuf = "protobuf"
	formatConnect  = "connect-json"
	formatCSV      = "csv"
	formatTSV      = "tsv"

	// EnvelopeDebezium is the one value of envelope.
	EnvelopeDebezium = "debezium"
)

// newFormats returns the formats of values and of keys. A key is decoded only for a path into it,
// and reaches its decoder as the record's Value. Each error starts with its config key.
func newFormats(o Options) (value, key format.Format, err error) {
	value, err = valueFormat(o)
	if err := errors.Join(o.Unused(o.Format), err, checkEnvelope(o)); err != nil {
		return nil, nil, err
	}
	if key, err = keyFormat(o); err != nil || o.Envelope == "" {
		return value, key, err
	}
	return debezium.Format{Value: value, Key: key, KeepPlaceholders: o.KeepPlaceholders}, key, nil
}

func valueFormat(o Options) (format.Format, error) {
	within := ""
	if o.Envelope != "" {
		within = debezium.After
	}
	switch o.Format {
	case formatJSON:
		if o.Envelope != "" { // Debezium sends schemas unless it is told not to
			return registry.JSON(connectjson.Format{Optional: true, Within: within}, false), nil
		}
		return registry.JSON(json.Format{}, false), nil
	case formatConnect:
		return registry.JSON(connectjson.Format{Within: within}, false), nil
	case formatRaw:
		return raw.Format{}, nil
	case formatCSV, formatTSV:
		return separatedFormat(o)
	case formatAvro:
		f, err := avroFormat(o.FormatOptions, within)
		return registry.Proving(f), err
	case formatProtobuf:
		f, err := protobufFormat(o.FormatOptions, within)
		return registry.Proving(f), err
	}
	return nil, fmt.Errorf("format: %q is not one of json, connect-json, avro, protobuf, csv, tsv, raw or clickhouse:<Format>", o.Format)
}

// keyFormat reads JSON, and the connector's format if a key has the registry's framing.
func keyFormat(o Options) (format.Format, error) {
	plain := registry.JSON(json.Format{}, true)
	if o.Format == formatConnect || o.Envelope != "" {
		plain = registry.JSON(connectjson.Format{Optional: true}, true)
	}
	if len(o.Registry.URLs) == 0 {
		return plain, nil
	}
	either := registry.Either{Framing: o.ids(), Other: plain}
	either.Framing.Key = true
	var err error
	switch o.Format {
	case formatAvro:
		either.Framed, err = avro.Registered(o.Registry, either.Framing, "")
	case formatProtobuf:
		either.Framed, err = protobuf.Registered(o.Registry, either.Framing, protobuf.Options{Oneofs: protobuf.Oneofs(o.Oneofs)})
	default:
		return plain, nil
	}
	return either, ofKey("schema.registry.url", err)
}

func separatedFormat(o Options) (format.Format, error) {
	if len(o.Columns) == 1 && o.Columns[0] == TableOrder {
		return inTableOrder(o)
	}
	if o.Columns == nil && !o.Header {
		// The table's order would not do: a column added in the middle would shift all values.
		return nil, errors.New("format.columns: name the cells of a line, in order, or set format.header=true if each message starts with their names")
	}
	return registry.Text(csv.Format{Delimiter: o.Delimiter, Escaped: o.Format == formatTSV, Columns: o.Columns, Header: o.Header}), nil
}

func avroFormat(o FormatOptions, within string) (format.Format, error) {
	switch framing := o.framing(); {
	case framing != FramingRaw && framing != FramingSingleObject && o.Schema != "":
		return nil, fmt.Errorf("format.schema: with format.framing=%s each message names its own schema; drop this one", framing)
	case framing == FramingContainer:
		return avro.Container(within), nil
	case o.Schema != "" && framing == FramingSingleObject:
		f, err := avro.SingleObject(o.Schema, within)
		return f, ofKey("format.schema", err)
	case o.Schema != "":
		f, err := avro.Raw(o.Schema, within)
		return f, ofKey("format.schema", err)
	case !o.isRegistered():
		return nil, fmt.Errorf("format.schema: is required with format.framing=%s", framing)
	case len(o.Registry.URLs) == 0:
		return nil, errors.New("schema.registry.url: is required for Avro, unless you set format.schema, or format.framing=container")
	}
	f, err := avro.Registered(o.Registry, o.ids(), within)
	return f, ofKey("schema.registry.url", err)
}

func protobufFormat(o FormatOptions, within string) (format.Format, error) {
	framing := o.framing()
	switch {
	case o.isRegistered() && o.Message != "":
		return nil, errors.New("format.message: in a registry's framing each message names its own type; drop this key")
	case o.Schema != "":
	case !o.isRegistered():
		return nil, fmt.Errorf("format.schema: is required with format.framing=%s", framing)
	case len(o.Registry.URLs) == 0:
		return nil, errors.New("schema.registry.url: is required for Protobuf, unless you set format.schema")
	default:
		f, err := protobuf.Registered(o.Registry, o.ids(), o.protobuf(within))
		return f, ofKey("schema.registry.url", err)
	}
	schema, err := protobuf.Compile(o.Schema, o.protobuf(within))
	if err != nil {
		return nil, ofKey("format.schema", err)
	}
	named := schema.Raw
	switch framing {
	case FramingRegistry, FramingApicurio:
		return schema.Registered(o.ids()), nil
	case FramingLengthPrefixed:
		named = schema.LengthPrefixed
	}
	f, err := named(o.Message)
	return f, ofKey("format.message", err)
}

func checkEnvelope(o Options) error {
	switch {
	case o.Envelope == "":
		return nil
	case o.Envelope != EnvelopeDebezium:
		return fmt.Errorf("envelope: %q is not known; the one envelope is debezium", o.Envelope)
	case o.Format == formatRaw, o.Format == formatCSV, o.Format == formatTSV:
		return fmt.Errorf("envelope: Debezium's events are json, connect-json, avro or protobuf, not %s", o.Format)
	case o.Create:
		return fmt.Errorf("table.create: a table for Debezium must be ordered by the source's primary key; create the "+
			"ReplacingMergeTree(%s, %s) that `millrace preview -f FILE` suggests, and let table.evolve add columns", debezium.Version, debezium.Deleted)
	}
	return nil
}

func ofKey(key string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", key, err)
}
