package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"net/url"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"

	"millrace/connectors"
)

func newExportCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "export [NAME...]", Short: "Write connectors and pipes as files that apply takes"}
	dir := cmd.Flags().StringP("output", "o", "", "a folder to write one file each into (default: all to stdout)")
	return connectorCommand(cmd, func(ctx context.Context, c *invocation, names []string) error {
		entries, err := listEntries(ctx, c, names)
		if err != nil {
			return err
		}
		all := []resource{}
		for _, e := range entries {
			if err := exportEntry(c.output, e, *dir); err != nil {
				return err
			}
			all = append(all, e.resource)
		}
		if *dir != "" {
			return c.done("Files written to %s: %d", *dir, len(entries))
		}
		return c.show(all, func() {})
	})
}

// exportEntry writes an entry to its file in dir. Without a dir it prints the entry as YAML, or leaves it to the
// caller to print all entries as one JSON array.
func exportEntry(o output, e entry, dir string) error {
	encode, extension := encodeYAML[resource], ".yaml"
	if o.json {
		encode, extension = encodeJSON[resource], ".json"
	}
	text, err := encode(e.resource)
	if err != nil {
		return err
	}
	switch {
	case dir != "":
		err = writeFile(filepath.Join(dir, fileName(e)+extension), text, 0o644)
	case !o.json:
		_, err = fmt.Fprintf(o.out, "---\n%s", text)
	}
	if err == nil && bytes.Contains(text, []byte(connectors.Hidden)) {
		o.note("The secrets of %s %s are written as %s. This cluster keeps them on apply; "+
			"for another, fill them in, or use ${env:...} or ${file:...}.", e.kind, e.name(), connectors.Hidden)
	}
	return err
}

// listEntries returns the resources with the given names, or all.
func listEntries(ctx context.Context, c *invocation, names []string) (entries []entry, err error) {
	for _, k := range kinds() {
		resources, err := k.list(ctx, c)
		if err != nil {
			return nil, err
		}
		for _, r := range resources {
			if len(names) == 0 || slices.Contains(names, r.name()) {
				entries = append(entries, entry{kind: k.name, resource: r})
			}
		}
	}
	for _, name := range names {
		if !slices.ContainsFunc(entries, func(e entry) bool { return e.name() == name }) {
			err = errors.Join(err, fmt.Errorf("nothing is named %s; see `millrace list`", name))
		}
	}
	return entries, err
}

// fileName returns the name of an entry's file, without its extension. It starts with the kind, so that a pipe and a
// connector may share a name, and so that a name which starts with a dot gives no hidden file.
func fileName(e entry) string {
	name := e.kind + "-" + url.QueryEscape(e.name())
	if len(name) > 200 {
		// File systems allow 255 bytes. The checksum keeps shortened names apart.
		return fmt.Sprintf("%.180s-%08x", name, crc32.ChecksumIEEE([]byte(name)))
	}
	return name
}

// writeFile writes a file, and creates its folder if that is missing.
func writeFile(path string, content []byte, mode os.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, content, mode)
}

func encodeYAML[T any](value T) ([]byte, error) {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	encodeErr := encoder.Encode(value)
	closeErr := encoder.Close()
	return text.Bytes(), errors.Join(encodeErr, closeErr)
}

func encodeJSON[T any](value T) ([]byte, error) {
	var text bytes.Buffer
	err := printJSON(&text, value)
	return text.Bytes(), err
}
