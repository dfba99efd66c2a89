package mapping

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"millrace/connectors/format"
	"millrace/connectors/format/debezium"
	"millrace/connectors/timelayout"
)

// knownFields is what the config alone shows of a row's top-level fields, after some changes.
type knownFields struct {
	naming
	// only, unless nil, holds all that a row can have, and onlyBecause says why.
	only        []string
	onlyBecause string
	// gone says of some names why no row has them.
	gone []goneField
	// delimiter is set once the row is flat.
	delimiter *string
	// inEnvelope is set while the row is as Debezium's event held it.
	inEnvelope bool
}

var eventPart = regexp.MustCompile(`^(\$\.)?(payload\.)?(before|after)\.`)

type goneField struct{ name, why string }

// CheckReshape lists the changes that can never apply. People rely on drop, keep and mask to keep
// personal data out, so a mistyped one must not pass for done.
func (m *Mapper) CheckReshape() (problems []error) {
	known := knownFields{naming: m.naming(), inEnvelope: m.options.Envelope != ""}
	if fixed, ok := m.value.(format.Fixed); ok {
		known.only, known.onlyBecause = fixed.FieldNames(), "the format"
	}
	for _, e := range m.edits {
		for _, path := range e.paths {
			why := known.whyNever(path)
			if _, ofRecord := recordColumns[path.written]; ofRecord && !m.options.PlainNames && e.verb != "keep" {
				why = "it is filled from the record, and is no field; drop the column, or set column." + path.written + ".from"
			}
			if m.options.Envelope != "" && e.hides() && strings.EqualFold(strings.TrimPrefix(path.written, "$."), debezium.Deleted) {
				problems = append(problems, fmt.Errorf("%s: without %s, a delete would be stored as a live row; leave it out of this key", e.key, debezium.Deleted))
			}
			if why != "" {
				problems = append(problems, fmt.Errorf("%s: %s %q can never apply: %s", e.key, e.verb, path.written, why))
			}
		}
		if e.verb == "read-time" && len(e.words) == 3 {
			if layout, err := timelayout.Compile(e.words[2]); err == nil && layout.CheckForReading() != nil {
				problems = append(problems, ofKey(e.key, layout.CheckForReading()))
			}
		}
		known.note(e)
	}
	return problems
}

func (k *knownFields) whyNever(path fieldPath) string {
	// leadsTo reports whether the path may start with a field of this name.
	leadsTo := func(name string) bool { _, ok := k.after(name, path.steps); return ok }
	isNested := len(naming{"."}.path(path.written).steps) > 1
	switch word := path.written; {
	case strings.ContainsAny(word, "*?") && !strings.Contains(word, "['"), strings.Contains(word, ".."):
		return "there are no wildcards; name each field, with [:] for every element of an array"
	case strings.HasPrefix(word, "'"), strings.HasPrefix(word, "`"), strings.HasPrefix(word, "“"):
		return `put a name in plain double quotes, or in none`
	case strings.HasPrefix(word, "["), strings.ContainsAny(word, ";\u00a0") && !strings.Contains(word, "['"):
		return "part the names with plain spaces or commas, without brackets, or write $['any name'] for one that has such characters"
	case word == "$", strings.HasPrefix(word, "/"), strings.HasPrefix(word, "."), strings.HasSuffix(word, "."),
		strings.Contains(word, "[]") && !strings.Contains(word, "['"), strings.Count(word, "[") != strings.Count(word, "]"):
		return "it is neither a name such as user.email nor a path such as $.items[:].sku or $['any name']"
	case k.delimiter != nil && isNested && !strings.Contains(k.separators, *k.delimiter) && !strings.Contains(word, "["):
		return fmt.Sprintf("the row is flat by then; write %s, or use [:] for an array", strings.ReplaceAll(strings.TrimPrefix(word, "$."), ".", *k.delimiter))
	case k.inEnvelope && isNested && eventPart.MatchString(word):
		return "paths start at the row, not at Debezium's event; leave out the first part or, for a column of that name, write $['after'].NAME"
	case k.only != nil && !slices.ContainsFunc(k.only, leadsTo):
		return fmt.Sprintf("%s leaves only the fields %.300s", k.onlyBecause, strings.Join(k.only, ", "))
	}
	for _, gone := range k.gone {
		if leadsTo(gone.name) {
			return gone.why
		}
	}
	return ""
}

// note takes in a change. One that has a condition can add fields, but is not sure to remove any.
func (k *knownFields) note(e edit) {
	always := e.when == nil
	switch e.verb {
	case "drop":
		for _, path := range e.paths {
			if always && len(path.steps) == 1 {
				k.gone = append(k.gone, goneField{path.steps[0].name, e.key + " has dropped it"})
			}
		}
	case "keep":
		if always && !slices.ContainsFunc(e.paths, func(p fieldPath) bool { return len(p.steps) > 1 }) {
			k.only, k.onlyBecause = nil, e.key
			for _, path := range e.paths {
				k.only = append(k.only, path.steps[0].name)
			}
		}
	case "rename":
		for pair := range slices.Chunk(e.words, 2) {
			if always {
				k.gone = append(k.gone, goneField{pair[0], fmt.Sprintf("%s has renamed it to %q", e.key, pair[1])})
			}
		}
		for pair := range slices.Chunk(e.words, 2) {
			k.add(pair[1])
		}
	case "set", "set-text":
		k.add(e.words[0])
	case "pick", "wrap", "flatten":
		*k = knownFields{naming: k.naming}
		if always && e.verb == "wrap" {
			k.only, k.onlyBecause = []string{e.words[0]}, e.key
		} else if always && e.verb == "flatten" {
			k.delimiter = &e.words[0]
		}
	}
}

func (k *knownFields) add(name string) {
	k.gone = slices.DeleteFunc(k.gone, func(g goneField) bool { return strings.EqualFold(g.name, name) })
	k.delimiter = nil
	k.inEnvelope = k.inEnvelope && name != "before" && name != "after"
	if k.only != nil {
		k.only = append(slices.Clip(k.only), name)
	}
}
