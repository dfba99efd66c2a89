package formats

import (
	"millrace/connectors/fault"
	"millrace/connectors/format"
	"millrace/connectors/format/avro"
	"millrace/connectors/format/protobuf"
	"millrace/connectors/format/registry"
)

// This file builds Avro and Protobuf, whose schemas come from the config, from a registry or from the message.

// confirming wraps the format that build returns in registry.Confirming.
func confirming(build func(Config) (format.Format, error)) func(Config) (format.Format, error) {
	return func(c Config) (format.Format, error) {
		f, err := build(c)
		return registry.Confirming(f), err
	}
}

func avroValues(c Config) (format.Format, error) {
	framing := c.framing()
	takesSchema := framing == FramingRaw || framing == FramingSingleObject
	switch {
	case c.Schema != "" && !takesSchema:
		return nil, fault.KeyErrorf("format.schema",
			"with format.framing=%s each message names its own schema; drop this one", framing)
	case framing == FramingContainer:
		return avro.Container(c.rowField()), nil
	case c.Schema != "" && framing == FramingSingleObject:
		f, err := avro.SingleObject(c.Schema, c.rowField())
		return f, fault.ForKey(keySchema, err)
	case c.Schema != "":
		f, err := avro.Raw(c.Schema, c.rowField())
		return f, fault.ForKey(keySchema, err)
	case !c.hasSchemaIDs():
		return nil, fault.KeyErrorf("format.schema", "is required with format.framing=%s", framing)
	case len(c.Registry.URLs) == 0:
		return nil, fault.KeyErrorf("schema.registry.url", "is required for Avro, "+
			"unless you set format.schema, or format.framing=container")
	}
	f, err := avro.Registered(c.Registry, c.valueIDs(), c.rowField())
	return f, fault.ForKey(keyRegistryURL, err)
}

func protobufValues(c Config) (format.Format, error) {
	options := protobuf.Options{Within: c.rowField(), Oneofs: protobuf.Oneofs(c.Oneofs), KeepWrapper: c.KeepWrapper}
	switch {
	case c.hasSchemaIDs() && c.Message != "":
		return nil, fault.KeyErrorf("format.message",
			"in a registry's framing each message names its own type; drop this key")
	case c.Schema != "":
		return protobufWithSchema(c, options)
	case !c.hasSchemaIDs():
		return nil, fault.KeyErrorf("format.schema", "is required with format.framing=%s", c.framing())
	case len(c.Registry.URLs) == 0:
		return nil, fault.KeyErrorf("schema.registry.url", "is required for Protobuf, unless you set format.schema")
	}
	f, err := protobuf.Registered(c.Registry, c.valueIDs(), options)
	return f, fault.ForKey(keyRegistryURL, err)
}

func protobufWithSchema(c Config, options protobuf.Options) (format.Format, error) {
	schema, err := protobuf.Compile(c.Schema, options)
	if err != nil {
		return nil, fault.ForKey(keySchema, err)
	}
	var f format.Format
	switch c.framing() {
	case FramingRegistry, FramingApicurio:
		f = schema.Registered(c.valueIDs())
	case FramingLengthPrefixed:
		f, err = schema.LengthPrefixed(c.Message)
	default:
		f, err = schema.Raw(c.Message)
	}
	return f, fault.ForKey(keyMessage, err)
}

func avroKeys(c Config) (format.Format, error) {
	return registeredKeys(c, func() (format.Format, error) { return avro.Registered(c.Registry, c.keyIDs(), "") })
}

func protobufKeys(c Config) (format.Format, error) {
	return registeredKeys(c, func() (format.Format, error) {
		return protobuf.Registered(c.Registry, c.keyIDs(), protobuf.Options{Oneofs: protobuf.Oneofs(c.Oneofs)})
	})
}

// registeredKeys reads a key in a registry's framing with the format that build returns, and any other as JSON.
func registeredKeys(c Config, build func() (format.Format, error)) (format.Format, error) {
	if len(c.Registry.URLs) == 0 {
		return plainKeys(c), nil
	}
	framed, err := build()
	return registry.Either{Framing: c.keyIDs(), Framed: framed, Other: plainKeys(c)}, fault.ForKey(keyRegistryURL, err)
}
