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
	"millrace/worker"
)

// kind is a sort of thing that apply and export carry. A document names it under "kind", unless it
// is the first.
type kind struct {
	name string
	// read makes a resource of a document, less its "kind".
	read func(document *yaml.Node) (resource, error)
	// list returns all that a cluster has, with secrets hidden.
	list func(ctx context.Context, c *client) ([]resource, error)
}

// kinds are in the order in which they are applied.
func kinds() []kind {
	return []kind{
		{"connector", readConnector, listConnectors},
		{"pipe", readPipe, listPipes},
	}
}

// resource is one thing in a file. Encoded as YAML or JSON, it is the document that gives it.
type resource interface {
	name() string
	// check says what store would do. With thorough it may take longer to find more.
	check(ctx context.Context, c *client, thorough bool) (worker.Verdict, error)
	store(ctx context.Context, c *client, exists bool) error
}

// entry is a resource with its kind.
type entry struct {
	kind string
	resource
}

// readEntries reads files, folders of them, or stdin for "-".
func readEntries(paths []string, stdin io.Reader) (entries []entry, err error) {
	origins := map[[2]string]string{}
	files, err := expand(paths)
	for _, file := range files {
		found, fileErr := readFile(file, stdin)
		for _, e := range found {
			if first, twice := origins[[2]string{e.kind, e.name()}]; twice {
				fileErr = errors.Join(fileErr, fmt.Errorf("%s %s is in %s too; keep one", e.kind, e.name(), first))
			}
			origins[[2]string{e.kind, e.name()}] = file
		}
		if entries = append(entries, found...); fileErr != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", file, fileErr))
		}
	}
	if err == nil && len(entries) == 0 {
		err = fmt.Errorf("%s holds no connector; a folder's files must end in .yaml, .yml or .json", strings.Join(paths, ", "))
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return kindIndex(a.kind) - kindIndex(b.kind) })
	linkPipes(entries)
	return entries, err
}

func kindIndex(name string) int {
	return slices.IndexFunc(kinds(), func(k kind) bool { return strings.EqualFold(k.name, name) })
}

func expand(paths []string) (files []string, err error) {
	for _, path := range paths {
		if info, err := os.Stat(path); err != nil || !info.IsDir() {
			files = append(files, path)
			continue
		}
		err = errors.Join(err, fs.WalkDir(os.DirFS(path), ".", func(name string, d fs.DirEntry, err error) error {
			// Hidden ones are editors' copies, or the second copy that Kubernetes mounts.
			switch hidden := name != "." && strings.HasPrefix(filepath.Base(name), "."); {
			case err != nil:
			case hidden && d.IsDir():
				return fs.SkipDir
			case !hidden && !d.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))):
				files = append(files, filepath.Join(path, name))
			}
			return err
		}))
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

// itemsOf takes apart a list, or the reply of GET /connectors?expand=info.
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
	if named := take(document, "kind"); named != nil {
		i := kindIndex(named.Value)
		if i < 0 {
			return entry{}, fmt.Errorf("line %d: the kind %q is unknown; leave it out for a connector", named.Line, named.Value)
		}
		k = kinds()[i]
	}
	r, err := k.read(document)
	return entry{k.name, r}, err
}

// take removes a key from a mapping, and returns its value or nil.
func take(mapping *yaml.Node, key string) *yaml.Node {
	for i := 0; mapping.Kind == yaml.MappingNode && i < len(mapping.Content); i += 2 {
		if value := mapping.Content[i+1]; mapping.Content[i].Value == key {
			mapping.Content = slices.Delete(mapping.Content, i, i+2)
			return value
		}
	}
	return nil
}
