package migrate

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/magiconair/properties"

	"millrace/internal/dbname"
)

// File is one input of Import. Its name's extension says what it is; with none that is known, it is SQL.
type File struct{ Name, Text string }

// ImportOptions say what the files do not.
type ImportOptions struct {
	// URL, unless empty, is clickhouse.url. Database is that of tables whose names have none.
	URL, Database string
}

// Imported is what takes the place of the files.
type Imported struct {
	// Connectors holds each config, by the connector's name.
	Connectors map[string]map[string]string
	// SQL is to be run in order, before the connectors are applied.
	SQL      []string
	Defaults map[string]string
	Notes    []string
}

type importer struct {
	ImportOptions
	Imported
	catalog catalog
	// included holds the files that others refer to, by their names without a folder.
	included map[string]string
	// preparations change nothing for the old pipeline, so they come before the statements that end it.
	preparations, variables []string
	err                     error
}

var (
	errNoColumns = errors.New("it has no columns")
	lineBreaks   = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

// Import translates all the files together, or says all that keeps it from doing so.
func Import(files []File, o ImportOptions) (Imported, error) {
	im := &importer{ImportOptions: o, included: map[string]string{}, catalog: catalog{collections: map[string]map[string]string{}}}
	im.Connectors = map[string]map[string]string{}
	var sources []File
	for _, f := range files {
		f.Text = lineBreaks.Replace(strings.TrimPrefix(f.Text, "\uFEFF"))
		switch strings.ToLower(path.Ext(f.Name)) {
		case ".connection", ".incl", ".proto":
			im.included[path.Base(f.Name)] = f.Text
		case ".datasource":
			sources = append(sources, f)
		case ".properties":
			im.properties(f)
		case ".pipe":
			im.note("%s is passed over: pipes are not imported.", path.Base(f.Name))
		case ".json", ".yaml", ".yml":
			im.fail(f.Name, []Problem{{"not imported", "millrace apply -f takes a connector's config as it is"}})
		default:
			im.sql(f)
		}
	}
	// What is missing after a statement that could not be read would only mislead.
	if im.err == nil {
		im.engines()
	}
	for _, f := range sources {
		im.datasource(f)
	}
	if im.err == nil && len(im.Connectors)+len(im.SQL)+len(im.Defaults) == 0 {
		im.err = errors.New(strings.Join(append(im.Notes, "the files hold no Kafka engine table with a view, no .datasource and no worker properties"), "\n"))
	}
	written := fmt.Sprint(im.Connectors)
	im.variables = slices.DeleteFunc(im.variables, func(name string) bool { return !strings.Contains(written, "${env:"+name+"}") })
	if len(im.variables) > 0 {
		im.note("Set these variables on every worker: %s.", strings.Join(slices.Compact(slices.Sorted(slices.Values(im.variables))), ", "))
	}
	if o.URL == "" && slices.ContainsFunc(slices.Collect(maps.Values(im.Connectors)), func(c map[string]string) bool { return !IsConnect(c) }) {
		im.note("The connectors take clickhouse.url and the login from the workers' --defaults; or add them to the files.")
	}
	im.SQL = append(slices.Compact(slices.Sorted(slices.Values(im.preparations))), im.SQL...)
	return im.Imported, im.err
}

// sql takes in a file's statements. Each one is followed, noted as passed over, or an error.
func (im *importer) sql(f File) {
	all, err := statements(im.withoutRollbacks(f))
	if fault, ok := errors.AsType[*lineError](err); ok {
		im.fail(fmt.Sprintf("%s:%d", f.Name, fault.line), []Problem{{"SQL", fault.cause}})
	}
	im.catalog.database = im.Database
	var bystanders []string
	for _, ts := range all {
		place := fmt.Sprintf("%s:%d", f.Name, ts[0].line)
		switch err, second := im.catalog.run(ts, place), ts.swallowed(); {
		case second > 0 && !errors.Is(err, errNotUnderstood):
			im.fail(fmt.Sprintf("%s:%d", f.Name, second), []Problem{{"SQL", "a statement that is not understood seems to start here; " +
				"correct it, and end the one before it with a semicolon"}})
		case errors.Is(err, errBystander):
			bystanders = append(bystanders, fmt.Sprintf("%s at line %d", bystander.FindString(ts.start()), ts[0].line))
		case errors.Is(err, errUnknownTable), errors.Is(err, errViewExists):
			im.note("%s: %s is passed over: %v.", place, ts.start(), err)
		case err != nil:
			im.fail(place, []Problem{{fmt.Sprintf("%.80s", ts.start()), err.Error()}})
		}
	}
	if len(bystanders) > 0 {
		im.note("%s: passed over, since they define no table or materialized view: %s.", f.Name, strings.Join(bystanders, ", "))
	}
}

// properties reads the file of a Connect worker, or of a connector beside a standalone one.
func (im *importer) properties(f File) {
	loaded, err := (&properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}).LoadBytes([]byte(f.Text))
	if err != nil {
		im.fail(f.Name, []Problem{{"properties", err.Error()}})
		return
	}
	t := newTranslator(loaded.Map())
	switch {
	case IsConnect(t.in):
		t.Config = t.in
		im.add(dbname.Table{Name: cmp.Or(t.take("name"), strings.TrimSuffix(path.Base(f.Name), path.Ext(f.Name)))}, t, f.Name)
		return
	case strings.HasPrefix(t.in["connector.class"], `"`):
		t.refuse("connector.class", "in a .properties file, quotes are part of the value; remove them from each")
	case t.in["connector.class"] != "":
		t.refuse("connector.class", "%s is not the ClickHouse sink", t.in["connector.class"])
	case t.in["bootstrap.servers"] == "":
		t.refuse("bootstrap.servers", "is missing; is this the file of a Connect worker?")
	}
	t.refuseProviders()
	// A sink's consumer has the worker's brokers. The worker's own login is for the same ones.
	ownLogin := t.in["consumer.security.protocol"] != ""
	for _, key := range t.left("") {
		isLogin := key == "security.protocol" || strings.HasPrefix(key, "sasl.") || strings.HasPrefix(key, "ssl.") && key != "ssl.client.auth"
		if (key == "bootstrap.servers" || isLogin && !ownLogin) && t.in["consumer."+key] == "" {
			t.in["consumer."+key] = t.in[key]
		} else if IsConverterKey(key) {
			t.move(key, key)
		}
	}
	t.consumer("consumer.")
	maps.DeleteFunc(t.Config, func(_, value string) bool { return value == "" })
	if im.Defaults != nil && !maps.Equal(im.Defaults, t.Config) {
		t.refuse("properties", "they differ from those of an earlier file; import one worker's")
	}
	im.Defaults = t.Config
	im.fail(f.Name, t.Problems)
}

// add names a connector after its table, and after the database too where that is not enough.
func (im *importer) add(table dbname.Table, t *translator, where string) {
	name := strings.ReplaceAll(table.Name, "/", "_")
	if im.Connectors[name] != nil && table.Database != "" {
		name = strings.ReplaceAll(table.Database, "/", "_") + "." + name
	}
	if im.Connectors[name] != nil {
		t.refuse("name", "another file gives a connector named %s too", name)
	}
	if !IsConnect(t.Config) {
		t.set("clickhouse.url", im.URL, "")
	}
	im.Connectors[name] = t.Config
	im.fail(where, t.Problems)
}

func (im *importer) statement(format string, args ...any) {
	if sql := fmt.Sprintf(format, args...); !slices.Contains(im.SQL, sql) {
		im.SQL = append(im.SQL, sql)
	}
}

// secret returns a reference for a value that the files do not hold.
func (im *importer) secret(name string) string {
	name = "MILLRACE_SECRET_" + name
	im.variables = append(im.variables, name)
	return "${env:" + name + "}"
}

func (im *importer) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(im.Notes, note) {
		im.Notes = append(im.Notes, note)
	}
}

func (im *importer) fail(where string, problems []Problem) {
	for _, p := range problems {
		im.err = errors.Join(im.err, fmt.Errorf("%s: %s: %s", where, p.Key, p.Message))
	}
}
