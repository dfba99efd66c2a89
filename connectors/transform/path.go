package transform

import (
	"slices"
	"strconv"
	"strings"

	"millrace/connectors/fault"
	"millrace/connectors/format"
)

// Path leads from a value to a value inside it. The empty path leads to the value itself.
type Path []Step

// Step leads into a field of an object, into one element of an array, or into every element.
type Step struct {
	// Name is the field's name, in a step made by Field.
	Name string
	// Index is the element's index. It is negative in the two other kinds of step.
	Index int
}

const (
	fieldIndex        = -1
	everyElementIndex = -2
)

// EveryElement is the step [:].
var EveryElement = Step{Index: everyElementIndex}

// Field returns the step into a field.
func Field(name string) Step { return Step{Name: name, Index: fieldIndex} }

func (s Step) isField() bool { return s.Index == fieldIndex }

// parsePath reads steps such as .name, [0], [:] and ['any name'].
func parsePath(text string) (Path, bool) {
	var path Path
	for text != "" {
		step, rest, ok := cutStep(text)
		if !ok {
			return nil, false
		}
		path = append(path, step)
		text = rest
	}
	return path, true
}

// cutStep reads the first step of a path. The text must not be empty.
func cutStep(text string) (step Step, rest string, ok bool) {
	switch {
	case text[0] == '.':
		end := 1 + strings.IndexAny(text[1:]+".", ".[")
		name := text[1:end]
		return Field(name), text[end:], name != "" && name != "*"
	case strings.HasPrefix(text, "['"), strings.HasPrefix(text, `["`):
		quote := text[1:2]
		name, rest, closed := strings.Cut(text[2:], quote+"]")
		return Field(name), rest, closed
	case strings.HasPrefix(text, "[:]"):
		return EveryElement, text[len("[:]"):], true
	case text[0] == '[':
		digits, rest, closed := strings.Cut(text[1:], "]")
		index, err := strconv.ParseUint(digits, 10, 31)
		return Step{Index: int(index)}, rest, closed && err == nil
	}
	return Step{}, "", false
}

// Follow returns the value at the path, or nil if it is absent. v may be nil. The path has no EveryElement.
func (p Path) Follow(v *format.Value) *format.Value {
	for _, s := range p {
		if s.Index < 0 {
			v = v.Field(s.Name)
		} else {
			v = v.Element(s.Index)
		}
	}
	return v
}

// BeforeEveryElement returns the steps before the first EveryElement, or the whole path if it has none.
func (p Path) BeforeEveryElement() Path {
	if i := slices.Index(p, EveryElement); i >= 0 {
		return p[:i]
	}
	return p
}

// collect adds the values at the path to out. Each EveryElement gives an array, and an absent value gives null.
func (p Path) collect(v *format.Value, out *format.Builder) error {
	start := p.BeforeEveryElement()
	v = start.Follow(v)
	switch {
	case v == nil || v.Kind == format.Null:
		return out.Add("", format.Value{})
	case len(start) == len(p):
		return out.Copy("", v)
	case v.Kind != format.Array:
		return fault.Badf("%s is not an array", v)
	}
	rest := p[len(start)+1:]
	mark, err := out.Open("", format.Array)
	for element := range v.Children {
		if err == nil {
			err = rest.collect(element, out)
		}
	}
	out.Close(mark)
	return err
}
