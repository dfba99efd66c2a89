package task

import (
	"cmp"

	"millrace/connectors/fault"
)

// Workers tell each other both forms of an error's text. A caller of the API gets one of them: the
// whole text if it may see the contents of messages, and else the public one.

// shownText withholds all of a text that comes without a public form, as from an older worker.
func shownText(whole, public string, withPayload bool) string {
	if withPayload || whole == "" {
		return whole
	}
	return cmp.Or(public, fault.Withheld)
}

// Shown returns the trouble as a caller may see it.
func (t Problem) Shown(withPayload bool) Problem {
	return Problem{Text: shownText(t.Text, t.Public, withPayload), Failed: t.Failed}
}

// Shown returns the event as a caller may see it.
func (e Event) Shown(withPayload bool) Event {
	if e.Kind == EventError {
		e.Message = shownText(e.Message, e.Public, withPayload)
	}
	e.Public = ""
	return e
}

// Show leaves in the report what a caller may see.
func (r *Report) Show(withPayload bool) {
	r.Problem = r.Problem.Shown(withPayload)
	for i, p := range r.Partitions {
		r.Partitions[i].Problem = p.Problem.Shown(withPayload)
	}
	for i, b := range r.Held {
		r.Held[i].Error = shownText(b.Error, b.Public, withPayload)
		for j, k := range b.Blocks {
			b.Blocks[j].Doubt = shownText(k.Doubt, k.Public, withPayload)
			b.Blocks[j].Public = ""
		}
	}
}
