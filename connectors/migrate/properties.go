package migrate

import (
	"cmp"
	"maps"
	"strings"

	"github.com/magiconair/properties"

	"millrace/connectors/migrate/connect"
	"millrace/connectors/migrate/translate"
	"millrace/internal/dbname"
)

// readProperties reads the file of a Kafka Connect worker, or that of a connector for a standalone worker.
func (im *importer) readProperties(f File) {
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	loaded, err := loader.LoadBytes([]byte(f.Text))
	if err != nil {
		im.fail(f.Name, "properties", err.Error())
		return
	}
	t := translate.New(loaded.Map())
	if connect.IsSinkConfig(t.Unread) {
		// A worker translates the sink's config itself, so it is kept as it is.
		name := cmp.Or(t.Take("name"), f.baseName())
		t.Config = t.Unread
		im.addConnector(dbname.Table{Name: name}, t, f.Name)
		return
	}
	translateWorker(t)
	if im.Defaults != nil && !maps.Equal(im.Defaults, t.Config) {
		t.Refuse("properties", "they differ from those of an earlier file; import one worker's")
	}
	im.Defaults = t.Config
	im.failEach(f.Name, t.Problems)
}

// translateWorker turns the properties of a Kafka Connect worker into defaults for Millrace's workers.
func translateWorker(t *translate.Translator) {
	switch class := t.Unread["connector.class"]; {
	case strings.HasPrefix(class, `"`):
		t.Refuse("connector.class", "in a .properties file, quotes are part of the value; remove them from each")
	case class != "":
		t.Refuse("connector.class", "%s is not the ClickHouse sink", class)
	case t.Unread["bootstrap.servers"] == "":
		t.Refuse("bootstrap.servers", "is missing; is this the file of a Connect worker?")
	}
	t.RefuseUnknownProviders()
	// A sink's consumer uses the worker's brokers. If it has no login of its own, the worker's fits those brokers.
	consumerHasLogin := t.Unread["consumer.security.protocol"] != ""
	for _, key := range t.UnreadKeys("") {
		inherited := key == "bootstrap.servers" || isLoginKey(key) && !consumerHasLogin
		if inherited && t.Unread["consumer."+key] == "" {
			t.Unread["consumer."+key] = t.Unread[key]
		} else if connect.IsConverterKey(key) {
			t.Move(key, key)
		}
	}
	t.JavaConsumer("consumer.")
	maps.DeleteFunc(t.Config, func(_, value string) bool { return value == "" })
}

// isLoginKey reports whether a worker's key is part of its login to Kafka. ssl.client.auth is for its REST server.
func isLoginKey(key string) bool {
	isTLS := strings.HasPrefix(key, "ssl.") && key != "ssl.client.auth"
	return isTLS || key == "security.protocol" || strings.HasPrefix(key, "sasl.")
}
