package dedup

import (
	"cmp"
	"encoding/json"
	"slices"
)

// Loaded says which tables have a record that others have rejected. A dead letter holds it as JSON.
type Loaded struct {
	// Into lists the routes by which the record has landed, and Lacking the others that there were.
	Into    []Route `json:"into"`
	Lacking []Route `json:"lacking,omitempty"`
	// Identities has a digest for the name of each table, by which the table is known again after a rename.
	Identities map[string]string `json:"identities,omitempty"`
}

// Identities returns Loaded.Identities for the tables of a state.
func (s State) Identities() map[string]string {
	identities := map[string]string{}
	for _, t := range s.Tables {
		identities[t.Name] = Digest(t.Identity())
	}
	return identities
}

func (l Loaded) String() string {
	text, _ := json.Marshal(l) // Strings always encode.
	return string(text)
}

// ParseLoaded reads the result of String. With the empty text, no table has the record.
func ParseLoaded(text string) (l Loaded, err error) {
	if text != "" {
		err = json.Unmarshal([]byte(text), &l)
	}
	return l, err
}

// StillLacking returns the routes of now by which the record has not landed: first those that lacked it, and then any
// that are new.
func (l Loaded) StillLacking(now State) (lacking []Route) {
	names := map[string]string{}
	for name, identity := range now.Identities() {
		names[identity] = name
	}
	then := slices.Concat(l.Into, l.Lacking)
	for i, r := range then {
		then[i].Table = cmp.Or(names[l.Identities[r.Table]], r.Table)
	}
	routes := now.Routes()
	var known []Route
	for i, r := range then {
		// If a route that has the record and one that lacks it have both become the same route, it counts as having it.
		successor, exists := r.Successor(then, routes)
		if !exists || slices.Contains(known, successor) {
			continue
		}
		known = append(known, successor)
		if i >= len(l.Into) {
			lacking = append(lacking, successor)
		}
	}
	return append(lacking, slices.DeleteFunc(routes, func(r Route) bool { return slices.Contains(known, r) })...)
}
