package connect

import (
	"slices"
	"strconv"
	"strings"

	"millrace/connectors/format/formats"
	"millrace/connectors/mapping"
	"millrace/connectors/migrate/translate"
	"millrace/connectors/transform"
)

// edit is the value of one reshape.N or topic.rename.N key.
type edit struct {
	// origin is the sink's key that it was translated from.
	origin string
	// when is the value of reshape.N.if, or empty.
	when string
	// words are the operation and its arguments.
	words []string
}

// names reports whether one of an edit's arguments is a field's name.
func (e edit) names(field string) bool {
	return slices.ContainsFunc(e.words[1:], func(word string) bool {
		return strings.EqualFold(word, field) || strings.EqualFold(word, translate.ExactField(field))
	})
}

// changes reports whether an edit may give a top-level field another value, or none.
func (e edit) changes(field string) bool {
	switch e.words[0] {
	case "pick", "wrap", "flatten":
		return true
	case "keep":
		return !e.names(field)
	}
	return e.names(field)
}

// keepSchemaTimes removes the edits that turn InsertField's timestamp into milliseconds, where that would change the
// rows. In a message without a schema, Kafka Connect inserts a count of milliseconds. In one with a schema it inserts
// a time, and later transforms and auto.evolve can tell the difference.
func (c *chain) keepSchemaTimes() {
	if c.Config["format"] == formats.JSON {
		return
	}
	for i, at := range slices.Backward(c.timestampEdits) {
		field := c.edits[at-1].words[1]
		readsField := func(e edit) bool { return e.words[0] != "keep" && e.names(field) }
		if slices.ContainsFunc(c.edits[at+1:], readsField) || c.Config["table.evolve"] != "" {
			c.edits = slices.Delete(c.edits, at, at+1)
			c.timestampEdits = slices.Delete(c.timestampEdits, i, i+1)
		}
	}
}

// renumberOwnEdits gives the user's own reshape.N keys higher numbers if one collides with a translated edit.
// InsertField's timestamp takes two numbers, but configs that were stored for the first release leave it only one.
func (c *chain) renumberOwnEdits() {
	const prefix = "reshape."
	added, last := len(c.timestampEdits), len(c.edits)
	renamed := map[string]string{}
	collides := false
	for _, key := range c.UnreadKeys(prefix) {
		number, _, _ := strings.Cut(key[len(prefix):], ".")
		if n, err := strconv.Atoi(number); err == nil && n > last-added {
			renamed[key] = prefix + strconv.Itoa(n+added) + key[len(prefix+number):]
			collides = collides || n <= last
		}
	}
	if !collides {
		return
	}
	for key, to := range renamed {
		c.Move(key, to)
	}
}

// firstFieldWord holds, for the operations that end in a list of fields, the index of the word at which it starts.
var firstFieldWord = map[string]int{"drop": 1, "keep": 1, "mask": 1, "mask-with": 2}

// omitRemovedFields takes the fields that an earlier transform has removed out of each drop, keep and mask.
// Kafka Connect ignores such fields, but a reshape.N key may not name them.
func (c *chain) omitRemovedFields() {
	var kept []edit
	for _, e := range c.edits {
		if start, listsFields := firstFieldWord[e.words[0]]; listsFields && len(kept) > 0 {
			fields := slices.Clone(e.words[start:])
			fields = slices.DeleteFunc(fields, func(field string) bool { return isRemoved(field, kept) })
			if len(fields) == 0 && e.words[0] != "keep" {
				continue
			}
			if len(fields) > 0 {
				e.words = slices.Concat(e.words[:start], fields)
			}
		}
		kept = append(kept, e)
	}
	c.edits = kept
}

// isRemoved reports whether no row can have a field after some edits. It finds out by adding a drop of the field,
// and seeing whether the check of the reshape.N keys then has one more complaint.
func isRemoved(field string, edits []edit) bool {
	o := mapping.Options{PlainNames: true, Reshape: map[int]string{}, ReshapeIf: map[int]string{}}
	for i, e := range edits {
		// Renaming Email does not remove email, but the check ignores letter case and would say that it does.
		differsOnlyInCase := func(name string) bool {
			exact := translate.ExactField(name)
			return exact != field && strings.EqualFold(exact, field)
		}
		if e.words[0] == "rename" && slices.ContainsFunc(e.words[1:], differsOnlyInCase) {
			return false
		}
		o.Reshape[i+1] = transform.JoinWords(e.words...)
		if e.when != "" {
			o.ReshapeIf[i+1] = e.when
		}
	}
	before, err := mapping.New(o)
	if err != nil {
		return false // Parsing the translated config reports the error under its key.
	}
	o.Reshape[len(edits)+1] = transform.JoinWords("drop", field)
	after, err := mapping.New(o)
	return err == nil && len(after.CheckReshape()) > len(before.CheckReshape())
}
