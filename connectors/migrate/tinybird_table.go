package migrate

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"millrace/connectors/format/formats"
	"millrace/connectors/migrate/ddl"
)

// tinybirdRecordColumns are those that Tinybird adds to a Kafka data source.
var tinybirdRecordColumns = []recordColumn{
	{"__value", "String", "value"},
	{"__headers", "Map(String, String)", "headers"},
	{"__topic", "LowCardinality(String)", "topic"},
	{"__partition", "Int16", "partition"},
	{"__offset", "Int64", "offset"},
	{"__timestamp", "DateTime", "timestamp"},
	{"__key", "String", "key"},
}

var errNoColumns = errors.New("it has no columns")

// tableElements returns the columns and indexes for the CREATE TABLE. It also sets the format, and the source of each
// column.
func (d datasource) tableElements() []string {
	elements, declared := d.declaredColumns()
	storesValue := d.Bool("KAFKA_STORE_RAW_VALUE", false)
	storesHeaders := d.Bool("KAFKA_STORE_HEADERS", false)
	for _, c := range tinybirdRecordColumns {
		if !d.readsKafka || c.name == "__headers" && !storesHeaders {
			continue
		}
		if !declared[c.name] {
			elements = append(elements, c.definition())
		}
		// Tinybird always has the column __value, but leaves it empty unless it is told to store the value.
		if c.name != "__value" || storesValue {
			d.Set("column."+c.name+".from", c.from, "SCHEMA")
		}
		delete(declared, c.name)
	}
	d.Config["format"] = formats.JSON
	if needsNoFields := len(declared) == 0; needsNoFields && storesValue {
		d.Config["format"] = formats.Raw
	}
	for line := range strings.Lines(d.Take("INDEXES")) {
		if index := strings.Trim(line, " \t\n,"); index != "" && index[0] != '#' {
			elements = append(elements, "INDEX "+strings.TrimPrefix(index, "INDEX "))
		}
	}
	return elements
}

// declaredColumns returns the definitions and the names of the columns under SCHEMA, and sets the source of each.
func (d datasource) declaredColumns() (definitions []string, names map[string]bool) {
	tokens, err := ddl.Tokenize(d.Take("SCHEMA"))
	if err != nil || len(tokens) == 0 {
		d.Refuse("SCHEMA", "%v; write one column a line, indented, after SCHEMA >", cmp.Or(err, errNoColumns))
	}
	names = map[string]bool{}
	for _, c := range ddl.ParseColumns(tokens) {
		from := removeJSONPath(&c)
		// An array that is taken whole needs no step into its elements.
		for strings.HasSuffix(from, "[:]") {
			from = strings.TrimSuffix(from, "[:]")
		}
		isDefaultSource := from == "$."+c.Name && !strings.Contains(c.Name, ".") && !isVirtual(c.Name)
		if !isDefaultSource {
			d.Set("column."+c.Name+".from", from, "SCHEMA")
		}
		definitions = append(definitions, c.String())
		names[c.Name] = true
	}
	return definitions, names
}

// removeJSONPath removes Tinybird's `json:$.path` from a column's definition, and returns the path.
func removeJSONPath(c *ddl.Column) (jsonPath string) {
	remove := func(tokens ddl.Tokens) (kept ddl.Tokens) {
		for _, token := range tokens {
			if found, ok := strings.CutPrefix(token.Text, "json:"); ok && token.Raw[0] == '`' {
				jsonPath = found
			} else {
				kept = append(kept, token)
			}
		}
		return kept
	}
	c.Type = remove(c.Type)
	c.Clauses = remove(c.Clauses)
	return jsonPath
}

// engineClauses returns the CREATE TABLE from ENGINE on.
func (d datasource) engineClauses() string {
	engine := cmp.Or(d.Take("ENGINE"), "MergeTree")
	sql := "ENGINE = " + engine + d.engineArguments()
	if !strings.HasSuffix(engine, "MergeTree") {
		if engine != "Null" {
			d.Refuse("ENGINE", "%q is not supported; the MergeTree family and Null are", engine)
		}
		return sql
	}
	option := func(name string) string { return cmp.Or(d.Take("ENGINE_"+name), d.Take(name)) }
	sortingKey := option("SORTING_KEY")
	if sortingKey == "" && engine != "MergeTree" {
		d.Refuse("ENGINE_SORTING_KEY", "is required, since it decides which rows %s merges; "+
			"write the one that the data source has in Tinybird", engine)
	}
	addClause := func(format, value string) {
		if value != "" {
			sql += "\n" + fmt.Sprintf(format, value)
		}
	}
	addClause("PARTITION BY (%s)", option("PARTITION_KEY"))
	addClause("PRIMARY KEY (%s)", option("PRIMARY_KEY"))
	addClause("ORDER BY (%s)", cmp.Or(sortingKey, "tuple()"))
	addClause("SAMPLE BY %s", option("SAMPLING_KEY"))
	addClause("TTL %s", option("TTL"))
	settings := option("SETTINGS") + ", " + strings.Join(missingSettings(engine, nil), ", ")
	addClause("SETTINGS %s", strings.Trim(settings, ", "))
	return sql
}

// engineArguments returns the engine's arguments in brackets, or "" if it has none.
func (d datasource) engineArguments() string {
	var args []string
	for _, key := range []string{"ENGINE_VER", "ENGINE_IS_DELETED", "ENGINE_SIGN", "ENGINE_VERSION"} {
		if arg := d.Take(key); arg != "" {
			args = append(args, arg)
		}
	}
	if columns := d.Take("ENGINE_COLUMNS"); columns != "" {
		args = append(args, "("+columns+")")
	}
	if len(args) == 0 {
		return ""
	}
	return "(" + strings.Join(args, ", ") + ")"
}
