package migrate

import (
	"maps"
	"slices"
	"strings"

	"millrace/connectors/format/formats"
	"millrace/connectors/migrate/ddl"
	"millrace/connectors/migrate/translate"
	"millrace/connectors/transform"
)

// loadDirectly has the connector load the view's target itself, if the Kafka table has one view and that only copies
// columns. It reports whether that was possible.
func (im *importer) loadDirectly(k *kafkaTable) bool {
	view := k.views[0]
	sources, onlyCopies := view.CopiedColumns(k.Table)
	if len(k.views) > 1 || !onlyCopies || view.Altered || view.Target.Name == "" {
		return false
	}
	target := im.catalog.Find(view.Target)
	if target == nil {
		im.note("With the CREATE TABLE of %s among the files, it might be loaded without a view.", view.Target)
		return false
	}
	keys, ok := k.directKeys(target, sources)
	if !ok || target.Altered {
		return false
	}
	delete(k.Config, "column."+k.wholeColumn+".from")
	maps.Copy(k.Config, keys)
	setTable(k.Config, target.Name)
	im.detach(k)
	return true
}

// directKeys returns the keys with which a connector gives the target the same rows as the view did, if there are
// such keys. sources holds the source column of each column that the view gives.
func (k *kafkaTable) directKeys(target *ddl.Table, sources map[string]string) (keys map[string]string, ok bool) {
	keys = map[string]string{}
	for name, source := range sources {
		if !k.addSourceKey(keys, target, name, source) {
			return nil, false
		}
	}
	// A column that the view left to its default must not start to take the message's field of the same name.
	var dropped []string
	for _, c := range target.Columns {
		if _, given := sources[c.Name]; given || c.IsComputed() {
			continue
		}
		if !k.canDrop(c.Name, sources) {
			return nil, false
		}
		if k.mayHaveField(c.Name) {
			dropped = append(dropped, translate.ExactField(c.Name))
		}
	}
	if len(dropped) > 0 {
		keys["reshape.1"] = transform.JoinWords(append([]string{"drop"}, dropped...)...)
	}
	// With these keys, how a message is read depends on the table's columns, so both tables must have the same ones.
	if k.ServerParses() || k.Config["format.columns"] == formats.TableOrder || k.Config["fields.unknown"] != "" {
		sameColumns := slices.EqualFunc(k.Columns, target.Columns, func(a, b ddl.Column) bool { return a.Name == b.Name })
		return keys, sameColumns && len(keys) == 0
	}
	return keys, true
}

// renamableVirtuals holds the column.NAME.from of each virtual column that can fill a column of another name.
var renamableVirtuals = map[string]string{
	"_topic": "topic", "_key": "key", "_offset": "offset", "_partition": "partition",
}

// addSourceKey adds the key, if one is needed, that fills the target's column name as the view's copy of source did.
// It reports false if no key can do that.
func (k *kafkaTable) addSourceKey(keys map[string]string, target *ddl.Table, name, source string) bool {
	to, exists := target.Column(name)
	from, inMessage := k.Column(source)
	key := "column." + name + ".from"
	switch {
	case !exists, to.IsComputed():
		return false
	case inMessage && (!to.StoresSameAs(from) || isVirtual(name)):
		return false
	case inMessage && source == k.wholeColumn:
		keys[key] = k.Config["column."+source+".from"]
	case inMessage && name != source && !strings.Contains(source, "."):
		keys[key] = "$" + translate.PathStep(source)
	case renamableVirtuals[source] != "" && name != source:
		keys[key] = renamableVirtuals[source]
	case name != source, !inMessage && !isVirtual(name):
		return false
	case name == "_timestamp" && strings.Contains(to.Type.String(), "DateTime64"):
		// The engine's _timestamp has whole seconds, but a connector would also store the milliseconds.
		return false
	}
	return true
}

// canDrop reports whether dropping a field would keep the column of that name empty, and take nothing from the columns
// that the view fills.
func (k *kafkaTable) canDrop(name string, sources map[string]string) bool {
	// In Protobuf, a_b may also stand for a nested field, and a drop may only name a field that the schema has.
	if isVirtual(name) || k.wholeColumn != "" || strings.Contains(name, ".") || k.Config["format"] == formats.Protobuf {
		return false
	}
	for _, source := range sources {
		if root, _, _ := strings.Cut(source, "."); strings.EqualFold(root, name) {
			return false
		}
	}
	return true
}

// mayHaveField reports whether a message may have a field. Only format.columns can rule that out.
func (k *kafkaTable) mayHaveField(name string) bool {
	listed := k.Config["format.columns"]
	if listed == "" || listed == formats.TableOrder {
		return true
	}
	return slices.ContainsFunc(strings.Split(listed, ","), func(cell string) bool { return strings.EqualFold(cell, name) })
}
