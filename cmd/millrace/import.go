package main

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"

	"millrace/connectors"
	"millrace/connectors/migrate"
)

const (
	importedConnectors = "connectors"
	importedSQL        = "setup.sql"
	importedDefaults   = "defaults.yaml"
)

func newImportCommand() *cobra.Command {
	var options migrate.ImportOptions
	var dir string
	cmd := &cobra.Command{
		Use:   "import FILE...",
		Short: "Turn Kafka engine SQL, Tinybird files or Connect worker properties into Millrace's files",
		Long: "Import reads Kafka engine tables with their views (.sql), Tinybird's .datasource and .connection files, and a\n" +
			"Connect worker's .properties, or folders of them. It writes connector files, the SQL to run before you apply\n" +
			"them, and a file for --defaults. It contacts no server.",
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, paths []string) error {
			o := output{out: cmd.OutOrStdout(), notes: cmd.ErrOrStderr()}
			files, err := readImports(o, paths, dir)
			if err != nil {
				return err
			}
			imported, err := migrate.Import(files, options)
			if err != nil {
				return err
			}
			return writeImported(o, dir, imported)
		},
	}
	cmd.Flags().StringVar(&dir, "out", "imported", "the folder to write to")
	cmd.Flags().StringVar(&options.URL, "clickhouse", "", "the connectors' clickhouse.url, unless the workers' defaults have it")
	cmd.Flags().StringVar(&options.Database, "database", "default", "the database of tables whose names have none")
	return cmd
}

// readImports reads each file that is named, and those in a folder whose kind is known.
func readImports(o output, paths []string, outDir string) (files []migrate.File, err error) {
	known := []string{".sql", ".proto", ".datasource", ".connection", ".incl", ".pipe", ".properties"}
	out, _ := os.Stat(outDir) // nil before the first import
	for _, root := range paths {
		err = errors.Join(err, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			switch info, _ := os.Stat(path); {
			case err != nil:
				return err
			case entry.IsDir() && path != root && (strings.HasPrefix(entry.Name(), ".") || os.SameFile(info, out)):
				return fs.SkipDir
			case entry.IsDir(), path != root && strings.HasPrefix(entry.Name(), "."):
				return nil
			case path != root && !slices.Contains(known, strings.ToLower(filepath.Ext(path))):
				o.note("Note: %s is passed over; to read it as SQL, name it on the command line.", path)
				return nil
			}
			text, err := os.ReadFile(path)
			if err != nil {
				return err
			}
			if err := connectors.CheckText(text); err != nil {
				return fmt.Errorf("%s: %w", path, err)
			}
			files = append(files, migrate.File{Name: filepath.ToSlash(path), Text: string(text)})
			return nil
		}))
	}
	return files, err
}

func writeImported(o output, dir string, imported migrate.Imported) error {
	files, err := importedFiles(imported)
	names := slices.Sorted(maps.Keys(files))
	for _, name := range names {
		if old, readErr := os.ReadFile(filepath.Join(dir, name)); readErr == nil && !bytes.Equal(old, files[name]) {
			err = errors.Join(err, fmt.Errorf("%s exists and differs; remove it, or choose another --out", filepath.Join(dir, name)))
		}
	}
	if err != nil {
		return err
	}
	for _, name := range names {
		// The files hold whatever passwords their sources did.
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, files[name], 0o600)); err != nil {
			return err
		}
		o.say("wrote %s", path)
	}
	for _, note := range imported.Notes {
		o.note("Note: %s", note)
	}
	o.say("Next:")
	if files[importedDefaults] != nil {
		o.say("  millrace worker --defaults %s", filepath.Join(dir, importedDefaults))
	}
	if files[importedSQL] != nil {
		o.say("  clickhouse-client --queries-file %s", filepath.Join(dir, importedSQL))
	}
	if len(imported.Connectors) > 0 {
		o.say("  millrace apply -f %s", filepath.Join(dir, importedConnectors))
	}
	return nil
}

func importedFiles(imported migrate.Imported) (files map[string][]byte, err error) {
	files = map[string][]byte{}
	add := func(name string, content any) {
		var text bytes.Buffer
		encoder := yaml.NewEncoder(&text)
		encoder.SetIndent(2)
		err = errors.Join(err, encoder.Encode(content), encoder.Close())
		files[name] = text.Bytes()
	}
	for name, config := range imported.Connectors {
		add(filepath.Join(importedConnectors, name+".yaml"), struct {
			Name   string
			Config map[string]string
		}{name, config})
	}
	if len(imported.Defaults) > 0 {
		add(importedDefaults, imported.Defaults)
	}
	if len(imported.SQL) > 0 {
		files[importedSQL] = []byte(strings.Join(imported.SQL, ";\n\n") + ";\n")
	}
	return files, err
}
