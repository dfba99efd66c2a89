package mapping

import (
	"slices"
	"strings"

	"millrace/connectors/format"
	"millrace/connectors/timelayout"
)

// NoteChangedRules has Tally.ChangedRule allow for reshape.N too, which costs another pass over each row.
func (s *RowWriter) NoteChangedRules() { s.reshaper.notesChangedRules = true }

// differsFromFirstRelease reports whether that release may have changed a row otherwise. It knew a field
// only at the top level and by its exact name, and only Go's layouts.
func (e *edit) differsFromFirstRelease(row *format.Value, names naming) bool {
	paths := e.paths
	switch e.verb {
	case "keep", "drop":
		if strings.Contains(e.text, ",") {
			return true
		}
	case "cast", "read-time", "write-time":
		paths = names.paths(e.words[:1])
		if layout, err := timelayout.Compile(e.words[len(e.words)-1]); e.verb != "cast" && err == nil && layout.HasGoPartInText() {
			return true
		}
	default:
		return false
	}
	for field := range row.Children {
		matchesAnew := func(path fieldPath) bool {
			_, matches := names.after(field.Name, path.steps)
			return matches && field.Name != path.written
		}
		if slices.ContainsFunc(paths, matchesAnew) || field.Meaning == format.Oneof || field.Aside && e.verb == "keep" {
			return true
		}
	}
	return false
}
