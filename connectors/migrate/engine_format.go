package migrate

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"millrace/connectors/format/formats"
	"millrace/connectors/format/joined"
	"millrace/connectors/migrate/ddl"
	"millrace/connectors/migrate/translate"
)

// translateEngineFormat translates kafka_format, and the settings that belong to it.
func (im *importer) translateEngineFormat(k *kafkaTable) {
	name := k.Take("kafka_format")
	format := strings.ToLower(name)
	if format == "jsonstringseachrow" && !slices.ContainsFunc(k.Columns, ddl.Column.HasSpecialTextForm) {
		format = "jsoneachrow"
	}
	switch format {
	case "jsoneachrow", "jsonlines", "jsonl", "ndjson":
		k.Config["format"] = formats.JSON
	case "jsonasstring", "jsonasobject", "rawblob":
		columns := k.inputColumns()
		if len(columns) != 1 {
			k.Refuse("kafka_format", "%s needs a table with one column", name)
			return
		}
		k.loadWholeMessage(columns[0], format == "rawblob")
	case "csv", "csvwithnames":
		k.Config["format"] = formats.CSV
		delimiter := strings.ReplaceAll(k.Unread[translate.CSVDelimiter], "\t", "tab")
		k.Set("format.delimiter", delimiter, translate.CSVDelimiter)
		k.nameCells(format)
	case "tsv", "tabseparated", "tsvwithnames", "tabseparatedwithnames":
		k.Config["format"] = formats.TSV
		k.nameCells(format)
	case "avro":
		k.Config["format"] = formats.Avro
		k.Config["format.framing"] = "container"
	case "avroconfluent":
		k.Config["format"] = formats.Avro
		im.translateRegistryURL(k)
	case "protobuf":
		k.Config["format.framing"] = "length-prefixed"
		im.translateProtobuf(k)
	case "protobufsingle":
		im.translateProtobuf(k)
	default:
		if _, err := joined.Lookup(name); err != nil {
			k.Refuse("kafka_format", "%v", err)
		}
		k.Config["format"] = formats.ServerPrefix + name
		if format != "lineasstring" {
			im.note("The server parses the %s messages of %s as it did, "+
				"so their values are not checked: 300 into UInt8 is 44.", name, k.Name)
		}
	}
	if delimiter := k.Unread["kafka_row_delimiter"]; strings.Trim(delimiter, "\x00\n") != "" {
		k.Refuse("kafka_row_delimiter", "%q is not supported; rows end at a line break", delimiter)
	}
	k.Take("kafka_row_delimiter")
}

// inputColumns returns the names of the columns that the messages fill.
func (k *kafkaTable) inputColumns() (names []string) {
	for _, c := range k.Columns {
		if !c.IsComputed() {
			names = append(names, c.Name)
		}
	}
	return names
}

// loadWholeMessage fills one column with each message's bytes if raw is set, and otherwise with each JSON value.
func (k *kafkaTable) loadWholeMessage(column string, raw bool) {
	k.wholeColumn = column
	if raw {
		k.Config["format"] = formats.Raw
		k.Config["column."+column+".from"] = "value"
		return
	}
	k.Config["format"] = formats.JSON
	k.Config["column."+column+".from"] = "$"
}

// nameCells sets the key that says which column each cell of a CSV or TSV line is for.
func (k *kafkaTable) nameCells(format string) {
	k.Take(translate.CSVDelimiter)
	switch {
	case strings.HasSuffix(format, "withnames"):
		k.Config["format.header"] = "true"
	case slices.ContainsFunc(k.Columns, ddl.Column.IsComposite):
		// Only in the table's order are ['a'] and the cells of a tuple read as the engine reads them.
		k.Config["format.columns"] = formats.TableOrder
	default:
		k.Config["format.columns"] = strings.Join(k.inputColumns(), ",")
	}
}

func (im *importer) translateRegistryURL(k *kafkaTable) {
	address := k.Take("format_avro_schema_registry_url")
	if address == "" || strings.Contains(address, hiddenByServer) {
		im.note("The connector of %s needs schema.registry.url, and any login: "+
			"add them to its file or to the workers' --defaults.", k.Name)
		return
	}
	k.Config["schema.registry.url"] = address
}

func (im *importer) translateProtobuf(k *kafkaTable) {
	k.Config["format"] = formats.Protobuf
	file, message, ok := strings.Cut(cmp.Or(k.Take("kafka_schema"), k.Take("format_schema")), ":")
	if !ok {
		k.Refuse("kafka_schema", "is required for Protobuf, as 'file.proto:Message'")
		return
	}
	if path.Ext(file) == "" {
		file += ".proto"
	}
	schema := im.included[path.Base(file)]
	if schema == "" {
		schema = "${file:" + file + "}"
		im.note("Put %s under every worker's --secrets-dir, or import it with the other files.", file)
	}
	k.Config["format.message"] = message
	k.Config["format.schema"] = schema
}
