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

	"millrace/connectors"
	"millrace/connectors/migrate"
)

// The names of what import writes into its folder.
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
		Long: "Import reads Kafka engine tables with their views (.sql), " +
			"Tinybird's .datasource and .connection files, and a\n" +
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
	cmd.Flags().StringVar(&options.URL, "clickhouse", "",
		"the connectors' clickhouse.url, unless the workers' defaults have it")
	cmd.Flags().StringVar(&options.Database, "database", "default", "the database of tables whose names have none")
	return cmd
}

// readImports reads each file that is named, and those in a folder whose kind is known.
func readImports(o output, paths []string, outDir string) (files []migrate.File, err error) {
	known := []string{".sql", ".proto", ".datasource", ".connection", ".incl", ".pipe", ".properties"}
	out, _ := os.Stat(outDir) // nil before the first import
	for _, root := range paths {
		walkErr := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err != nil {
				return err
			}
			// What the command line names is always read.
			found := path != root
			hidden := found && strings.HasPrefix(entry.Name(), ".")
			switch {
			case entry.IsDir():
				info, _ := os.Stat(path)
				if hidden || (found && os.SameFile(info, out)) {
					return fs.SkipDir
				}
				return nil
			case hidden:
				return nil
			case found && !slices.Contains(known, strings.ToLower(filepath.Ext(path))):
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
		})
		err = errors.Join(err, walkErr)
	}
	return files, err
}

// writeImported writes the files, unless that would overwrite one with other content, and prints the next steps.
func writeImported(o output, dir string, imported migrate.Imported) error {
	files, err := importedFiles(imported)
	names := slices.Sorted(maps.Keys(files))
	for _, name := range names {
		path := filepath.Join(dir, name)
		if old, readErr := os.ReadFile(path); readErr == nil && !bytes.Equal(old, files[name]) {
			err = errors.Join(err, fmt.Errorf("%s exists and differs; remove it, or choose another --out", path))
		}
	}
	if err != nil {
		return err
	}
	for _, name := range names {
		path := filepath.Join(dir, name)
		// Only the owner may read the files, since they hold any passwords that their sources did.
		if err := writeFile(path, files[name], 0o600); err != nil {
			return err
		}
		o.printf("wrote %s", path)
	}
	for _, note := range imported.Notes {
		o.note("Note: %s", note)
	}
	o.printf("Next:")
	if files[importedDefaults] != nil {
		o.printf("  millrace worker --defaults %s", filepath.Join(dir, importedDefaults))
	}
	if files[importedSQL] != nil {
		o.printf("  clickhouse-client --queries-file %s", filepath.Join(dir, importedSQL))
	}
	if len(imported.Connectors) > 0 {
		o.printf("  millrace apply -f %s", filepath.Join(dir, importedConnectors))
	}
	return nil
}

// importedFiles returns the content of each file to write, by its path in the output folder.
func importedFiles(imported migrate.Imported) (files map[string][]byte, err error) {
	files = map[string][]byte{}
	for name, config := range imported.Connectors {
		path := filepath.Join(importedConnectors, name+".yaml")
		if files[path], err = encodeYAML(connectorFile{Name: name, Config: config}); err != nil {
			return nil, err
		}
	}
	if len(imported.Defaults) > 0 {
		if files[importedDefaults], err = encodeYAML(imported.Defaults); err != nil {
			return nil, err
		}
	}
	if len(imported.SQL) > 0 {
		files[importedSQL] = []byte(strings.Join(imported.SQL, ";\n\n") + ";\n")
	}
	return files, err
}
