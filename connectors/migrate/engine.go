package migrate

import (
	"fmt"
	"slices"
	"strings"

	"millrace/internal/dbname"
)

// window makes a table that is not replicated remember the tokens of its blocks.
const window = "non_replicated_deduplication_window = 10000"

// virtualColumn is a column of the Kafka engine that its statement does not list.
type virtualColumn struct {
	name, typ string
	// from is the part of the record that holds its value, as column.NAME.from spells it.
	from string
}

var virtualColumns = []virtualColumn{
	{"_topic", "LowCardinality(String)", "topic"}, {"_key", "String", "key"}, {"_offset", "UInt64", "offset"}, {"_partition", "UInt64", "partition"},
	{"_timestamp", "Nullable(DateTime)", "timestamp"}, {"_timestamp_ms", "Nullable(DateTime64(3))", "timestamp"},
	{"_headers.name", "Array(String)", "headers"}, {"_headers.value", "Array(String)", "headers"},
}

// hidden returns the definitions that keep the column out of SELECT *, as a virtual one is. The
// connector feeds the first, which is named fed, and the second takes its value.
func (v virtualColumn) hidden() (fed string, definitions []string) {
	fed = "_record" + strings.ReplaceAll(v.name, ".", "_")
	typ, value := v.typ, quoteName(fed)
	switch v.name {
	case "_headers.name":
		typ, value = "Map(String, String)", "mapKeys("+value+")"
	case "_headers.value":
		typ, value = "Map(String, String)", "mapValues("+value+")"
	}
	return fed, []string{quoteName(fed) + " " + typ + " EPHEMERAL", quoteName(v.name) + " " + v.typ + " MATERIALIZED " + value}
}

// queue is a Kafka engine table on its way to a connector.
type queue struct {
	*table
	*translator
	views []*table
	// whole names the column that takes each row whole, if the format has one.
	whole string
}

func (im *importer) engines() {
	im.checkViews()
	var done []queue
	for _, t := range im.catalog.tables {
		if t.engine != "Kafka" {
			continue
		}
		q := queue{table: t, translator: newTranslator(map[string]string{}), views: im.catalog.viewsOf(t.name)}
		if len(q.views) == 0 {
			im.note("%s is left as it is: no materialized view in these files reads it.", t.name)
			continue
		}
		im.readEngine(&q)
		for _, part := range append([]*table{t}, q.views...) {
			if part.detached {
				q.refuse("DETACH", "%s is detached by a later statement; remove that statement, or both if it is no longer used", part.name)
			}
		}
		// Tables of one group share its partitions, but connectors would each load them all.
		if i := slices.IndexFunc(done, q.sharesGroup); i >= 0 {
			if q.Config["topics"] != done[i].Config["topics"] || q.work() != done[i].work() {
				q.refuse("kafka_group_name", "%s reads a topic in the same group, for other views; give each its own group", done[i].name)
			}
			im.detach(q)
			im.note("%s shares a group with %s, whose connector does the work of both.", t.name, done[i].name)
			im.fail(t.place+": "+t.name.String(), q.Problems)
			continue
		}
		done = append(done, q)
		if !im.loadDirectly(q) {
			im.loadThroughNull(q)
		}
		for _, view := range q.views {
			im.prepare(q, view.name, nil)
		}
		im.add(t.name, q.translator, t.place+": "+t.name.String())
	}
}

// checkViews reports each view whose source the files lack. If that is a Kafka table under another
// name, the view would get no more rows.
func (im *importer) checkViews() {
	for _, view := range im.catalog.tables {
		if view.source.Name == "" || im.catalog.find(view.source) != nil {
			continue
		}
		i := slices.IndexFunc(im.catalog.tables, func(t *table) bool {
			return t.engine == "Kafka" && (strings.EqualFold(t.name.Name, view.source.Name) || view.query.mentions(t.name.Name))
		})
		if i < 0 {
			im.note("%s: %s is left as it is: it reads %s, which is not in these files.", view.place, view.name, view.source)
			continue
		}
		im.fail(view.place, []Problem{{view.name.String(), fmt.Sprintf("it reads %s, which is not in these files, though the Kafka table %s is; "+
			"write the name in full, set --database, or give that table too", view.source, im.catalog.tables[i].name)}})
	}
}

func (q queue) sharesGroup(other queue) bool {
	same := func(key string) bool { return q.Config[key] == other.Config[key] }
	topics := strings.Split(other.Config["topics"], ",")
	return same("kafka.brokers") && same("kafka.group") && same("topics.regex") &&
		slices.ContainsFunc(strings.Split(q.Config["topics"], ","), func(topic string) bool { return slices.Contains(topics, topic) })
}

// work says what the views do, whatever the table is called.
func (q queue) work() string {
	var views []string
	for _, view := range q.views {
		views = append(views, view.sink.String()+" "+strings.ReplaceAll(view.query.String(), q.name.Name, ""))
	}
	return fmt.Sprint(slices.Sorted(slices.Values(views)))
}

func (im *importer) detach(q queue) {
	im.statement("DETACH TABLE %s%s PERMANENTLY SYNC", tableSQL(q.name), q.cluster)
}

// loadThroughNull puts a Null table in the queue's place. Views follow a name, so they all go on as they are.
func (im *importer) loadThroughNull(q queue) {
	var columns []string
	for _, c := range q.columns {
		columns = append(columns, c.String())
	}
	mentioned := func(name string) bool {
		root, _, _ := strings.Cut(name, ".")
		_, declared := q.column(name)
		return !declared && slices.ContainsFunc(q.views, func(v *table) bool { return v.query.mentions(name) || v.query.mentions(root) })
	}
	add := func(name string, definitions ...string) {
		columns = append(columns, definitions...)
		if strings.HasPrefix(q.Config["format"], serverFormat) {
			q.refuse("kafka_format", "a view reads %s, which cannot be filled in a format that only the server parses", name)
		}
	}
	selectsAll := slices.ContainsFunc(q.views, func(v *table) bool { return v.query.selectsAll() })
	for _, virtual := range virtualColumns {
		switch {
		case !mentioned(virtual.name):
		case selectsAll:
			fed, definitions := virtual.hidden()
			q.Config["column."+fed+".from"] = virtual.from
			add(virtual.name, definitions...)
		default:
			add(virtual.name, quoteName(virtual.name)+" "+virtual.typ)
		}
	}
	// The first two exist with kafka_handle_error_mode = 'stream'. All are MATERIALIZED, or a
	// message's field of that name would fill them.
	for _, constant := range [][2]string{{"_error", ""}, {"_raw_message", ""}, {"_table", q.name.Name}} {
		if name, value := constant[0], constant[1]; mentioned(name) {
			add(name, quoteName(name)+" String MATERIALIZED "+quoteWith("'", value))
		}
	}
	// The engine gives such a column the message's field.
	for _, c := range q.columns {
		if isVirtual(c.name) && c.name != q.whole && !c.derived() {
			q.set("column."+c.name+".from", "$"+fieldStep(c.name), c.name)
		}
	}
	if slices.ContainsFunc(q.views, func(v *table) bool { return v.altered }) {
		q.refuse("ALTER", "a view of it is changed by a later statement; give the output of SHOW CREATE for that view")
	}
	q.aim(q.name)
	im.statement("DROP TABLE IF EXISTS %s%s SYNC", tableSQL(q.name), q.cluster)
	im.statement("CREATE TABLE %s%s\n(\n    %s\n)\nENGINE = Null", tableSQL(q.name), q.cluster, strings.Join(columns, ",\n    "))
}

func (t *translator) aim(name dbname.Table) {
	t.Config["clickhouse.database"], t.Config["clickhouse.table"] = name.Database, name.Name
}

// prepare gives a window to each table at and after name that needs one. What the files do not
// show is left to table.prepare.
func (im *importer) prepare(q queue, name dbname.Table, above []dbname.Table) {
	t := im.catalog.find(name)
	switch {
	case slices.Contains(above, name):
		return
	case t == nil, t.engine == "", t.engine == "Distributed", t.query != nil:
		if t != nil && t.sink.Name != "" {
			im.prepare(q, t.sink, append(above, name))
			return
		}
		q.Config["table.prepare"] = "true"
	case strings.HasSuffix(t.engine, "MergeTree") && !strings.HasPrefix(t.engine, "Replicated") && !strings.HasPrefix(t.engine, "Shared"):
		if len(t.settings["non_replicated_deduplication_window"]) < len("10000") {
			im.preparations = append(im.preparations, fmt.Sprintf("ALTER TABLE %s%s MODIFY SETTING %s", tableSQL(name), t.cluster, window))
		}
	}
	for _, view := range im.catalog.viewsOf(name) {
		im.prepare(q, view.name, append(above, name))
	}
}
