package dedup

import "strings"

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

func (r Route) String() string {
	if r.Views == "" {
		return r.Table
	}
	return r.Table + " (behind " + r.Views + ")"
}
