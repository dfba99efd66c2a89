// Package formats is the one table of message formats: their names, what each can do, and how its decoders are
// built from the config. To add a format, write its package beside this one and add an entry to the table.
package formats

import (
	"slices"
	"strings"

	"millrace/connectors/format"
	"millrace/connectors/format/joined"
)

// The values of the format key. It may also be ServerPrefix and the name of one of ClickHouse's formats.
const (
	JSON        = "json"
	ConnectJSON = "connect-json"
	Avro        = "avro"
	Protobuf    = "protobuf"
	CSV         = "csv"
	TSV         = "tsv"
	Raw         = "raw"

	ServerPrefix = joined.Prefix
)

// Info says what a format can do.
type Info struct {
	Name string
	// ServerParses is set for clickhouse:<Format>. The worker sees no fields in such messages.
	ServerParses bool
	// CanCreateTable is set if one message shows enough to create a table: it has a schema, or is one String.
	CanCreateTable bool
	// CanHoldDebezium is set if Debezium can write its change events in the format.
	CanHoldDebezium bool
	// AcceptsJSONLines is set if a line of JSON is a valid message, so that events can be posted over HTTP.
	AcceptsJSONLines bool
	// WholeMessage is set if a row is the message's bytes, and has no fields.
	WholeMessage bool
	// Delimited is set for lines of cells with a delimiter between them.
	Delimited bool
	// ProtobufNames is set if columns find their fields as in ClickHouse's Protobuf parser, for which an
	// underscore leads into a nested message as a dot does.
	ProtobufNames bool
	// UnionBranches is set if a column's name may lead through a branch of a union, as in to.Address.city.
	UnionBranches bool

	// keys are the format.* keys that apply, apart from format.framing.
	keys []string
	// framings are the values of format.framing that apply, apart from raw, which every format takes.
	framings []string
	// newValues builds the format of values. It is nil if ServerParses is set.
	newValues func(Config) (format.Format, error)
	// newKeys builds the format of keys.
	newKeys func(Config) (format.Format, error)
}

var table = []Info{
	{
		Name:             JSON,
		CanHoldDebezium:  true,
		AcceptsJSONLines: true,
		framings:         []string{FramingRegistry, FramingApicurio},
		newValues:        jsonValues,
		newKeys:          jsonKeys,
	},
	{
		Name:             ConnectJSON,
		CanCreateTable:   true,
		CanHoldDebezium:  true,
		AcceptsJSONLines: true,
		framings:         []string{FramingRegistry, FramingApicurio},
		newValues:        connectValues,
		newKeys:          connectKeys,
	},
	{
		Name:            Avro,
		CanCreateTable:  true,
		CanHoldDebezium: true,
		UnionBranches:   true,
		keys:            []string{keySchema},
		framings:        []string{FramingRegistry, FramingApicurio, FramingContainer, FramingSingleObject},
		newValues:       confirming(avroValues),
		newKeys:         avroKeys,
	},
	{
		Name:            Protobuf,
		CanCreateTable:  true,
		CanHoldDebezium: true,
		ProtobufNames:   true,
		keys:            []string{keySchema, keyMessage, keyOneof, keyWrapper},
		framings:        []string{FramingRegistry, FramingApicurio, FramingLengthPrefixed},
		newValues:       confirming(protobufValues),
		newKeys:         protobufKeys,
	},
	{
		Name:      CSV,
		Delimited: true,
		keys:      []string{keyDelimiter, keyColumns, keyHeader},
		newValues: csvValues,
		newKeys:   jsonKeys,
	},
	{
		Name:      TSV,
		Delimited: true,
		keys:      []string{keyDelimiter, keyColumns, keyHeader},
		newValues: tsvValues,
		newKeys:   jsonKeys,
	},
	{
		Name:           Raw,
		CanCreateTable: true,
		WholeMessage:   true,
		newValues:      rawValues,
		newKeys:        jsonKeys,
	},
}

// Lookup returns what is known of a value of the format key. For an unknown one, it returns false and an Info
// that can do nothing. Whether the server's format of a name can be used is for joined.Lookup to say.
func Lookup(name string) (Info, bool) {
	if strings.HasPrefix(name, ServerPrefix) {
		return Info{Name: name, ServerParses: true, AcceptsJSONLines: name == ServerPrefix+"JSONEachRow"}, true
	}
	if i := slices.IndexFunc(table, func(f Info) bool { return f.Name == name }); i >= 0 {
		return table[i], true
	}
	return Info{Name: name}, false
}

// Names returns the names of the formats that the worker decodes.
func Names() []string { return namesWhere(func(Info) bool { return true }) }

func namesWhere(matches func(Info) bool) []string {
	var names []string
	for _, f := range table {
		if matches(f) {
			names = append(names, f.Name)
		}
	}
	return names
}

// NameSeparators returns the characters that lead into a nested field in the name of a column or a field.
func (f Info) NameSeparators() string {
	if f.ProtobufNames {
		return "._"
	}
	return "."
}

// listWithOr writes two or more names as "a, b or c".
func listWithOr(names []string) string {
	last := len(names) - 1
	return strings.Join(names[:last], ", ") + " or " + names[last]
}
