package mapping

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"millrace/connectors/fault"
	"millrace/connectors/format"
	"millrace/connectors/format/json"
)

// maxEdits bounds the copies that are made of each row.
const maxEdits = 100

// edit is one reshape.N key.
type edit struct {
	key, text string
	// words follow the verb. paths are the fields that drop, keep or mask name.
	verb  string
	words []string
	paths []fieldPath
	change
	// when, unless nil, says which rows are changed.
	when *filter
}

// hides reports whether the edit keeps the values at its paths out of the row.
func (e edit) hides() bool { return e.verb == "drop" || e.verb == "mask" || e.verb == "mask-with" }

// change writes the new form of a row to out, and reports whether there is one.
type change struct {
	apply    func(row *format.Value, in *scope, out *format.Builder) (bool, error)
	readsKey bool
}

// word is bare, or in double quotes with the escapes of Go and JSON.
var word = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\S+`)

func splitWords(text string) ([]string, error) {
	words := word.FindAllString(text, -1)
	for i, w := range words {
		if w[0] == '"' {
			var err error
			if words[i], err = strconv.Unquote(w); err != nil {
				return nil, fmt.Errorf(`%s is not well quoted; close the quote, and write \\ for a backslash`, w)
			}
		}
	}
	return words, nil
}

// splitList is splitWords for a list of fields, which commas may part too.
func splitList(text string) ([]string, error) {
	return splitWords(strings.Join(listItem.FindAllString(text, -1), " "))
}

// listItem is a quoted word, or a bare one that has commas only within brackets.
var listItem = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|(?:\[[^\]\s]*\]|[^\s,])+`)

// JoinWords writes the value of a reshape.N or topic.rename.N key.
func JoinWords(words ...string) string {
	quoted := slices.Clone(words)
	for i, w := range words {
		if w == "" || w[0] == '"' || strings.ContainsFunc(w, func(r rune) bool { return r == ' ' || r == ',' || !strconv.IsPrint(r) }) {
			quoted[i] = strconv.Quote(w)
		}
	}
	return strings.Join(quoted, " ")
}

func compileEdits(texts, conditions map[int]string, names naming) (edits []edit, err error) {
	for _, n := range slices.Sorted(maps.Keys(conditions)) {
		if texts[n] == "" {
			err = errors.Join(err, fmt.Errorf("reshape.%d.if: there is no reshape.%[1]d", n))
		}
	}
	for _, n := range slices.Sorted(maps.Keys(texts)) {
		e := edit{key: "reshape." + strconv.Itoa(n), text: texts[n]}
		if len(edits) == maxEdits {
			return nil, fmt.Errorf("%s: a connector has at most %d such keys; do the rest in a materialized view", e.key, maxEdits)
		}
		var changeErr, whenErr error
		if changeErr = e.parse(texts[n], names); conditions[n] != "" {
			e.when, whenErr = compileFilter(conditions[n])
		}
		e.readsKey = e.readsKey || e.when != nil && e.when.readsKey()
		edits, err = append(edits, e), errors.Join(err, ofKey(e.key, changeErr), ofKey(e.key+".if", whenErr))
	}
	return edits, err
}

// reshaper runs the edits, on one goroutine at a time.
type reshaper struct {
	edits []edit
	when  []*filterRun
	// out has a Builder for each edit, since a row's text may lie in any earlier one, and one for JSON in text.
	out               []format.Builder
	notesChangedRules bool
}

func newReshaper(edits []edit) reshaper {
	r := reshaper{edits: edits, when: make([]*filterRun, len(edits)), out: make([]format.Builder, len(edits)+1)}
	for i, e := range edits {
		if e.when != nil {
			r.when[i] = e.when.newRun()
		}
	}
	return r
}

// reshape replaces the row that is in scope, and reports whether there still is one.
func (s *RowWriter) reshape() (bool, error) {
	r, row := &s.reshaper, s.row
	// What the format knows of its rows' fields no longer holds.
	s.valueOut.Schema, s.valueOut.Shape = nil, nil
	for i, e := range r.edits {
		wanted, left, err := true, true, error(nil)
		if r.when[i] != nil {
			wanted, err = r.when[i].keeps(&s.scope)
		}
		if wanted && r.notesChangedRules && e.differsFromFirstRelease(row, s.mapper.naming()) {
			s.tally.ChangedRule = true
		}
		if wanted {
			r.out[i].Reset()
			left, err = e.apply(row, &s.scope, &r.out[i])
		}
		if err != nil || !left {
			return false, ofKey(e.key, err)
		}
		if wanted {
			row = r.out[i].Root()
		}
	}
	if row.Kind == format.Text && strings.HasPrefix(strings.TrimSpace(row.S), "{") {
		last := &r.out[len(r.edits)]
		last.Reset()
		if err := json.Parse("", strings.TrimSpace(row.S), last); err != nil {
			return false, fault.Badf("in the text that reshaping leaves: %w", err)
		}
		row = last.Root()
	}
	s.row = row
	return true, nil
}

// forget drops the references to the message.
func (r *reshaper) forget() {
	for i := range r.out {
		r.out[i].Reset()
		r.out[i].Trim()
	}
}

func (r *reshaper) capacity() int {
	n := 0
	for i := range r.out {
		n += r.out[i].Cap()
	}
	return n
}
