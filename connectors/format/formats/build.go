package formats

import (
	"errors"

	"millrace/connectors/fault"
	"millrace/connectors/format"
	"millrace/connectors/format/connectjson"
	"millrace/connectors/format/csv"
	"millrace/connectors/format/debezium"
	"millrace/connectors/format/joined"
	"millrace/connectors/format/json"
	"millrace/connectors/format/raw"
	"millrace/connectors/format/registry"
)

// Config is all that the decoders of a connector depend on.
type Config struct {
	Options
	// Format and Envelope are the keys of those names.
	Format, Envelope string
}

// Formats are the formats of a connector's records.
type Formats struct {
	// Value is a *joined.Format if the server parses the messages, and a csv.InTableOrder with format.columns=*.
	Value format.Format
	// Key is nil if the server parses the messages. Its decoders read the key from the record's Value.
	Key format.Format
}

// New builds the formats, without I/O. Each problem starts with its config key. A *joined.Format is returned even
// with the problems of other keys, so that the caller can go on to check the keys that need a message's fields.
func New(c Config) (Formats, error) {
	info, known := Lookup(c.Format)
	if info.ServerParses {
		value, err := joined.Lookup(c.Format[len(ServerPrefix):])
		if err != nil {
			return Formats{}, fault.ForKey("format", err)
		}
		return Formats{Value: value}, info.CheckUnused(c.Options)
	}

	var value format.Format
	var err error
	if known {
		value, err = info.newValues(c)
	} else {
		err = fault.KeyErrorf("format", "%q is not one of %s", c.Format, listWithOr(append(Names(), ServerPrefix+"<Format>")))
	}
	if err := errors.Join(info.CheckUnused(c.Options), err, checkEnvelope(c)); err != nil {
		return Formats{}, err
	}
	key, err := info.newKeys(c)
	if err != nil {
		return Formats{}, err
	}
	if c.hasEnvelope() {
		value = debezium.Format{Value: value, Key: key, KeepPlaceholders: c.KeepPlaceholders}
	}
	return Formats{Value: value, Key: key}, nil
}

func (c Config) hasEnvelope() bool { return c.Envelope != "" }

// rowField returns the field of a message that holds the row, or "" if the message is the row.
func (c Config) rowField() string {
	if c.hasEnvelope() {
		return debezium.After
	}
	return ""
}

func checkEnvelope(c Config) error {
	info, known := Lookup(c.Format)
	switch {
	case !c.hasEnvelope():
		return nil
	case c.Envelope != EnvelopeDebezium:
		return fault.KeyErrorf("envelope", "%q is not known; the one envelope is debezium", c.Envelope)
	case known && !info.CanHoldDebezium:
		names := namesWhere(func(f Info) bool { return f.CanHoldDebezium })
		return fault.KeyErrorf("envelope", "Debezium's events are %s, not %s", listWithOr(names), c.Format)
	}
	return nil
}

func jsonValues(c Config) (format.Format, error) {
	if c.hasEnvelope() {
		// Debezium wraps its events in Connect's schema and payload, unless it is configured not to.
		return registry.JSONValues(connectjson.Format{Optional: true, Within: c.rowField()}), nil
	}
	return registry.JSONValues(json.Format{}), nil
}

func jsonKeys(c Config) (format.Format, error) { return plainKeys(c), nil }

// plainKeys returns the format of keys that name no schema in a registry. They are read as JSON.
func plainKeys(c Config) format.Format {
	if c.hasEnvelope() {
		return registry.JSONKeys(connectjson.Format{Optional: true})
	}
	return registry.JSONKeys(json.Format{})
}

func connectValues(c Config) (format.Format, error) {
	return registry.JSONValues(connectjson.Format{Within: c.rowField()}), nil
}

func connectKeys(Config) (format.Format, error) {
	return registry.JSONKeys(connectjson.Format{Optional: true}), nil
}

func rawValues(Config) (format.Format, error) { return raw.Format{}, nil }

func csvValues(c Config) (format.Format, error) { return delimitedValues(c, csv.Format{}) }

func tsvValues(c Config) (format.Format, error) { return delimitedValues(c, csv.Format{Escaped: true}) }

func delimitedValues(c Config, f csv.Format) (format.Format, error) {
	f.Delimiter = c.Delimiter
	f.Header = c.Header
	if len(c.Columns) == 1 && c.Columns[0] == TableOrder {
		return csv.InTableOrder{Format: f}, nil
	}
	if c.Columns == nil && !c.Header {
		// The table's order is not the default, because a column added in the middle would shift all values.
		return nil, fault.KeyErrorf("format.columns", "name the cells of a line, in order, "+
			"or set format.header=true if each message starts with their names")
	}
	f.Columns = c.Columns
	return registry.ConfirmingText(f), nil
}
