package migrate

import (
	"cmp"
	"maps"
	"net"
	"path"
	"regexp"
	"slices"
	"strings"

	"millrace/connectors/format/joined"
	"millrace/connectors/mapping"
)

// engineArgs are the settings that the arguments of Kafka(...) stand for, in order.
var engineArgs = []string{
	"broker_list", "topic_list", "group_name", "format", "row_delimiter", "schema", "num_consumers", "max_block_size",
	"skip_broken_messages", "commit_every_batch", "client_id", "poll_timeout_ms", "poll_max_batch_size", "flush_interval_ms",
	"thread_per_consumer", "handle_error_mode", "commit_on_select", "max_rows_per_message",
}

// idleEngineSettings tune the engine's consumers, or its producer.
var idleEngineSettings = []string{
	"num_consumers", "commit_every_batch", "client_id", "poll_timeout_ms", "poll_max_batch_size", "thread_per_consumer",
	"commit_on_select", "max_rows_per_message", "consumers_pool_ttl_ms", "consumer_reschedule_ms", "replica_name",
	"compression_codec", "compression_level", "schema",
}

func (im *importer) readEngine(q *queue) {
	args := q.args
	if len(args) > 0 && len(args[0]) == 1 && args[0][0].isName() {
		collection, known := im.catalog.collections[args[0][0].text]
		if !known {
			q.refuse(args[0][0].text, "give the CREATE NAMED COLLECTION of this name too, or write its keys into SETTINGS")
		}
		maps.Copy(q.in, collection)
		given, err := assignments(args[1:])
		if err != nil {
			q.refuse("ENGINE", "%v", err)
		}
		maps.Copy(q.in, given)
		args = nil
	}
	for i, arg := range args {
		if i >= len(engineArgs) || len(arg) > 1 {
			q.refuse("ENGINE", "argument %d of Kafka is not one plain value that is known; write it under SETTINGS", i+1)
			continue
		}
		q.in["kafka_"+engineArgs[i]] = arg[0].text
	}
	maps.Copy(q.in, q.settings)
	if q.altered || len(q.columns) == 0 {
		q.refuse("columns", "these files do not show them as they are now; give the output of SHOW CREATE for the table")
	}
	im.readSource(q)
	im.readFormat(q)
	for from, to := range map[string]string{"kafka_max_block_size": "batch.max.rows", "kafka_flush_interval_ms": "batch.max.ms"} {
		if n := q.take(from); n != "0" {
			q.set(to, n, from)
		}
	}
	skips, mode := cmp.Or(q.take("kafka_skip_broken_messages"), "0"), strings.ToLower(cmp.Or(q.take("kafka_handle_error_mode"), "default"))
	if skips != "0" || mode != "default" {
		q.Config["errors.tolerance"] = "all"
	}
	if mode != "default" {
		im.note("Bad messages of %s become dead letters; views of _error get no more rows.", q.name)
	}
	if q.take("kafka_keeper_path") != "" {
		q.refuse("kafka_keeper_path", "the table keeps its offsets in Keeper, and a connector would start from the group's, which may lag "+
			"and repeat rows; detach the table, set the group's offsets to Keeper's, and import the statement without its kafka_keeper_path and kafka_replica_name")
	}
	q.only("kafka_schema_registry_skip_bytes", "0")
	q.ignore("kafka_", idleEngineSettings...)
	q.refuseLeft("kafka_")
	for _, name := range q.left("") {
		q.setting(name, q.take(name), name)
	}
}

var macro = regexp.MustCompile(`\{[A-Za-z_]\w*\}`)

func (im *importer) readSource(q *queue) {
	for _, key := range []string{"kafka_broker_list", "kafka_topic_list", "kafka_group_name"} {
		q.in[key] = strings.NewReplacer("{database}", q.name.Database, "{table}", q.name.Name).Replace(q.in[key])
		if found := macro.FindString(q.in[key]); found != "" {
			q.refuse(key, "write the value of the macro %s in its place; system.macros has it", found)
		} else if q.in[key] == "" {
			q.refuse(key, "is required")
		}
	}
	q.brokers("kafka_broker_list")
	q.move("kafka_group_name", "kafka.group")
	topics := q.list("kafka_topic_list", ",")
	if isPattern := func(topic string) bool { return topic[0] == '^' }; slices.ContainsFunc(topics, isPattern) {
		for i, topic := range topics {
			if topics[i] = regexp.QuoteMeta(topic); isPattern(topic) {
				topics[i] = "(?:" + topic + ").*"
			}
		}
		q.Config["topics.regex"] = strings.Join(topics, "|")
	} else {
		q.Config["topics"] = strings.Join(topics, ",")
	}
	if q.in["kafka_sasl_password"] == hiddenByServer {
		q.in["kafka_sasl_password"] = im.secret("KAFKA_PASSWORD")
	}
	q.move("kafka_sasl_mechanism", "kafka.sasl.mechanism")
	q.move("kafka_sasl_username", "kafka.sasl.user")
	q.move("kafka_sasl_password", "kafka.sasl.password")
	q.protocol("kafka_security_protocol")
}

const hiddenByServer = "[HIDDEN]"

// brokers reads a list as librdkafka does, in which a port may be left out.
func (t *translator) brokers(key string) {
	list := t.list(key, ",")
	for i, broker := range list {
		list[i] = listenerName.ReplaceAllString(broker, "")
		if _, _, err := net.SplitHostPort(list[i]); err != nil && !strings.Contains(broker, "${") {
			list[i] += ":9092"
		}
	}
	t.set("kafka.brokers", strings.Join(list, ","), key)
}

func (im *importer) readFormat(q *queue) {
	name := q.take("kafka_format")
	var cells []string
	for _, c := range q.columns {
		if !c.derived() {
			cells = append(cells, c.name)
		}
	}
	keys, lower := q.Config, strings.ToLower(name)
	if lower == "jsonstringseachrow" && !slices.ContainsFunc(q.columns, columnDef.hasOwnText) {
		lower = "jsoneachrow"
	}
	switch lower {
	case "jsoneachrow", "jsonlines", "jsonl", "ndjson":
		keys["format"] = "json"
	case "jsonasstring", "jsonasobject", "rawblob":
		if len(cells) != 1 {
			q.refuse("kafka_format", "%s needs a table with one column", name)
			return
		}
		q.whole = cells[0]
		if keys["format"], keys["column."+q.whole+".from"] = "json", "$"; lower == "rawblob" {
			keys["format"], keys["column."+q.whole+".from"] = "raw", "value"
		}
	case "csv", "tsv", "tabseparated", "csvwithnames", "tsvwithnames", "tabseparatedwithnames":
		if keys["format"] = "tsv"; lower[0] == 'c' {
			keys["format"] = "csv"
			q.set("format.delimiter", strings.ReplaceAll(q.in[csvDelimiter], "\t", "tab"), csvDelimiter)
		}
		if q.take(csvDelimiter); strings.HasSuffix(lower, "withnames") {
			keys["format.header"] = "true"
		} else if slices.ContainsFunc(q.columns, columnDef.isComposite) {
			// That also reads ['a'] and a tuple's cells as the engine does.
			keys["format.columns"] = mapping.TableOrder
		} else {
			keys["format.columns"] = strings.Join(cells, ",")
		}
	case "avro":
		keys["format"], keys["format.framing"] = "avro", "container"
	case "avroconfluent":
		keys["format"] = "avro"
		q.set("schema.registry.url", strings.ReplaceAll(q.take("format_avro_schema_registry_url"), hiddenByServer, "\x00"), "")
		if address := keys["schema.registry.url"]; address == "" || strings.Contains(address, "\x00") {
			delete(keys, "schema.registry.url")
			im.note("The connector of %s needs schema.registry.url, and any login: add them to its file or to the workers' --defaults.", q.name)
		}
	case "protobuf", "protobufsingle":
		if keys["format"] = "protobuf"; lower == "protobuf" {
			keys["format.framing"] = "length-prefixed"
		}
		im.readProto(q)
	default:
		if _, err := joined.Lookup(name); err != nil {
			q.refuse("kafka_format", "%v", err)
		}
		keys["format"] = serverFormat + name
		if lower != "lineasstring" {
			im.note("The server parses the %s messages of %s as it did, so their values are not checked: 300 into UInt8 is 44.", name, q.name)
		}
	}
	if delimiter := q.in["kafka_row_delimiter"]; strings.Trim(delimiter, "\x00\n") != "" {
		q.refuse("kafka_row_delimiter", "%q is not supported; rows end at a line break", delimiter)
	}
	q.take("kafka_row_delimiter")
}

func (im *importer) readProto(q *queue) {
	file, message, ok := strings.Cut(cmp.Or(q.take("kafka_schema"), q.take("format_schema")), ":")
	if !ok {
		q.refuse("kafka_schema", "is required for Protobuf, as 'file.proto:Message'")
		return
	}
	if path.Ext(file) == "" {
		file += ".proto"
	}
	q.Config["format.message"], q.Config["format.schema"] = message, im.included[path.Base(file)]
	if q.Config["format.schema"] == "" {
		q.Config["format.schema"] = "${file:" + file + "}"
		im.note("Put %s under every worker's --secrets-dir, or import it with the other files.", file)
	}
}
