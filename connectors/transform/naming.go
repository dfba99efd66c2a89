package transform

import "strings"

// fieldPath is a field that an edit names.
type fieldPath struct {
	// written is the word in the config.
	written string
	path    Path
}

// naming says how a flat name stands for a nested field, as it does for a column: a.b, and in Protobuf also a_b.
type naming struct{ separators string }

// parseField reads a name such as user.email, or a path such as $.items[:].sku. Anything else is taken as the
// name of one top-level field.
func (n naming) parseField(word string) fieldPath {
	if rest, hasRoot := strings.CutPrefix(word, "$"); hasRoot {
		if path, ok := parsePath(rest); ok && len(path) > 0 {
			return fieldPath{written: word, path: path}
		}
	}
	path, ok := parsePath("." + word)
	if !ok {
		path = Path{Field(word)}
	}
	if strings.Contains(n.separators, "_") {
		path = splitAtUnderscores(path)
	}
	return fieldPath{written: word, path: path}
}

func splitAtUnderscores(path Path) Path {
	var split Path
	for _, s := range path {
		if !s.isField() {
			split = append(split, s)
			continue
		}
		for name := range strings.SplitSeq(s.Name, "_") {
			split = append(split, Field(name))
		}
	}
	return split
}

func (n naming) parseFields(words []string) []fieldPath {
	var fields []fieldPath
	for _, word := range words {
		fields = append(fields, n.parseField(word))
	}
	return fields
}

// enterField reports whether a path starts with the field of this name, in any letter case, and returns the rest
// of the path. One name may stand for several steps, as a field called "a.b" does for a and b.
func (n naming) enterField(name string, path Path) (rest Path, ok bool) {
	for i, s := range path {
		if !s.isField() || len(name) < len(s.Name) || !strings.EqualFold(name[:len(s.Name)], s.Name) {
			break
		}
		name = name[len(s.Name):]
		if name == "" {
			return path[i+1:], true
		}
		if strings.IndexByte(n.separators, name[0]) < 0 {
			break
		}
		name = name[1:]
	}
	return nil, false
}
