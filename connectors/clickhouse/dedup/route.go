package dedup

import (
	"slices"
	"strings"
)

// viewSeparator stands between the names of the views in a chain.
const viewSeparator = " > "

// Route is one way by which the rows of an insert reach a table that stores them.
type Route struct {
	Table string `json:"table"`
	// Views names the materialized views that the rows pass, in order. It is empty if they pass none.
	Views string `json:"views,omitempty"`
}

// NewRoute returns the route to a table through a chain of views.
func NewRoute(table string, views []string) Route {
	return Route{Table: table, Views: strings.Join(views, viewSeparator)}
}

// passes reports whether the rows pass the view.
func (r Route) passes(view string) bool {
	return strings.Contains(viewSeparator+r.Views+viewSeparator, viewSeparator+view+viewSeparator)
}

// Successor returns the route among now that r has become, since a view may have been renamed or made again, also with
// a new inner table. then lists the routes that there were beside r.
func (r Route) Successor(then, now []Route) (Route, bool) {
	if slices.Contains(now, r) {
		return r, true
	}
	for _, other := range now {
		isAlike := other.Table == r.Table || (r.Views != "" && other.Views == r.Views)
		if isAlike && !slices.Contains(then, other) {
			return other, true
		}
	}
	return Route{}, false
}

func (r Route) String() string {
	if r.Views == "" {
		return r.Table
	}
	return r.Table + " (behind " + r.Views + ")"
}
