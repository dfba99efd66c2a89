package migrate

import (
	"fmt"
	"slices"
	"strings"

	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/migrate/ddl"
	"millrace/connectors/migrate/translate"
	"millrace/internal/dbname"
)

// kafkaTable is a Kafka engine table that is being translated into a connector.
type kafkaTable struct {
	*ddl.Table
	*translate.Translator
	// views are the materialized views that read it.
	views []*ddl.Table
	// wholeColumn names the column that takes each message whole, in the formats that have one.
	wholeColumn string
}

// importKafkaTables makes a connector for each Kafka engine table that a view reads.
func (im *importer) importKafkaTables() {
	im.checkViewSources()
	var imported []*kafkaTable
	for _, table := range im.catalog.Tables {
		if table.Engine != "Kafka" {
			continue
		}
		k := &kafkaTable{Table: table, Translator: translate.New(nil), views: im.catalog.ViewsOf(table.Name)}
		if len(k.views) == 0 {
			im.note("%s is left as it is: no materialized view in these files reads it.", k.Name)
			continue
		}
		im.translateEngineSettings(k)
		k.refuseDetached()
		where := k.Location + ": " + k.Name.String()
		// Tables in one consumer group divide its partitions among them, but two connectors would each load them all.
		if i := slices.IndexFunc(imported, k.sharesGroupWith); i >= 0 {
			im.mergeInto(imported[i], k)
			im.failEach(where, k.Problems)
			continue
		}
		imported = append(imported, k)
		if !im.loadDirectly(k) {
			im.loadThroughNull(k)
		}
		for _, view := range k.views {
			im.enableDeduplication(k, view.Name, nil)
		}
		im.addConnector(k.Name, k.Translator, where)
	}
}

// checkViewSources reports each view whose source table is not in the files. It is an error if the source looks like
// one of the Kafka tables under another name, because that view would silently get no more rows.
func (im *importer) checkViewSources() {
	for _, view := range im.catalog.Tables {
		if view.Source.Name == "" || im.catalog.Find(view.Source) != nil {
			continue
		}
		i := slices.IndexFunc(im.catalog.Tables, func(t *ddl.Table) bool {
			return t.Engine == "Kafka" && (strings.EqualFold(t.Name.Name, view.Source.Name) || view.Query.Mentions(t.Name.Name))
		})
		if i < 0 {
			im.note("%s: %s is left as it is: it reads %s, which is not in these files.", view.Location, view.Name, view.Source)
			continue
		}
		message := fmt.Sprintf("it reads %s, which is not in these files, though the Kafka table %s is; "+
			"write the name in full, set --database, or give that table too", view.Source, im.catalog.Tables[i].Name)
		im.fail(view.Location, view.Name.String(), message)
	}
}

func (k *kafkaTable) refuseDetached() {
	for _, table := range append([]*ddl.Table{k.Table}, k.views...) {
		if table.Detached {
			k.Refuse("DETACH", "%s is detached by a later statement; "+
				"remove that statement, or both if it is no longer used", table.Name)
		}
	}
}

// sharesGroupWith reports whether two tables read a topic in the same consumer group.
func (k *kafkaTable) sharesGroupWith(other *kafkaTable) bool {
	same := func(key string) bool { return k.Config[key] == other.Config[key] }
	otherReads := func(topic string) bool { return slices.Contains(strings.Split(other.Config["topics"], ","), topic) }
	sharesTopic := slices.ContainsFunc(strings.Split(k.Config["topics"], ","), otherReads)
	return same("kafka.brokers") && same("kafka.group") && same("topics.regex") && sharesTopic
}

// mergeInto has the connector of first do the work of k too, which is possible only if both do the same.
func (im *importer) mergeInto(first, k *kafkaTable) {
	if k.Config["topics"] != first.Config["topics"] || !slices.Equal(k.viewDefinitions(), first.viewDefinitions()) {
		k.Refuse("kafka_group_name", "%s reads a topic in the same group, for other views; give each its own group",
			first.Name)
	}
	im.detach(k)
	im.note("%s shares a group with %s, whose connector does the work of both.", k.Name, first.Name)
}

// viewDefinitions returns the target and query of each view without the Kafka table's name, to compare two tables by.
func (k *kafkaTable) viewDefinitions() (definitions []string) {
	for _, view := range k.views {
		query := strings.ReplaceAll(view.Query.String(), k.Name.Name, "")
		definitions = append(definitions, view.Target.String()+" "+query)
	}
	slices.Sort(definitions)
	return definitions
}

func (im *importer) detach(k *kafkaTable) {
	im.addStatement("DETACH TABLE %s%s PERMANENTLY SYNC", sqltext.TableName(k.Name), k.OnCluster)
}

// enableDeduplication adds an ALTER for each table that lacks one of the advised settings, from name on through all the
// views that it triggers. Tables that the files do not show are left to table.prepare. path holds the tables that led
// to name, so that a cycle of views ends.
func (im *importer) enableDeduplication(k *kafkaTable, name dbname.Table, path []dbname.Table) {
	if slices.Contains(path, name) {
		return
	}
	path = append(path, name)
	t := im.catalog.Find(name)
	switch {
	case t != nil && t.Target.Name != "":
		im.enableDeduplication(k, t.Target, path)
		return
	case t == nil, t.Engine == "", t.Engine == "Distributed", t.Query != nil:
		k.Config["table.prepare"] = "true"
	default:
		im.addMissingSettings(name, t)
	}
	for _, view := range im.catalog.ViewsOf(name) {
		im.enableDeduplication(k, view.Name, path)
	}
}
