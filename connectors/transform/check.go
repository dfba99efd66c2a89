package transform

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"millrace/connectors/fault"
	"millrace/connectors/format/debezium"
	"millrace/connectors/timelayout"
)

// Input is what the rest of the config says about the rows that reach the first edit.
type Input struct {
	// Fields holds all top-level fields that the format can give, or is nil if they are not known.
	Fields []string
	// Debezium is set if the rows come out of Debezium's envelope.
	Debezium bool
	// RecordColumns is set if names such as _offset are filled from the record.
	RecordColumns bool
}

// Check lists the edits that can never apply. People rely on drop, keep and mask to keep personal data out, so
// a mistyped one must be reported instead of doing nothing.
func (p *Program) Check(in Input) []error {
	var problems []error
	known := knownFields{naming: p.naming, only: in.Fields, onlyBecause: "the format", inEnvelope: in.Debezium}
	for _, e := range p.edits {
		for _, field := range e.fields {
			isDeletedFlag := strings.EqualFold(strings.TrimPrefix(field.written, "$."), debezium.Deleted)
			if in.Debezium && e.Hides() && isDeletedFlag {
				problems = append(problems, fault.KeyErrorf(e.Key,
					"without %s, a delete would be stored as a live row; leave it out of this key", debezium.Deleted))
			}
			why := known.whyNeverFound(field)
			if _, isRecordColumn := RecordColumn(field.written); isRecordColumn && in.RecordColumns && e.verb != verbKeep {
				why = "it is filled from the record, and is no field; drop the column, or set column." + field.written + ".from"
			}
			if why != "" {
				problems = append(problems, fault.KeyErrorf(e.Key, "%s %q can never apply: %s", e.verb, field.written, why))
			}
		}
		if err := e.checkLayout(); err != nil {
			problems = append(problems, fault.ForKey(e.Key, err))
		}
		known.update(e)
	}
	return problems
}

// checkLayout checks that the layout of a read-time is one that times can be read by.
func (e *Edit) checkLayout() error {
	if e.verb != verbReadTime || len(e.args) != 3 {
		return nil
	}
	if layout, err := timelayout.Compile(e.args[2]); err == nil {
		return layout.CheckForReading()
	}
	return nil
}

// syntaxMistake explains a field that is written in some other tool's syntax, or returns "".
func syntaxMistake(word string) string {
	startsWith := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(word, prefix) })
	}
	// Within ['...'] any character is part of the name.
	unquoted := !strings.Contains(word, "['")
	unbalanced := strings.Count(word, "[") != strings.Count(word, "]")
	hasEmptyBrackets := unquoted && strings.Contains(word, "[]")
	switch {
	case unquoted && strings.ContainsAny(word, "*?"), strings.Contains(word, ".."):
		return "there are no wildcards; name each field, with [:] for every element of an array"
	case startsWith("'", "`", "“"):
		return `put a name in plain double quotes, or in none`
	case startsWith("["), unquoted && strings.ContainsAny(word, ";\u00a0"):
		return "part the names with plain spaces or commas, without brackets, " +
			"or write $['any name'] for one that has such characters"
	case word == "$", startsWith("/", "."), strings.HasSuffix(word, "."), hasEmptyBrackets, unbalanced:
		return "it is neither a name such as user.email nor a path such as $.items[:].sku or $['any name']"
	}
	return ""
}

// knownFields is what the config alone shows of a row's top-level fields, after some edits.
type knownFields struct {
	naming
	// only, unless nil, holds all the fields that a row can have. onlyBecause names what limits them.
	only        []string
	onlyBecause string
	// removed holds the fields that an edit has taken out of every row.
	removed []removedField
	// delimiter is set once a flatten has left no nested objects.
	delimiter *string
	// inEnvelope is set while the row is as Debezium's event held it.
	inEnvelope bool
}

type removedField struct{ name, why string }

// debeziumEventPath matches a path that starts at Debezium's event instead of at the row.
var debeziumEventPath = regexp.MustCompile(`^(\$\.)?(payload\.)?(before|after)\.`)

// whyNeverFound explains why no row can have a field, or returns "" if one may.
func (k *knownFields) whyNeverFound(field fieldPath) string {
	word := field.written
	if why := syntaxMistake(word); why != "" {
		return why
	}
	startsPath := func(name string) bool {
		_, ok := k.enterField(name, field.path)
		return ok
	}
	isNested := len(naming{separators: "."}.parseField(word).path) > 1
	// A path still finds a flattened field if the delimiter is one of the separators.
	flatteningHidesPaths := k.delimiter != nil && !strings.Contains(k.separators, *k.delimiter)
	switch {
	case flatteningHidesPaths && isNested && !strings.Contains(word, "["):
		flatName := strings.ReplaceAll(strings.TrimPrefix(word, "$."), ".", *k.delimiter)
		return fmt.Sprintf("the row is flat by then; write %s, or use [:] for an array", flatName)
	case k.inEnvelope && isNested && debeziumEventPath.MatchString(word):
		return "paths start at the row, not at Debezium's event; " +
			"leave out the first part or, for a column of that name, write $['after'].NAME"
	case k.only != nil && !slices.ContainsFunc(k.only, startsPath):
		return fmt.Sprintf("%s leaves only the fields %.300s", k.onlyBecause, strings.Join(k.only, ", "))
	}
	for _, removed := range k.removed {
		if startsPath(removed.name) {
			return removed.why
		}
	}
	return ""
}

// update takes the effect of an edit into account. One with a condition can add fields, but is not sure to
// remove any.
func (k *knownFields) update(e *Edit) {
	always := e.condition == nil
	isNested := func(field fieldPath) bool { return len(field.path) > 1 }
	switch e.verb {
	case verbDrop:
		for _, field := range e.fields {
			if always && !isNested(field) {
				k.remove(field.path[0].Name, e.Key+" has dropped it")
			}
		}
	case verbKeep:
		if always && !slices.ContainsFunc(e.fields, isNested) {
			k.only, k.onlyBecause = nil, e.Key
			for _, field := range e.fields {
				k.only = append(k.only, field.path[0].Name)
			}
		}
	case verbRename:
		for pair := range slices.Chunk(e.args, 2) {
			if always {
				k.remove(pair[0], fmt.Sprintf("%s has renamed it to %q", e.Key, pair[1]))
			}
		}
		// The new names come second, because two fields may swap their names.
		for pair := range slices.Chunk(e.args, 2) {
			k.add(pair[1])
		}
	case verbSet, verbSetText:
		k.add(e.args[0])
	case verbPick, verbWrap, verbFlatten:
		*k = knownFields{naming: k.naming}
		if always && e.verb == verbWrap {
			k.only, k.onlyBecause = []string{e.args[0]}, e.Key
		} else if always && e.verb == verbFlatten {
			k.delimiter = &e.args[0]
		}
	}
}

func (k *knownFields) remove(name, why string) {
	k.removed = append(k.removed, removedField{name: name, why: why})
}

func (k *knownFields) add(name string) {
	k.removed = slices.DeleteFunc(k.removed, func(f removedField) bool { return strings.EqualFold(f.name, name) })
	k.delimiter = nil
	k.inEnvelope = k.inEnvelope && name != "before" && name != "after"
	if k.only != nil {
		k.only = append(slices.Clip(k.only), name)
	}
}
