package transform

import (
	"slices"
	"strings"

	"millrace/connectors/format"
	"millrace/connectors/timelayout"
)

// A batch that the first release recorded may be resent by this one. That is safe only if both make the same rows
// of its records, and some edits reach more fields than they did in that release.

// NoteChangedRules turns on the check behind TakeChangedRule. It costs another pass over each row.
func (p *Pipeline) NoteChangedRules() { p.notesChangedRules = true }

// TakeChangedRule reports whether the first release may have edited a row differently, since the last call.
func (p *Pipeline) TakeChangedRule() bool {
	changed := p.changedRule
	p.changedRule = false
	return changed
}

// differsFromFirstRelease reports whether that release may have edited a row differently. It found a field only
// at the top level and by its exact name, did not split lists at commas, and knew only Go's time layouts.
func (e *Edit) differsFromFirstRelease(row *format.Value, names naming) bool {
	fields := e.fields
	switch e.verb {
	case verbKeep, verbDrop:
		if strings.Contains(e.text, ",") {
			return true
		}
	case verbCast:
		fields = names.parseFields(e.args[:1])
	case verbReadTime, verbWriteTime:
		fields = names.parseFields(e.args[:1])
		if layout, err := timelayout.Compile(e.args[len(e.args)-1]); err == nil && layout.HasGoPartInText() {
			return true
		}
	default:
		return false
	}
	for field := range row.Children {
		matchesInexactly := func(named fieldPath) bool {
			_, matches := names.enterField(field.Name, named.path)
			return matches && field.Name != named.written
		}
		keptForEnvelope := field.Synthetic && e.verb == verbKeep
		if slices.ContainsFunc(fields, matchesInexactly) || field.Meaning == format.Oneof || keptForEnvelope {
			return true
		}
	}
	return false
}
