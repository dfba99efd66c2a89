// Package migrate turns the files of other loaders into connectors, SQL and worker defaults, for `millrace import`.
// It reads the SQL of Kafka engine tables, Tinybird's files and Kafka Connect's properties, and contacts no server.
package migrate

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"millrace/connectors/migrate/connect"
	"millrace/connectors/migrate/ddl"
	"millrace/connectors/migrate/translate"
	"millrace/internal/dbname"
)

// File is one input of Import. The extension of its name says what it is. A file with an unknown extension is SQL.
type File struct{ Name, Text string }

// ImportOptions supply what the files do not say.
type ImportOptions struct {
	// URL becomes each connector's clickhouse.url, unless it is empty.
	URL string
	// Database is the database of the tables whose names have none.
	Database string
}

// Imported is what replaces the pipeline that the files describe.
type Imported struct {
	// Connectors holds each config, by the connector's name.
	Connectors map[string]map[string]string
	// SQL is to be run in order, before the connectors are applied.
	SQL []string
	// Defaults are for the workers' --defaults.
	Defaults map[string]string
	// Notes say what the user should know, or has to do by hand.
	Notes []string
}

type importer struct {
	ImportOptions
	Imported
	catalog ddl.Catalog
	// included holds the files that other files refer to, by their names without a folder.
	included map[string]string
	// preparations are statements that do not disturb the old pipeline, so they run before those that end it.
	preparations []string
	// variables are the environment variables that stand in for secrets which the files do not hold.
	variables []string
	err       error
}

var lineBreaks = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Import translates all the files together. Its error lists everything that keeps it from doing so.
func Import(files []File, o ImportOptions) (Imported, error) {
	im := &importer{ImportOptions: o, included: map[string]string{}}
	im.Connectors = map[string]map[string]string{}
	var datasources []File
	for _, f := range files {
		f.Text = lineBreaks.Replace(strings.TrimPrefix(f.Text, "\uFEFF"))
		switch strings.ToLower(path.Ext(f.Name)) {
		case ".connection", ".incl", ".proto":
			im.included[path.Base(f.Name)] = f.Text
		case ".datasource":
			datasources = append(datasources, f)
		case ".properties":
			im.readProperties(f)
		case ".pipe":
			im.note("%s is passed over: pipes are not imported.", path.Base(f.Name))
		case ".json", ".yaml", ".yml":
			im.fail(f.Name, "not imported", "millrace apply -f takes a connector's config as it is")
		default:
			im.readSQL(f)
		}
	}
	// If a statement could not be read, the catalog is incomplete, and errors about what it lacks would mislead.
	if im.err == nil {
		im.importKafkaTables()
	}
	for _, f := range datasources {
		im.importDatasource(f)
	}
	if im.err == nil && len(im.Connectors)+len(im.SQL)+len(im.Defaults) == 0 {
		const nothing = "the files hold no Kafka engine table with a view, no .datasource and no worker properties"
		im.err = errors.New(strings.Join(append(im.Notes, nothing), "\n"))
	}
	im.noteVariables()
	im.noteMissingURL()
	im.SQL = append(sortedSet(im.preparations), im.SQL...)
	return im.Imported, im.err
}

func sortedSet(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }

// noteVariables lists the environment variables that the connectors ended up using.
func (im *importer) noteVariables() {
	configs := fmt.Sprint(im.Connectors)
	isUnused := func(name string) bool { return !strings.Contains(configs, "${env:"+name+"}") }
	if used := slices.DeleteFunc(sortedSet(im.variables), isUnused); len(used) > 0 {
		im.note("Set these variables on every worker: %s.", strings.Join(used, ", "))
	}
}

func (im *importer) noteMissingURL() {
	for _, config := range im.Connectors {
		if im.URL == "" && !connect.IsSinkConfig(config) {
			im.note("The connectors take clickhouse.url and the login from the workers' --defaults; or add them to the files.")
			return
		}
	}
}

// addConnector names a connector after its table, and after the database too if that name is taken.
func (im *importer) addConnector(table dbname.Table, t *translate.Translator, where string) {
	name := strings.ReplaceAll(table.Name, "/", "_")
	if im.Connectors[name] != nil && table.Database != "" {
		name = strings.ReplaceAll(table.Database, "/", "_") + "." + name
	}
	if im.Connectors[name] != nil {
		t.Refuse("name", "another file gives a connector named %s too", name)
	}
	if !connect.IsSinkConfig(t.Config) {
		t.Set("clickhouse.url", im.URL, "")
	}
	im.Connectors[name] = t.Config
	im.failEach(where, t.Problems)
}

// setTable has a connector load one table.
func setTable(config map[string]string, table dbname.Table) {
	config["clickhouse.database"] = table.Database
	config["clickhouse.table"] = table.Name
}

func (im *importer) addStatement(format string, args ...any) {
	if sql := fmt.Sprintf(format, args...); !slices.Contains(im.SQL, sql) {
		im.SQL = append(im.SQL, sql)
	}
}

// secretReference returns a reference to an environment variable, for a secret that the files do not hold.
func (im *importer) secretReference(name string) string {
	name = "MILLRACE_SECRET_" + name
	im.variables = append(im.variables, name)
	return "${env:" + name + "}"
}

func (im *importer) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(im.Notes, note) {
		im.Notes = append(im.Notes, note)
	}
}

// fail adds a line to the import's error. where is a file, and subject is a key or a statement in it.
func (im *importer) fail(where, subject, message string) {
	im.err = errors.Join(im.err, fmt.Errorf("%s: %s: %s", where, subject, message))
}

func (im *importer) failEach(where string, problems []translate.Problem) {
	for _, p := range problems {
		im.fail(where, p.Key, p.Message)
	}
}

// baseName returns a file's name without its folder and extension.
func (f File) baseName() string { return strings.TrimSuffix(path.Base(f.Name), path.Ext(f.Name)) }
