package transform

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"millrace/connectors/format"
	"millrace/connectors/format/json"
)

// selection copies a row, and hands the fields at a set of paths to addSelected instead of copying them.
//
// Names match in any letter case. A path continues through each element of an array, through the pairs of a map,
// and through text that holds JSON. Columns can take their values from all those places, so a drop or a mask
// that stopped short of them would let personal data through.
type selection struct {
	naming
	// addSelected adds what becomes of a field at one of the paths, if anything.
	addSelected func(name string, v *format.Value, out *format.Builder) error
	// dropsOthers leaves out everything that is on none of the paths.
	dropsOthers bool
	// dropsSelected is set if addSelected adds nothing.
	dropsSelected bool
}

// edit returns the edit that applies the selection to the given fields.
func (s *selection) edit(fields []fieldPath) editFunc {
	var paths []Path
	for _, field := range fields {
		paths = append(paths, field.path)
		// A field's own name may look like a path.
		if strings.ContainsAny(field.written, "$[") {
			paths = append(paths, Path{Field(field.written)})
		}
	}
	return func(row *format.Value, _ *Scope, out *format.Builder) (bool, error) {
		if row.Kind != format.Object && !holdsJSON(row) {
			return false, errNotObject(row)
		}
		return true, s.addChildren("", row, paths, out)
	}
}

func holdsJSON(v *format.Value) bool {
	if v.Kind != format.Text && v.Kind != format.Bytes {
		return false
	}
	text := trimJSON(v.S)
	return strings.HasPrefix(text, "{") || strings.HasPrefix(text, "[")
}

func trimJSON(text string) string {
	return strings.TrimSpace(strings.TrimPrefix(text, json.ByteOrderMark))
}

// add adds a value, given what is left of each path that leads to it.
func (s *selection) add(name string, v *format.Value, paths []Path, out *format.Builder) error {
	switch {
	case slices.ContainsFunc(paths, func(rest Path) bool { return len(rest) == 0 }):
		return s.addSelected(name, v, out)
	case len(paths) > 0 && (v.IsContainer() || holdsJSON(v)):
		return s.addChildren(name, v, paths, out)
	case v.Synthetic:
		// A keep leaves the fields that an envelope added. Without them a delete would be stored as a live row.
	case s.dropsOthers && (len(paths) == 0 || v.Kind != format.Null):
		return nil
	}
	return out.Copy(name, v)
}

// addChildren adds an object, an array or JSON text, into which the paths lead.
func (s *selection) addChildren(name string, v *format.Value, paths []Path, out *format.Builder) error {
	if !v.IsContainer() {
		return s.addJSONText(name, v, paths, out)
	}
	mark, err := out.Open(name, v.Kind)
	if err != nil {
		return err
	}
	var buffer [8]Path // keeps the usual number of paths off the heap
	inside := v.Inside()
	index := 0
	for i := 0; i < len(inside); i += inside[i].Span() {
		child := &inside[i]
		childPaths := buffer[:0]
		for _, path := range paths {
			if v.Kind == format.Array && path[0].isField() && pairKey(child) != nil {
				childPaths = s.enterPair(childPaths, child, path)
			} else if rest, ok := s.enter(v.Kind, child, index, path); ok {
				childPaths = append(childPaths, rest)
			}
			// A oneof's member feeds a column of its own name, so a path that skips the oneof must reach it too.
			if child.Meaning == format.Oneof {
				childPaths = append(childPaths, path)
			}
		}
		if err := s.add(child.Name, child, childPaths, out); err != nil {
			return err
		}
		index++
	}
	out.Close(mark).Meaning = v.Meaning
	return nil
}

// enter reports whether a path leads into a field or an element, and returns the rest of the path.
func (s *selection) enter(parent format.Kind, child *format.Value, index int, path Path) (Path, bool) {
	switch first := path[0]; {
	case parent == format.Object:
		return s.enterField(child.Name, path)
	case first.isField():
		return path, true
	default:
		return path[1:], first == EveryElement || first.Index == index
	}
}

// pairKey returns the key of a value that a Map column would take as one entry, such as ["email", "a@example.com"]
// or {"key": "email", "value": "a@example.com"}. It returns nil for anything else.
func pairKey(v *format.Value) *format.Value {
	if !v.IsContainer() || v.Len() != 2 {
		return nil
	}
	var key *format.Value
	if v.Kind == format.Array {
		key = &v.Inside()[0]
	} else if v.Field("value") != nil {
		key = v.Field("key")
	}
	if key == nil || key.Kind != format.Text {
		return nil
	}
	return key
}

// enterPair appends the paths that lead into a map's pair. The path may name the pair's key as if it were a field.
func (s *selection) enterPair(paths []Path, pair *format.Value, path Path) []Path {
	// The pair may also be an ordinary element. A keep enters it only if it has the field, or else an empty
	// element would be left of each pair that the keep does not name.
	if !s.dropsOthers || pair.Field(path[0].Name) != nil {
		paths = append(paths, path)
	}
	toKey, toValue := Step{Index: 0}, Step{Index: 1}
	if pair.Kind == format.Object {
		toKey, toValue = Field("key"), Field("value")
	}
	rest, ok := s.enterField(pairKey(pair).S, path)
	switch {
	case !ok:
		return paths
	case len(rest) == 0 && s.dropsSelected:
		return append(paths, nil) // the empty path selects the whole pair
	case s.dropsOthers:
		paths = append(paths, Path{toKey})
	}
	return append(paths, append(Path{toValue}, rest...))
}

// startOfFields matches the start of an object, or of a map's pairs as ClickHouse writes them.
var startOfFields = regexp.MustCompile(`^([\[( ]*\{|\[ *[\[(] *')`)

// addJSONText applies the selection to the JSON in the given text, and adds the result as text again.
func (s *selection) addJSONText(name string, v *format.Value, paths []Path, out *format.Builder) error {
	parsed := format.Builder{Memory: out.Memory}
	edited := format.Builder{Memory: out.Memory}
	defer parsed.Release()
	defer edited.Release()
	text := trimJSON(v.S)
	if err := json.Parse("", text, &parsed); err != nil {
		if startOfFields.MatchString(text) {
			return fmt.Errorf("a path leads into field %q, whose text is %w", name, err)
		}
		// Text such as "[INFO] started" has no fields.
		return s.add(name, v, nil, out)
	}
	if err := s.addChildren("", parsed.Root(), paths, &edited); err != nil {
		return err
	}
	if err := out.Reserve(len(v.S) + edited.TextSize()); err != nil {
		return err
	}
	start := len(out.Scratch)
	out.Scratch = edited.Root().AppendJSON(out.Scratch)
	return out.Add(name, format.OfText(out.Scratch[start:]))
}
