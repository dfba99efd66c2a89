package migrate

import (
	"cmp"
	"maps"
	"path"
	"strings"

	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/format/formats"
	"millrace/connectors/migrate/translate"
	"millrace/internal/dbname"
)

// datasource is a Tinybird .datasource that is being translated. Its instructions are the unread keys.
type datasource struct {
	*translate.Translator
	// readsKafka is set if it has a topic, and so gets a connector as well as a table.
	readsKafka bool
}

// importDatasource makes a table for a .datasource, and a connector if it reads Kafka.
func (im *importer) importDatasource(f File) {
	table := dbname.Table{Database: im.Database, Name: f.baseName()}
	d := datasource{Translator: translate.New(nil)}
	im.readInstructions(d.Translator, f.Text, "", 0)
	d.readsKafka = d.Unread["KAFKA_TOPIC"] != ""
	im.readConnection(d, f)
	elements := strings.Join(d.tableElements(), ",\n    ")
	if d.readsKafka {
		im.translateKafkaKeys(d.Translator)
		setTable(d.Config, table)
	}
	im.addStatement("CREATE DATABASE IF NOT EXISTS %s", sqltext.Identifier(table.Database))
	im.addStatement("CREATE TABLE IF NOT EXISTS %s\n(\n    %s\n)\n%s",
		sqltext.TableName(table), elements, d.engineClauses())
	d.Ignore("", "DESCRIPTION", "TOKEN", "TAGS", "VERSION", "SHARED_WITH", "FORWARD_QUERY", "BACKFILL", "TYPE")
	d.IgnoreAll("IMPORT_")
	d.RefuseUnread("")
	if d.readsKafka {
		im.addConnector(table, d.Translator, f.Name)
		return
	}
	im.failEach(f.Name, d.Problems)
	im.note("%s has no KAFKA_TOPIC, so it gets a table and no connector.", path.Base(f.Name))
}

// readConnection adds the instructions of the .connection file that the data source in f names.
// Where both have an instruction, the data source's is kept.
func (im *importer) readConnection(d datasource, f File) {
	connection := d.Take("KAFKA_CONNECTION_NAME")
	fileName := connection + ".connection"
	if text, given := im.included[fileName]; given {
		own := maps.Clone(d.Unread)
		im.readInstructions(d.Translator, text, " in "+fileName, 0)
		maps.Copy(d.Unread, own)
		return
	}
	if d.readsKafka && d.Unread["KAFKA_BOOTSTRAP_SERVERS"] == "" {
		reason := fileName + " is not among the files"
		if connection == "" {
			reason = f.Name + " names no Kafka connection"
		}
		im.note("%s, so the connector %s uses the workers' brokers and login.", reason, f.baseName())
	}
}

// translateKafkaKeys sets the keys that say what to read, and how to log in.
func (im *importer) translateKafkaKeys(t *translate.Translator) {
	// Tinybird puts a bad row in quarantine, and goes on.
	t.Config["errors.tolerance"] = "all"
	if t.Unread["KAFKA_GROUP_ID"] == "" {
		t.Refuse("KAFKA_GROUP_ID", "is required")
	}
	t.Move("KAFKA_TOPIC", "topics")
	t.Move("KAFKA_GROUP_ID", "kafka.group")
	t.Config["start.from"] = cmp.Or(t.Take("KAFKA_AUTO_OFFSET_RESET"), "latest")
	switch format := t.Take("KAFKA_VALUE_FORMAT"); {
	case format == "avro":
		t.Config["format"] = formats.Avro
	case format != "" && format != "json_with_schema" && format != "json_without_schema":
		t.Refuse("KAFKA_VALUE_FORMAT", "%q is not avro, json_with_schema or json_without_schema", format)
	}
	t.AcceptOnly("KAFKA_KEY_FORMAT", "json_without_schema")
	t.Move("KAFKA_SCHEMA_REGISTRY_URL", "schema.registry.url")
	t.Ignore("KAFKA_", "TARGET_PARTITIONS", "STORE_BINARY_HEADERS")
	if t.Unread["KAFKA_BOOTSTRAP_SERVERS"] == "" {
		return
	}
	t.LibrdkafkaBrokers("KAFKA_BOOTSTRAP_SERVERS")
	t.Move("KAFKA_KEY", "kafka.sasl.user")
	t.Move("KAFKA_SECRET", "kafka.sasl.password")
	t.Set("kafka.tls.ca", translate.RestorePEM(t.Take("KAFKA_SSL_CA_PEM")), "KAFKA_SSL_CA_PEM")
	t.Config["kafka.sasl.mechanism"] = cmp.Or(t.Take("KAFKA_SASL_MECHANISM"), "PLAIN")
	if strings.EqualFold(t.Take("KAFKA_SASL_OAUTHBEARER_METHOD"), "AWS") {
		t.Config["kafka.sasl.mechanism"] = "AWS_MSK_IAM"
		t.Move("KAFKA_SASL_OAUTHBEARER_AWS_REGION", "kafka.sasl.aws.region")
		t.Ignore("KAFKA_SASL_OAUTHBEARER_AWS_", "ROLE_ARN", "EXTERNAL_ID")
		im.note("The workers log in to MSK with their own AWS credentials; let those read the topic and the group.")
	}
	t.Unread["KAFKA_SECURITY_PROTOCOL"] = cmp.Or(t.Unread["KAFKA_SECURITY_PROTOCOL"], "SASL_SSL")
	t.SecurityProtocol("KAFKA_SECURITY_PROTOCOL")
}
