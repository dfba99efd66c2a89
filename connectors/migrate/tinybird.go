package migrate

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"millrace/internal/dbname"
)

var (
	// instruction is a line that starts in the first column, with the indented lines that follow it.
	instruction = regexp.MustCompile(`(?m)^([A-Za-z_]+)[ \t]*(.*)((?:\n(?:(?:[ \t#]|--).*)?$)*)`)
	lineComment = regexp.MustCompile(`\s+(--|#)\s.*$`)
	// tinybirdSecret has a default that is for local work only, and variable comes from the shell.
	tinybirdSecret = regexp.MustCompile(`\{\{\s*tb_secret\(\s*["']([^"']+)["'].*?\)\s*\}\}|\$\{(\w+)\}`)
	notInVariable  = regexp.MustCompile(`\W`)
)

// instructions reads a Tinybird file, and those that it includes. within names, for errors, one that is included.
func (im *importer) instructions(text, within string, into *translator, depth int) {
	for _, line := range strayLines(text) {
		into.refuse(fmt.Sprintf("line %d", line), "is not understood%s; start an instruction in the first column, and indent only what follows a >", within)
	}
	for _, m := range instruction.FindAllStringSubmatch(text, -1) {
		key, value := strings.ToUpper(m[1]), strings.TrimSpace(lineComment.ReplaceAllString(m[2], ""))
		if strings.HasPrefix(value, ">") {
			value = strings.TrimSpace(value[1:] + m[3])
		} else if n := len(value); n > 1 && value[0] == value[n-1] && strings.ContainsAny(value[:1], `"'`) {
			value = value[1 : n-1]
		}
		switch included, given := im.included[path.Base(value)]; {
		case key == "INCLUDE" && given && depth < 10:
			im.instructions(included, " in "+path.Base(value), into, depth+1)
		case key == "INCLUDE":
			into.refuse(key, "give the file %s too, without parameters", value)
		case strings.HasPrefix(key, "KAFKA_"):
			into.in[key] = tinybirdSecret.ReplaceAllStringFunc(value, func(found string) string {
				names := tinybirdSecret.FindStringSubmatch(found)
				return im.secret(notInVariable.ReplaceAllString(names[1]+names[2], "_"))
			})
		default:
			into.in[key] = value
		}
	}
}

// strayLines returns the numbers of the lines that are neither blank, a comment, an instruction nor part of its block.
func strayLines(text string) (numbers []int) {
	inBlock := false
	for i, line := range strings.Split(text, "\n") {
		switch m, content := instruction.FindStringSubmatch(line), strings.TrimSpace(line); {
		case m != nil:
			inBlock = strings.HasPrefix(m[2], ">")
		case content == "", content[0] == '#', strings.HasPrefix(content, "--"), inBlock && strings.ContainsAny(line[:1], " \t"):
		default:
			numbers = append(numbers, i+1)
		}
	}
	return numbers
}

func (im *importer) datasource(f File) {
	t := newTranslator(map[string]string{})
	name := dbname.Table{Database: im.Database, Name: strings.TrimSuffix(path.Base(f.Name), path.Ext(f.Name))}
	im.instructions(f.Text, "", t, 0)
	connection, streams := t.take("KAFKA_CONNECTION_NAME"), t.in["KAFKA_TOPIC"] != ""
	if text, given := im.included[connection+".connection"]; given {
		own := maps.Clone(t.in)
		im.instructions(text, " in "+connection+".connection", t, 0)
		maps.Copy(t.in, own)
	} else if streams && t.in["KAFKA_BOOTSTRAP_SERVERS"] == "" {
		lack := connection + ".connection is not among the files"
		if connection == "" {
			lack = f.Name + " names no Kafka connection"
		}
		im.note("%s, so the connector %s uses the workers' brokers and login.", lack, name.Name)
	}
	columns := t.schema(streams)
	if streams {
		im.stream(t)
		t.aim(name)
	}
	im.statement("CREATE DATABASE IF NOT EXISTS %s", quoteName(name.Database))
	im.statement("CREATE TABLE IF NOT EXISTS %s\n(\n    %s\n)\n%s", tableSQL(name), strings.Join(columns, ",\n    "), t.engine())
	t.ignore("", "DESCRIPTION", "TOKEN", "TAGS", "VERSION", "SHARED_WITH", "FORWARD_QUERY", "BACKFILL", "TYPE")
	t.ignore("", t.left("IMPORT_")...)
	t.refuseLeft("")
	if streams {
		im.add(name, t, f.Name)
		return
	}
	im.fail(f.Name, t.Problems)
	im.note("%s has no KAFKA_TOPIC, so it gets a table and no connector.", path.Base(f.Name))
}

// recordColumns are those that Tinybird adds to a Kafka data source: name, type and source.
var recordColumns = [][3]string{
	{"__value", "String", "value"}, {"__headers", "Map(String, String)", "headers"}, {"__topic", "LowCardinality(String)", "topic"},
	{"__partition", "Int16", "partition"}, {"__offset", "Int64", "offset"}, {"__timestamp", "DateTime", "timestamp"}, {"__key", "String", "key"},
}

// schema returns the table's columns and indexes, and sets the source of each column.
func (t *translator) schema(streams bool) (elements []string) {
	ts, err := tokenize(t.take("SCHEMA"))
	if err != nil || len(ts) == 0 {
		t.refuse("SCHEMA", "%v; write one column a line, indented, after SCHEMA >", cmp.Or(err, errNoColumns))
	}
	declared := map[string]bool{}
	for _, c := range parseColumns(ts) {
		from := ""
		takePath := func(part tokens) tokens {
			return slices.DeleteFunc(slices.Clone(part), func(word token) bool {
				jsonPath, ok := strings.CutPrefix(word.text, "json:")
				if ok = ok && word.raw[0] == '`'; ok {
					from = jsonPath
				}
				return ok
			})
		}
		c.typ, c.rest = takePath(c.typ), takePath(c.rest)
		// An array that is taken whole needs no step into its elements.
		for strings.HasSuffix(from, "[:]") {
			from = strings.TrimSuffix(from, "[:]")
		}
		if from != "$."+c.name || strings.ContainsAny(c.name, ".") || isVirtual(c.name) {
			t.set("column."+c.name+".from", from, "SCHEMA")
		}
		elements, declared[c.name] = append(elements, c.String()), true
	}
	stored := map[string]bool{"__value": t.flag("KAFKA_STORE_RAW_VALUE", false), "__headers": t.flag("KAFKA_STORE_HEADERS", false)}
	for _, c := range recordColumns {
		filled, optional := stored[c[0]]
		if filled = filled || !optional; !streams || !filled && c[0] == "__headers" {
			continue
		}
		if !declared[c[0]] {
			elements = append(elements, quoteName(c[0])+" "+c[1])
		}
		if filled {
			t.set("column."+c[0]+".from", c[2], "SCHEMA")
		}
		delete(declared, c[0])
	}
	if t.Config["format"] = "json"; len(declared) == 0 && stored["__value"] {
		t.Config["format"] = "raw"
	}
	for index := range strings.Lines(t.take("INDEXES")) {
		if index = strings.Trim(index, " \t\n,"); index != "" && index[0] != '#' {
			elements = append(elements, "INDEX "+strings.TrimPrefix(index, "INDEX "))
		}
	}
	return elements
}

// engine returns the end of the CREATE TABLE.
func (t *translator) engine() string {
	setting := func(name string) string { return cmp.Or(t.take("ENGINE_"+name), t.take(name)) }
	engine := cmp.Or(t.take("ENGINE"), "MergeTree")
	var args []string
	for _, name := range []string{"VER", "IS_DELETED", "SIGN", "VERSION", "COLUMNS"} {
		if arg := t.take("ENGINE_" + name); arg != "" && name == "COLUMNS" {
			args = append(args, "("+arg+")")
		} else if arg != "" {
			args = append(args, arg)
		}
	}
	sql := "ENGINE = " + engine
	if len(args) > 0 {
		sql += "(" + strings.Join(args, ", ") + ")"
	}
	if !strings.HasSuffix(engine, "MergeTree") {
		if engine != "Null" {
			t.refuse("ENGINE", "%q is not supported; the MergeTree family and Null are", engine)
		}
		return sql
	}
	order := setting("SORTING_KEY")
	if order == "" && engine != "MergeTree" {
		t.refuse("ENGINE_SORTING_KEY", "is required, since it decides which rows %s merges; write the one that the data source has in Tinybird", engine)
	}
	for _, clause := range [][2]string{
		{"PARTITION BY (%s)", setting("PARTITION_KEY")}, {"PRIMARY KEY (%s)", setting("PRIMARY_KEY")}, {"ORDER BY (%s)", cmp.Or(order, "tuple()")},
		{"SAMPLE BY %s", setting("SAMPLING_KEY")}, {"TTL %s", setting("TTL")}, {"SETTINGS %s", strings.TrimPrefix(setting("SETTINGS")+", "+window, ", ")},
	} {
		if clause[1] != "" {
			sql += "\n" + fmt.Sprintf(clause[0], clause[1])
		}
	}
	return sql
}

// stream sets the keys that say what to read.
func (im *importer) stream(t *translator) {
	// Tinybird puts a bad row in quarantine, and goes on.
	t.Config["errors.tolerance"] = "all"
	if t.in["KAFKA_GROUP_ID"] == "" {
		t.refuse("KAFKA_GROUP_ID", "is required")
	}
	t.move("KAFKA_TOPIC", "topics")
	t.move("KAFKA_GROUP_ID", "kafka.group")
	t.Config["start.from"] = cmp.Or(t.take("KAFKA_AUTO_OFFSET_RESET"), "latest")
	switch format := t.take("KAFKA_VALUE_FORMAT"); {
	case format == "avro":
		t.Config["format"] = "avro"
	case format != "" && format != "json_with_schema" && format != "json_without_schema":
		t.refuse("KAFKA_VALUE_FORMAT", "%q is not avro, json_with_schema or json_without_schema", format)
	}
	t.only("KAFKA_KEY_FORMAT", "json_without_schema")
	t.move("KAFKA_SCHEMA_REGISTRY_URL", "schema.registry.url")
	t.ignore("KAFKA_", "TARGET_PARTITIONS", "STORE_BINARY_HEADERS")
	if t.in["KAFKA_BOOTSTRAP_SERVERS"] == "" {
		return
	}
	t.brokers("KAFKA_BOOTSTRAP_SERVERS")
	t.move("KAFKA_KEY", "kafka.sasl.user")
	t.move("KAFKA_SECRET", "kafka.sasl.password")
	t.set("kafka.tls.ca", pem(t.take("KAFKA_SSL_CA_PEM")), "KAFKA_SSL_CA_PEM")
	t.Config["kafka.sasl.mechanism"] = cmp.Or(t.take("KAFKA_SASL_MECHANISM"), "PLAIN")
	if strings.EqualFold(t.take("KAFKA_SASL_OAUTHBEARER_METHOD"), "AWS") {
		t.Config["kafka.sasl.mechanism"] = "AWS_MSK_IAM"
		t.move("KAFKA_SASL_OAUTHBEARER_AWS_REGION", "kafka.sasl.aws.region")
		t.ignore("KAFKA_SASL_OAUTHBEARER_AWS_", "ROLE_ARN", "EXTERNAL_ID")
		im.note("The workers log in to MSK with their own AWS credentials; let those read the topic and the group.")
	}
	t.in["KAFKA_SECURITY_PROTOCOL"] = cmp.Or(t.in["KAFKA_SECURITY_PROTOCOL"], "SASL_SSL")
	t.protocol("KAFKA_SECURITY_PROTOCOL")
}
