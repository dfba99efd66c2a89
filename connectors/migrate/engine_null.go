package migrate

import (
	"slices"
	"strings"

	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/migrate/ddl"
	"millrace/connectors/migrate/translate"
)

// recordColumn is a column that holds a part of the Kafka record, and not a field of its value.
type recordColumn struct {
	name, typ string
	// from is that part of the record, as column.NAME.from spells it.
	from string
}

// virtualColumns are those that a Kafka engine table has although its CREATE TABLE does not list them.
var virtualColumns = []recordColumn{
	{"_topic", "LowCardinality(String)", "topic"},
	{"_key", "String", "key"},
	{"_offset", "UInt64", "offset"},
	{"_partition", "UInt64", "partition"},
	{"_timestamp", "Nullable(DateTime)", "timestamp"},
	{"_timestamp_ms", "Nullable(DateTime64(3))", "timestamp"},
	{"_headers.name", "Array(String)", "headers"},
	{"_headers.value", "Array(String)", "headers"},
}

func isVirtual(name string) bool {
	return slices.ContainsFunc(virtualColumns, func(c recordColumn) bool { return c.name == name })
}

func (c recordColumn) definition() string { return sqltext.Identifier(c.name) + " " + c.typ }

// hiddenDefinitions defines a virtual column so that SELECT * leaves it out, as it did in the Kafka table. That takes
// two columns: an EPHEMERAL one named input, which the connector fills, and a MATERIALIZED one that copies it.
func (c recordColumn) hiddenDefinitions() (input string, definitions []string) {
	input = "_record" + strings.ReplaceAll(c.name, ".", "_")
	inputType := c.typ
	value := sqltext.Identifier(input)
	switch c.name {
	case "_headers.name":
		inputType = "Map(String, String)"
		value = "mapKeys(" + value + ")"
	case "_headers.value":
		inputType = "Map(String, String)"
		value = "mapValues(" + value + ")"
	}
	return input, []string{
		sqltext.Identifier(input) + " " + inputType + " EPHEMERAL",
		c.definition() + " MATERIALIZED " + value,
	}
}

// loadThroughNull replaces the Kafka table by a Null table of the same name, which the connector loads.
// Views find their source by its name, so they all go on working as they are.
func (im *importer) loadThroughNull(k *kafkaTable) {
	var columns []string
	for _, c := range k.Columns {
		columns = append(columns, c.String())
	}
	columns = append(columns, k.virtualColumnDefinitions()...)
	// If the table declares a column with the name of a virtual one, the engine fills it from the message's field.
	for _, c := range k.Columns {
		if isVirtual(c.Name) && c.Name != k.wholeColumn && !c.IsComputed() {
			k.Set("column."+c.Name+".from", "$"+translate.PathStep(c.Name), c.Name)
		}
	}
	if slices.ContainsFunc(k.views, func(view *ddl.Table) bool { return view.Altered }) {
		k.Refuse("ALTER", "a view of it is changed by a later statement; give the output of SHOW CREATE for that view")
	}
	setTable(k.Config, k.Name)
	table := sqltext.TableName(k.Name) + k.OnCluster
	im.addStatement("DROP TABLE IF EXISTS %s SYNC", table)
	im.addStatement("CREATE TABLE %s\n(\n    %s\n)\nENGINE = Null", table, strings.Join(columns, ",\n    "))
}

// virtualColumnDefinitions returns real columns for the virtual ones that the views read, and sets their sources.
func (k *kafkaTable) virtualColumnDefinitions() (all []string) {
	add := func(name string, definitions ...string) {
		all = append(all, definitions...)
		if k.ServerParses() {
			k.Refuse("kafka_format", "a view reads %s, which cannot be filled in a format that only the server parses", name)
		}
	}
	selectsAll := slices.ContainsFunc(k.views, func(view *ddl.Table) bool { return view.Query.SelectsAll() })
	for _, c := range virtualColumns {
		switch {
		case !k.viewsReadVirtual(c.name):
		case selectsAll:
			input, definitions := c.hiddenDefinitions()
			k.Config["column."+input+".from"] = c.from
			add(c.name, definitions...)
		default:
			add(c.name, c.definition())
		}
	}
	// A constant is MATERIALIZED, or else a message's field of the same name would fill it.
	addConstant := func(name, value string) {
		if k.viewsReadVirtual(name) {
			add(name, sqltext.Identifier(name)+" String MATERIALIZED "+sqltext.Literal(value))
		}
	}
	// The engine has the first two with kafka_handle_error_mode = 'stream', and leaves them empty for a good message.
	addConstant("_error", "")
	addConstant("_raw_message", "")
	addConstant("_table", k.Name.Name)
	return all
}

// viewsReadVirtual reports whether a view mentions a virtual column that no declared column hides.
func (k *kafkaTable) viewsReadVirtual(name string) bool {
	if _, declared := k.Column(name); declared {
		return false
	}
	root, _, _ := strings.Cut(name, ".")
	return slices.ContainsFunc(k.views, func(view *ddl.Table) bool {
		return view.Query.Mentions(name) || view.Query.Mentions(root)
	})
}
