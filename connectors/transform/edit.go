package transform

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"millrace/connectors/fault"
	"millrace/connectors/format"
)

// maxEdits bounds the reshape.N keys of a connector, since each one copies every row.
const maxEdits = 100

// verb is the first word of a reshape.N key.
type verb string

const (
	verbPick      verb = "pick"
	verbWrap      verb = "wrap"
	verbFlatten   verb = "flatten"
	verbKeep      verb = "keep"
	verbDrop      verb = "drop"
	verbMask      verb = "mask"
	verbMaskWith  verb = "mask-with"
	verbRename    verb = "rename"
	verbSet       verb = "set"
	verbSetText   verb = "set-text"
	verbCast      verb = "cast"
	verbReadTime  verb = "read-time"
	verbWriteTime verb = "write-time"
)

// editFunc writes the new form of a row to out. It returns false if the row is dropped.
type editFunc func(row *format.Value, in *Scope, out *format.Builder) (kept bool, err error)

// Edit is one reshape.N key.
type Edit struct {
	// Key is the name of the config key, and text is its value.
	Key  string
	text string
	verb verb
	// args are the words after the verb.
	args []string
	// fields are the fields that a keep, drop, mask or mask-with names.
	fields []fieldPath
	// source is where a set takes its value from.
	source Source
	// condition is reshape.N.if, or nil if the edit applies to all rows.
	condition *filter
	apply     editFunc
}

// Hides reports whether the edit is a drop or a mask, which keeps some values out of the row.
func (e *Edit) Hides() bool {
	return e.verb == verbDrop || e.verb == verbMask || e.verb == verbMaskWith
}

// Paths returns the paths of the fields that a keep, drop or mask names. None of them is empty.
func (e *Edit) Paths() []Path {
	var paths []Path
	for _, field := range e.fields {
		paths = append(paths, field.path)
	}
	return paths
}

// Apply writes the edited form of an object to out, whatever the edit's condition. It returns false if the edit
// drops the object.
func (e *Edit) Apply(object *format.Value, in *Scope, out *format.Builder) (kept bool, err error) {
	return e.apply(object, in, out)
}

func (e *Edit) readsKey() bool { return e.source.Part == KeyPath || e.condition.readsKey() }

// compileEdits reads the reshape.N and reshape.N.if keys. It also returns the edits that have problems.
func compileEdits(texts, conditions map[int]string, names naming) ([]*Edit, error) {
	var problems error
	for _, n := range slices.Sorted(maps.Keys(conditions)) {
		if texts[n] == "" {
			problems = errors.Join(problems, fault.KeyErrorf(fmt.Sprintf("reshape.%d.if", n), "there is no reshape.%d", n))
		}
	}
	var edits []*Edit
	for _, n := range slices.Sorted(maps.Keys(texts)) {
		e := &Edit{Key: "reshape." + strconv.Itoa(n), text: texts[n]}
		if len(edits) == maxEdits {
			return nil, fault.KeyErrorf(e.Key,
				"a connector has at most %d such keys; do the rest in a materialized view", maxEdits)
		}
		editErr := e.parse(names)
		if editErr == nil {
			e.apply, editErr = e.compile(names)
		}
		var conditionErr error
		if conditions[n] != "" {
			e.condition, conditionErr = compileFilter(conditions[n])
		}
		edits = append(edits, e)
		problems = errors.Join(problems, fault.ForKey(e.Key, editErr), fault.ForKey(e.Key+".if", conditionErr))
	}
	return edits, problems
}

// parse sets verb, args and fields from the text.
func (e *Edit) parse(names naming) error {
	words, err := SplitWords(e.text)
	if err != nil || len(words) == 0 {
		return errors.Join(err, errors.New("give a verb and its words, such as rename user_id uid"))
	}
	e.verb, e.args = verb(words[0]), words[1:]
	// A list of fields is split again, at commas too. SplitWords has checked the quotes.
	switch {
	case e.verb == verbKeep, e.verb == verbDrop, e.verb == verbMask:
		words, _ = splitList(e.text)
		e.args = words[1:]
		e.fields = names.parseFields(e.args)
	case e.verb == verbMaskWith && len(e.args) > 1:
		replacementEnd := wordPattern.FindAllStringIndex(e.text, 2)[1][1]
		list, _ := splitList(e.text[replacementEnd:])
		e.args = append(e.args[:1], list...)
		e.fields = names.parseFields(list)
	}
	return nil
}

func (e *Edit) compile(names naming) (editFunc, error) {
	args := e.args
	n := len(e.args)
	switch {
	case e.verb == verbPick && n == 1:
		return pick(args[0])
	case e.verb == verbWrap && n == 1:
		return wrap(args[0]), nil
	case e.verb == verbFlatten && n == 1:
		return flatten(args[0]), nil
	case e.verb == verbKeep && n > 0:
		return keep(names, e.fields), nil
	case e.verb == verbDrop && n > 0:
		return drop(names, e.fields), nil
	case e.verb == verbMask && n > 0:
		return mask(names, e.fields, nil), nil
	case e.verb == verbMaskWith && n > 1:
		return mask(names, e.fields, &args[0]), nil
	case e.verb == verbRename && n > 0 && n%2 == 0:
		return rename(args), nil
	case e.verb == verbSet && n == 2:
		var err error
		e.source, err = ParseSourceOrDecodedKey(args[1])
		return set(args[0], func(in *Scope) (*format.Value, error) { return in.Find(&e.source) }), err
	case e.verb == verbSetText && n == 2:
		text := &format.Value{Kind: format.Text, S: args[1]}
		return set(args[0], func(*Scope) (*format.Value, error) { return text, nil }), nil
	case e.verb == verbCast && n == 2:
		to, err := cast(args[1])
		return convert(names, args[0], to), err
	case e.verb == verbReadTime && (n == 2 || n == 3):
		optionalLayout := strings.Join(args[2:], "")
		to, err := readTime(args[1], optionalLayout)
		return convert(names, args[0], to), err
	case e.verb == verbWriteTime && n == 2:
		to, err := writeTime(args[1])
		return convert(names, args[0], to), err
	}
	return nil, fmt.Errorf("%q is not one of pick PATH, wrap FIELD, flatten DELIMITER, keep FIELD..., drop FIELD..., "+
		"mask FIELD..., mask-with TEXT FIELD..., rename OLD NEW..., set FIELD SOURCE, set-text FIELD TEXT, "+
		"cast FIELD TYPE, read-time FIELD UNIT [LAYOUT] or write-time FIELD FORM", e.text)
}
