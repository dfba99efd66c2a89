package migrate

import (
	"maps"
	"slices"
	"strings"

	"millrace/connectors/mapping"
)

// copied returns, for a view that only copies, the source of each column that it gives.
func (q queue) copied(view *table) (sources map[string]string, only bool) {
	query := view.query
	if n := len(query); query.at(n - 2).is("COMMENT") {
		query = query[:n-2]
	}
	from := query.from(query.find("FROM") + 1)
	if _, rest := from.dotted(); !query.at(0).is("SELECT") || !from.at(0).isName() || len(rest) > 0 {
		return nil, false
	}
	sources = map[string]string{}
	for _, item := range query[1:query.find("FROM")].split() {
		switch source, rest := item.dotted(); {
		case len(item) == 1 && item[0].is("*"):
			for _, c := range q.columns {
				if !c.derived() {
					sources[c.name] = c.name
				}
			}
		case item[0].isName() && len(rest) == 0:
			sources[source] = source
		case item[0].isName() && len(rest) == 2 && rest[0].is("AS"):
			sources[rest[1].text] = source
		default:
			return nil, false
		}
	}
	// In ClickHouse an alias hides the column of its name.
	for _, source := range sources {
		if hiding, ok := sources[source]; ok && hiding != source {
			return nil, false
		}
	}
	return sources, true
}

// recordSources are the virtual columns that column.NAME.from can give another name.
var recordSources = map[string]string{"_topic": "topic", "_key": "key", "_offset": "offset", "_partition": "partition"}

func isVirtual(name string) bool {
	return slices.ContainsFunc(virtualColumns, func(v virtualColumn) bool { return v.name == name })
}

// directKeys returns the keys with which the target gets what the view gave it, if there are any.
func (q queue) directKeys(target *table, sources map[string]string) (keys map[string]string, ok bool) {
	keys, dropped := map[string]string{}, []string{"drop"}
	for name, source := range sources {
		to, present := target.column(name)
		from, inMessage := q.column(source)
		switch {
		case !present, to.derived(), inMessage && (!to.holds(from) || isVirtual(name)):
			return nil, false
		case inMessage && source == q.whole:
			keys["column."+name+".from"] = q.Config["column."+source+".from"]
		case inMessage && name != source && !strings.Contains(source, "."):
			keys["column."+name+".from"] = "$" + fieldStep(source)
		case recordSources[source] != "" && name != source:
			keys["column."+name+".from"] = recordSources[source]
		case name != source, !inMessage && !isVirtual(name), name == "_timestamp" && strings.Contains(to.typ.String(), "DateTime64"):
			return nil, false
		}
	}
	// A column that the view leaves to its default must not start to take a field of its name.
	for _, c := range target.columns {
		if _, given := sources[c.name]; given || c.derived() {
			continue
		}
		if !q.canDrop(c.name, sources) {
			return nil, false
		}
		if q.mayHaveField(c.name) {
			dropped = append(dropped, exactField(c.name))
		}
	}
	if len(dropped) > 1 {
		keys["reshape.1"] = mapping.JoinWords(dropped...)
	}
	sameOrder := slices.EqualFunc(q.columns, target.columns, func(a, b columnDef) bool { return a.name == b.name })
	if strings.HasPrefix(q.Config["format"], serverFormat) || q.Config["format.columns"] == mapping.TableOrder {
		return keys, sameOrder && len(keys) == 0
	}
	return keys, q.Config["fields.unknown"] == "" || sameOrder && len(keys) == 0
}

// canDrop reports whether a drop would keep a column empty, and take nothing from those that the view fills.
func (q queue) canDrop(name string, sources map[string]string) bool {
	// In Protobuf a_b also stands for a nested field, and a drop must name one that the schema has.
	if isVirtual(name) || q.whole != "" || strings.Contains(name, ".") || q.Config["format"] == "protobuf" {
		return false
	}
	for _, source := range sources {
		if root, _, _ := strings.Cut(source, "."); strings.EqualFold(root, name) {
			return false
		}
	}
	return true
}

// mayHaveField is false only where the format names all the fields of a row.
func (q queue) mayHaveField(name string) bool {
	cells := q.Config["format.columns"]
	return cells == "" || cells == mapping.TableOrder || slices.ContainsFunc(strings.Split(cells, ","), func(cell string) bool { return strings.EqualFold(cell, name) })
}

// loadDirectly aims the connector at the target of a lone view that only copies.
func (im *importer) loadDirectly(q queue) bool {
	view := q.views[0]
	target := im.catalog.find(view.sink)
	sources, only := q.copied(view)
	if len(q.views) > 1 || !only || view.altered || view.sink.Name == "" {
		return false
	}
	if target == nil {
		im.note("With the CREATE TABLE of %s among the files, it might be loaded without a view.", view.sink)
		return false
	}
	keys, ok := q.directKeys(target, sources)
	if !ok || target.altered {
		return false
	}
	delete(q.Config, "column."+q.whole+".from")
	maps.Copy(q.Config, keys)
	q.aim(target.name)
	im.detach(q)
	return true
}
