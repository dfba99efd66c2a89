package migrate

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"millrace/connectors/migrate/ddl"
)

// engineArgs are the settings that the arguments of Kafka(...) stand for, in order and without "kafka_".
var engineArgs = []string{
	"broker_list", "topic_list", "group_name", "format", "row_delimiter", "schema", "num_consumers", "max_block_size",
	"skip_broken_messages", "commit_every_batch", "client_id", "poll_timeout_ms", "poll_max_batch_size",
	"flush_interval_ms", "thread_per_consumer", "handle_error_mode", "commit_on_select", "max_rows_per_message",
}

// engineTuningSettings tune the engine's consumers or its producer, and do not affect the rows.
var engineTuningSettings = []string{
	"num_consumers", "commit_every_batch", "client_id", "poll_timeout_ms", "poll_max_batch_size", "thread_per_consumer",
	"commit_on_select", "max_rows_per_message", "consumers_pool_ttl_ms", "consumer_reschedule_ms", "replica_name",
	"compression_codec", "compression_level", "schema",
}

// hiddenByServer is what SHOW CREATE prints in place of a secret.
const hiddenByServer = "[HIDDEN]"

// translateEngineSettings translates the arguments and settings of a Kafka table.
func (im *importer) translateEngineSettings(k *kafkaTable) {
	im.readEngineArgs(k)
	maps.Copy(k.Unread, k.Settings)
	if k.Altered || len(k.Columns) == 0 {
		k.Refuse("columns", "these files do not show them as they are now; give the output of SHOW CREATE for the table")
	}
	im.translateEngineConsumer(k)
	im.translateEngineFormat(k)

	moveUnlessZero := func(from, to string) {
		if n := k.Take(from); n != "0" {
			k.Set(to, n, from)
		}
	}
	moveUnlessZero("kafka_max_block_size", "batch.max.rows")
	moveUnlessZero("kafka_flush_interval_ms", "batch.max.ms")

	skipsErrors := cmp.Or(k.Take("kafka_skip_broken_messages"), "0") != "0"
	handlesErrors := strings.ToLower(cmp.Or(k.Take("kafka_handle_error_mode"), "default")) != "default"
	if skipsErrors || handlesErrors {
		k.Config["errors.tolerance"] = "all"
	}
	if handlesErrors {
		im.note("Bad messages of %s become dead letters; views of _error get no more rows.", k.Name)
	}
	if k.Take("kafka_keeper_path") != "" {
		k.Refuse("kafka_keeper_path", "the table keeps its offsets in Keeper, "+
			"and a connector would start from the group's, which may lag and repeat rows; "+
			"detach the table, set the group's offsets to Keeper's, "+
			"and import the statement without its kafka_keeper_path and kafka_replica_name")
	}
	k.AcceptOnly("kafka_schema_registry_skip_bytes", "0")
	k.Ignore("kafka_", engineTuningSettings...)
	k.RefuseUnread("kafka_")
	for _, name := range k.UnreadKeys("") {
		k.ClickHouseSetting(name, k.Take(name), name)
	}
}

// readEngineArgs turns the arguments of Kafka(...) into unread settings. The arguments are either values in a fixed
// order, or a named collection and assignments that override it.
func (im *importer) readEngineArgs(k *kafkaTable) {
	args := k.EngineArgs
	if len(args) > 0 && len(args[0]) == 1 && args[0][0].IsName() {
		name := args[0][0].Text
		collection, known := im.catalog.Collections[name]
		if !known {
			k.Refuse(name, "give the CREATE NAMED COLLECTION of this name too, or write its keys into SETTINGS")
		}
		overrides, err := ddl.ParseAssignments(args[1:])
		if err != nil {
			k.Refuse("ENGINE", "%v", err)
		}
		maps.Copy(k.Unread, collection)
		maps.Copy(k.Unread, overrides)
		return
	}
	for i, arg := range args {
		if i >= len(engineArgs) || len(arg) > 1 {
			k.Refuse("ENGINE", "argument %d of Kafka is not one plain value that is known; write it under SETTINGS", i+1)
			continue
		}
		k.Unread["kafka_"+engineArgs[i]] = arg[0].Text
	}
}

var macro = regexp.MustCompile(`\{[A-Za-z_]\w*\}`)

// translateEngineConsumer translates the brokers, the group, the topics and the login.
func (im *importer) translateEngineConsumer(k *kafkaTable) {
	knownMacros := strings.NewReplacer("{database}", k.Name.Database, "{table}", k.Name.Name)
	for _, key := range []string{"kafka_broker_list", "kafka_topic_list", "kafka_group_name"} {
		k.Unread[key] = knownMacros.Replace(k.Unread[key])
		if unknown := macro.FindString(k.Unread[key]); unknown != "" {
			k.Refuse(key, "write the value of the macro %s in its place; system.macros has it", unknown)
		} else if k.Unread[key] == "" {
			k.Refuse(key, "is required")
		}
	}
	k.LibrdkafkaBrokers("kafka_broker_list")
	k.Move("kafka_group_name", "kafka.group")
	k.translateTopics()
	if k.Unread["kafka_sasl_password"] == hiddenByServer {
		k.Unread["kafka_sasl_password"] = im.secretReference("KAFKA_PASSWORD")
	}
	k.Move("kafka_sasl_mechanism", "kafka.sasl.mechanism")
	k.Move("kafka_sasl_username", "kafka.sasl.user")
	k.Move("kafka_sasl_password", "kafka.sasl.password")
	k.SecurityProtocol("kafka_security_protocol")
}

// translateTopics translates the list of topics. To librdkafka, a topic that starts with ^ is a pattern, which need
// only match the start of a name.
func (k *kafkaTable) translateTopics() {
	topics := k.List("kafka_topic_list", ",")
	isPattern := func(topic string) bool { return topic[0] == '^' }
	if !slices.ContainsFunc(topics, isPattern) {
		k.Config["topics"] = strings.Join(topics, ",")
		return
	}
	var patterns []string
	for _, topic := range topics {
		if isPattern(topic) {
			patterns = append(patterns, "(?:"+topic+").*")
		} else {
			patterns = append(patterns, regexp.QuoteMeta(topic))
		}
	}
	k.Config["topics.regex"] = strings.Join(patterns, "|")
}
