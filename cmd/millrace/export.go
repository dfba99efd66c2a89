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
	return connectorCommand(cmd, func(ctx context.Context, c *client, names []string) error {
		entries, err := listEntries(ctx, c, names)
		if err != nil {
			return err
		}
		all := []resource{}
		for _, e := range entries {
			text, err := e.encode(output{json: c.json})
			switch {
			case err != nil:
			case *dir != "":
				err = e.write(c.output, *dir, text)
			case !c.json:
				_, err = fmt.Fprintf(c.out, "---\n%s", text)
			}
			if all = append(all, e.resource); err != nil {
				return err
			}
			if bytes.Contains(text, []byte(connectors.Hidden)) {
				c.note("The secrets of %s %s are written as %s. This cluster keeps them on apply; for another, fill them in, or use ${env:...} or ${file:...}.",
					e.kind, e.name(), connectors.Hidden)
			}
		}
		if *dir != "" {
			return c.done("Files written to %s: %d", *dir, len(entries))
		}
		return c.show(all, func() {})
	})
}

// listEntries returns the resources with the given names, or all.
func listEntries(ctx context.Context, c *client, names []string) (entries []entry, err error) {
	for _, k := range kinds() {
		resources, err := k.list(ctx, c)
		if err != nil {
			return nil, err
		}
		for _, r := range resources {
			if len(names) == 0 || slices.Contains(names, r.name()) {
				entries = append(entries, entry{k.name, r})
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

func (e entry) encode(o output) (_ []byte, err error) {
	var text bytes.Buffer
	o.out = &text
	jsonErr := o.show(e.resource, func() {
		encoder := yaml.NewEncoder(&text)
		encoder.SetIndent(2)
		err = errors.Join(encoder.Encode(e.resource), encoder.Close())
	})
	return text.Bytes(), errors.Join(err, jsonErr)
}

func (e entry) write(o output, dir string, text []byte) error {
	// The kind in front keeps names apart, and none of them hidden.
	name := e.kind + "-" + url.QueryEscape(e.name())
	if len(name) > 200 {
		name = fmt.Sprintf("%.180s-%08x", name, crc32.ChecksumIEEE([]byte(name)))
	}
	extension := ".yaml"
	if o.json {
		extension = ".json"
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, name+extension), text, 0o644)
}
