package mapping

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"millrace/connectors/format"
	"millrace/connectors/format/json"
)

// fieldPath is a field that a change names.
type fieldPath struct {
	// written is the word in the config.
	written string
	steps   []step
}

// naming says how a flat name stands for a nested field, as it does for a column: a.b, and in Protobuf also a_b.
type naming struct{ separators string }

// path reads a name such as user.email, or a path such as $.items[:].sku. Anything else is a plain name.
func (n naming) path(word string) fieldPath {
	steps, isPath := parsePath(strings.TrimPrefix(word, "$"))
	if strings.HasPrefix(word, "$") && isPath && len(steps) > 0 {
		return fieldPath{word, steps}
	}
	if steps, isPath = parsePath("." + word); !isPath {
		steps = []step{{word, -1}}
	}
	var split []step
	for _, s := range steps {
		if s.index != -1 || !strings.Contains(n.separators, "_") {
			split = append(split, s)
			continue
		}
		for name := range strings.SplitSeq(s.name, "_") {
			split = append(split, step{name, -1})
		}
	}
	return fieldPath{word, split}
}

func (n naming) paths(words []string) (paths []fieldPath) {
	for _, word := range words {
		paths = append(paths, n.path(word))
	}
	return paths
}

// after returns the steps that are left once a field has been entered. One name may hold several steps.
func (n naming) after(name string, steps []step) (rest []step, ok bool) {
	for i, s := range steps {
		if s.index != -1 || len(name) < len(s.name) || !strings.EqualFold(name[:len(s.name)], s.name) {
			break
		}
		if name = name[len(s.name):]; name == "" {
			return steps[i+1:], true
		}
		if strings.IndexByte(n.separators, name[0]) < 0 {
			break
		}
		name = name[1:]
	}
	return nil, false
}

// selection copies a row, and treats the fields at some paths in a way of its own. Names match in any
// letter case. A path goes on through each element of an array, and through text that holds JSON,
// because columns can take their values from there too.
type selection struct {
	naming
	paths []fieldPath
	// selected adds what becomes of a field at one of the paths, if anything.
	selected func(name string, v *format.Value, out *format.Builder) error
	// dropsOthers leaves out all that is on none of the paths.
	dropsOthers bool
	// dropsSelected is set if nothing becomes of a selected field.
	dropsSelected bool
}

func (s *selection) change() change {
	var steps [][]step
	for _, path := range s.paths {
		steps = append(steps, path.steps)
		// A field may have a name that looks like a path.
		if strings.ContainsAny(path.written, "$[") {
			steps = append(steps, []step{{path.written, -1}})
		}
	}
	return change{apply: func(row *format.Value, _ *scope, out *format.Builder) (bool, error) {
		if row.Kind != format.Object && !holdsJSON(row) {
			return false, notObject(row)
		}
		return true, s.within("", row, steps, out)
	}}
}

func holdsJSON(v *format.Value) bool {
	text := trimmed(v.S)
	return (v.Kind == format.Text || v.Kind == format.Bytes) && (strings.HasPrefix(text, "{") || strings.HasPrefix(text, "["))
}

func trimmed(text string) string {
	return strings.TrimSpace(strings.TrimPrefix(text, json.ByteOrderMark))
}

// add adds a value, given what is left of each path that leads to it.
func (s *selection) add(name string, v *format.Value, paths [][]step, out *format.Builder) error {
	switch {
	case slices.ContainsFunc(paths, func(rest []step) bool { return len(rest) == 0 }):
		return s.selected(name, v, out)
	case len(paths) > 0 && (v.Kind >= format.Array || holdsJSON(v)):
		return s.within(name, v, paths, out)
	case s.dropsOthers && !v.Aside && (len(paths) == 0 || v.Kind != format.Null):
		// An envelope's own fields stay: without them a delete would pass for a row.
		return nil
	}
	return out.Copy(name, v)
}

func (s *selection) within(name string, v *format.Value, paths [][]step, out *format.Builder) error {
	if v.Kind < format.Array {
		return s.withinText(name, v, paths, out)
	}
	mark, err := out.Open(name, v.Kind)
	if err != nil {
		return err
	}
	var room [8][]step
	inside := v.Inside()
	for i, index := 0, 0; i < len(inside); i, index = i+inside[i].Span(), index+1 {
		child, inner := &inside[i], room[:0]
		for _, steps := range paths {
			if v.Kind == format.Array && steps[0].index == -1 && pairKey(child) != nil {
				inner = s.enterPair(inner, child, steps)
			} else if rest, ok := s.enter(v.Kind, child, index, steps); ok {
				inner = append(inner, rest)
			}
			// A oneof's member feeds a column of its own name, so that name must reach it too.
			if child.Meaning == format.Oneof {
				inner = append(inner, steps)
			}
		}
		if err := s.add(child.Name, child, inner, out); err != nil {
			return err
		}
	}
	out.Close(mark).Meaning = v.Meaning
	return nil
}

// enter returns the steps that are left within a field or an element.
func (s *selection) enter(parent format.Kind, child *format.Value, index int, steps []step) ([]step, bool) {
	switch first := steps[0]; {
	case parent == format.Object:
		return s.after(child.Name, steps)
	case first.index == -1:
		return steps, true
	default:
		return steps[1:], first == everyElement || first.index == index
	}
}

// pairKey returns the key of what a Map would take for one field, such as ["email", "a@example.com"]
// or {"key": "email", "value": "a@example.com"}, and nil for anything else.
func pairKey(v *format.Value) (key *format.Value) {
	switch {
	case v.Kind < format.Array || v.Len() != 2:
	case v.Kind == format.Array:
		key = &v.Inside()[0]
	case v.Field("value") != nil:
		key = v.Field("key")
	}
	if key == nil || key.Kind != format.Text {
		return nil
	}
	return key
}

// enterPair adds the paths within a pair, whose key the steps may name.
func (s *selection) enterPair(paths [][]step, pair *format.Value, steps []step) [][]step {
	// A keep leaves no empty shell of a pair that it does not name.
	if !s.dropsOthers || pair.Field(steps[0].name) != nil {
		paths = append(paths, steps)
	}
	toKey, toValue := step{index: 0}, step{index: 1}
	if pair.Kind == format.Object {
		toKey, toValue = step{"key", -1}, step{"value", -1}
	}
	rest, ok := s.after(pairKey(pair).S, steps)
	switch {
	case !ok:
		return paths
	case len(rest) == 0 && s.dropsSelected:
		return append(paths, nil)
	case s.dropsOthers:
		paths = append(paths, []step{toKey})
	}
	return append(paths, append([]step{toValue}, rest...))
}

// hiddenMembers returns the names that a drop or a mask may be meant to find within a column.
func (m *Mapper) hiddenMembers(column string) (names []string) {
	_, sourced := m.from[column]
	for _, e := range m.edits {
		for _, path := range e.paths {
			_, leadsInto := cutField(column, path.steps[0].name)
			if e.hides() && len(path.steps) > 1 && (leadsInto || sourced) {
				names = append(names, path.steps[len(path.steps)-1].name)
			}
		}
	}
	return names
}

// holdsFields matches the start of an object, or of a map's pairs as ClickHouse writes them.
var holdsFields = regexp.MustCompile(`^([\[( ]*\{|\[ *[\[(] *')`)

// withinText leaves the result as text.
func (s *selection) withinText(name string, v *format.Value, paths [][]step, out *format.Builder) error {
	parsed, changed := format.Builder{Memory: out.Memory}, format.Builder{Memory: out.Memory}
	defer parsed.Release()
	defer changed.Release()
	text := trimmed(v.S)
	if err := json.Parse("", text, &parsed); err != nil && !holdsFields.MatchString(text) {
		// Text such as "[INFO] started" has no fields.
		return s.add(name, v, nil, out)
	} else if err != nil {
		return fmt.Errorf("a path leads into field %q, whose text is %w", name, err)
	}
	if err := s.within("", parsed.Root(), paths, &changed); err != nil {
		return err
	}
	if err := out.Reserve(len(v.S) + changed.TextSize()); err != nil {
		return err
	}
	start := len(out.Scratch)
	out.Scratch = changed.Root().AppendJSON(out.Scratch)
	return out.Add(name, format.OfText(out.Scratch[start:]))
}

func (n naming) drop(paths []fieldPath) change {
	s := selection{naming: n, paths: paths, dropsSelected: true, selected: func(string, *format.Value, *format.Builder) error { return nil }}
	return s.change()
}

func (n naming) keep(paths []fieldPath) change {
	s := selection{naming: n, paths: paths, dropsOthers: true, selected: func(name string, v *format.Value, out *format.Builder) error {
		return out.Copy(name, v)
	}}
	return s.change()
}

// mask gives fields the zero of their kind or, unless it is nil, a replacement. A null stays null.
func (n naming) mask(paths []fieldPath, replacement *string) change {
	s := selection{naming: n, paths: paths, selected: func(name string, v *format.Value, out *format.Builder) error {
		masked := zeroOf(v)
		if replacement != nil && v.Kind != format.Null {
			var isNumber bool
			if masked, isNumber = format.ParseNumber(*replacement); !isNumber || !v.IsNumber() {
				masked = format.Value{Kind: format.Text, S: *replacement}
			}
		}
		return out.Add(name, masked)
	}}
	return s.change()
}

func zeroOf(v *format.Value) format.Value {
	switch v.Kind {
	case format.Uint, format.Number:
		return format.OfInt(0)
	case format.Symbol:
		return format.Value{Kind: format.Text}
	default:
		return format.Value{Kind: v.Kind, Scale: v.Scale, Meaning: v.Meaning}
	}
}
