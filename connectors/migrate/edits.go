package migrate

import (
	"slices"
	"strconv"
	"strings"

	"millrace/connectors/mapping"
)

// names reports whether one of an edit's words is a field's name.
func (e edit) names(field string) bool {
	return slices.ContainsFunc(e.words[1:], func(word string) bool {
		return strings.EqualFold(word, field) || strings.EqualFold(word, exactField(field))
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

// keepSchemaTimes leaves InsertField's timestamp a time where that shows. In a message with a schema it
// is one to later transforms and to auto.evolve. Without a schema it is a count of milliseconds.
func (c *chain) keepSchemaTimes() {
	if c.Config["format"] == "json" {
		return
	}
	for i, at := range slices.Backward(c.stamps) {
		field := c.edits[at-1].words[1]
		isRead := slices.ContainsFunc(c.edits[at+1:], func(e edit) bool { return e.words[0] != "keep" && e.names(field) })
		if isRead || c.Config["table.evolve"] != "" {
			c.edits = slices.Delete(c.edits, at, at+1)
			c.stamps = slices.Delete(c.stamps, i, i+1)
		}
	}
}

// renumberOwnEdits moves up the user's own reshape.N keys if one has a number that InsertField's timestamp needs.
// That took one number in the first release, and now takes two.
func (c *chain) renumberOwnEdits() {
	const prefix = "reshape."
	added, last := len(c.stamps), len(c.edits)
	renamed, collides := map[string]string{}, false
	for _, key := range c.left(prefix) {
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
		c.move(key, to)
	}
}

// dropIdleFields takes out of each drop, keep and mask the fields that an earlier transform has removed.
// Connect passes over those, but a reshape.N key may not name them.
func (c *chain) dropIdleFields() {
	var kept []edit
	for _, e := range c.edits {
		if start := map[string]int{"drop": 1, "keep": 1, "mask": 1, "mask-with": 2}[e.words[0]]; start > 0 && len(kept) > 0 {
			fields := slices.DeleteFunc(slices.Clone(e.words[start:]), func(field string) bool { return isGone(field, kept) })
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

// isGone reports whether no row has a field after some edits.
func isGone(field string, edits []edit) bool {
	o := mapping.Options{PlainNames: true, Reshape: map[int]string{}, ReshapeIf: map[int]string{}}
	for i, e := range edits {
		// A rename of Email leaves email, which the check takes for the same field.
		isAlike := func(name string) bool { return exactField(name) != field && strings.EqualFold(exactField(name), field) }
		if e.words[0] == "rename" && slices.ContainsFunc(e.words[1:], isAlike) {
			return false
		}
		o.Reshape[i+1] = mapping.JoinWords(e.words...)
		if e.when != "" {
			o.ReshapeIf[i+1] = e.when
		}
	}
	before, err := mapping.New(o)
	if err != nil {
		return false // it is found again, under its key
	}
	o.Reshape[len(edits)+1] = mapping.JoinWords("drop", field)
	after, err := mapping.New(o)
	return err == nil && len(after.CheckReshape()) > len(before.CheckReshape())
}
