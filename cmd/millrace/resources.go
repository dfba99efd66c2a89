package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"millrace/connectors"
	"millrace/worker/api"
)

// kind is a type of resource that apply and export handle. A document names its kind under "kind". Without that
// key, it is a connector.
type kind struct {
	name string
	// read makes a resource of a document whose "kind" has been removed.
	read func(document *yaml.Node) (resource, error)
	// list returns all that a cluster has, with secrets hidden.
	list func(ctx context.Context, c *invocation) ([]resource, error)
}

// kinds are in the order in which they are applied.
func kinds() []kind {
	return []kind{
		{name: "connector", read: readConnector, list: exportConnectors},
		{name: "pipe", read: readPipe, list: exportPipes},
	}
}

// resource is a connector or a pipe. Encoding it as YAML or JSON gives a document that reads back as the same.
type resource interface {
	name() string
	// check says what store would do. With thorough it may take longer to find more.
	check(ctx context.Context, c *invocation, thorough bool) (api.ConfigDiff, error)
	store(ctx context.Context, c *invocation, exists bool) error
}

// entry is a resource with its kind.
type entry struct {
	kind string
	resource
}

// readEntries reads files, folders of them, or stdin for "-".
func readEntries(paths []string, stdin io.Reader) (entries []entry, err error) {
	type resourceID struct{ kind, name string }
	fileOf := map[resourceID]string{}
	files, err := expandFolders(paths)
	for _, file := range files {
		found, fileErr := readFile(file, stdin)
		for _, e := range found {
			id := resourceID{kind: e.kind, name: e.name()}
			if first, twice := fileOf[id]; twice {
				fileErr = errors.Join(fileErr, fmt.Errorf("%s %s is in %s too; keep one", e.kind, e.name(), first))
			}
			fileOf[id] = file
		}
		entries = append(entries, found...)
		if fileErr != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", file, fileErr))
		}
	}
	if err == nil && len(entries) == 0 {
		err = fmt.Errorf("%s holds no connector; a folder's files must end in .yaml, .yml or .json",
			strings.Join(paths, ", "))
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return kindIndex(a.kind) - kindIndex(b.kind) })
	linkPipes(entries)
	return entries, err
}

func kindIndex(name string) int {
	return slices.IndexFunc(kinds(), func(k kind) bool { return strings.EqualFold(k.name, name) })
}

// expandFolders replaces each folder with the YAML and JSON files in it, at any depth.
func expandFolders(paths []string) (files []string, err error) {
	for _, path := range paths {
		if info, err := os.Stat(path); err != nil || !info.IsDir() {
			files = append(files, path)
			continue
		}
		walkErr := fs.WalkDir(os.DirFS(path), ".", func(name string, d fs.DirEntry, err error) error {
			// Hidden files are editors' backups, or the second copy that Kubernetes mounts of a ConfigMap.
			hidden := name != "." && strings.HasPrefix(filepath.Base(name), ".")
			extension := strings.ToLower(filepath.Ext(name))
			switch {
			case err != nil:
			case hidden && d.IsDir():
				return fs.SkipDir
			case !hidden && !d.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, extension):
				files = append(files, filepath.Join(path, name))
			}
			return err
		})
		err = errors.Join(err, walkErr)
	}
	return files, err
}

func readFile(path string, stdin io.Reader) (entries []entry, err error) {
	if strings.EqualFold(filepath.Ext(path), ".properties") {
		return nil, errors.New("turn it into YAML first, with `millrace import`")
	}
	var text []byte
	if path == "-" {
		text, err = io.ReadAll(stdin)
	} else {
		text, err = os.ReadFile(path)
	}
	if err != nil {
		// The caller adds the path, so leave out the one that the error has.
		return nil, cmp.Or(errors.Unwrap(err), err)
	}
	documents, err := connectors.ReadDocuments(text)
	for _, document := range documents {
		for _, item := range itemsOf(document) {
			e, err := readEntry(item)
			if err != nil {
				return nil, err
			}
			entries = append(entries, e)
		}
	}
	return entries, err
}

// itemsOf splits a list, or the reply of GET /connectors?expand=info, into its items. Any other document is one item.
func itemsOf(document *yaml.Node) (items []*yaml.Node) {
	if document.Kind == yaml.SequenceNode {
		return document.Content
	}
	var expanded map[string]struct{ Info yaml.Node }
	if document.Decode(&expanded) != nil {
		return []*yaml.Node{document}
	}
	for _, name := range slices.Sorted(maps.Keys(expanded)) {
		info := expanded[name].Info
		if info.Kind != yaml.MappingNode {
			return []*yaml.Node{document}
		}
		items = append(items, &info)
	}
	return items
}

func readEntry(document *yaml.Node) (entry, error) {
	k := kinds()[0]
	if named := removeKey(document, "kind"); named != nil {
		i := kindIndex(named.Value)
		if i < 0 {
			return entry{}, fmt.Errorf("line %d: the kind %q is unknown; leave it out for a connector", named.Line, named.Value)
		}
		k = kinds()[i]
	}
	r, err := k.read(document)
	return entry{kind: k.name, resource: r}, err
}

// removeKey removes a key from a mapping, and returns its value or nil.
func removeKey(mapping *yaml.Node, key string) *yaml.Node {
	for i := 0; mapping.Kind == yaml.MappingNode && i < len(mapping.Content); i += 2 {
		if value := mapping.Content[i+1]; mapping.Content[i].Value == key {
			mapping.Content = slices.Delete(mapping.Content, i, i+2)
			return value
		}
	}
	return nil
}
