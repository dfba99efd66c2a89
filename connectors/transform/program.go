// Package transform turns a record into the rows that are stored: it runs the decoders, then the filter, and
// then the reshape.N edits. It also owns paths such as $.a.b[0], by which config keys name a part of a record.
//
// A [Program] is the compiled config, which all goroutines share. A [Pipeline] runs it on one goroutine, as a
// chain of stages in which each stage emits rows to the next:
//
//	decoder -> filter -> reshape -> the caller's Emit
//
// A stage that the config does not ask for is left out of the chain, so it costs nothing. To add a stage, compile
// its keys in [Compile], implement the stage interface, and give it its place in [Program.NewPipeline].
//
// The package knows nothing of tables, and sees messages only as the value trees of package format.
package transform

import (
	"errors"
	"slices"

	"millrace/connectors/fault"
)

// Options are the config keys that decide which rows a record gives.
type Options struct {
	Filter string
	// Reshape and ReshapeIf hold reshape.N and reshape.N.if, by N.
	Reshape, ReshapeIf map[int]string
	// NameSeparators are the characters that lead into a nested field in a name, as the dot does in user.email.
	NameSeparators string
}

// Program is the compiled Options of one connector. It is safe for concurrent use.
type Program struct {
	// filter is nil if the connector has none.
	filter *filter
	edits  []*Edit
	naming naming
}

// Compile checks and compiles the options. Each problem starts with its config key.
//
// It returns a Program even with an error, so that the caller can go on to find the problems of other keys.
// Such a Program must not be run.
func Compile(o Options) (*Program, error) {
	p := &Program{naming: naming{separators: o.NameSeparators}}
	var filterErr, editsErr error
	if o.Filter != "" {
		p.filter, filterErr = compileFilter(o.Filter)
	}
	p.edits, editsErr = compileEdits(o.Reshape, o.ReshapeIf, p.naming)
	return p, errors.Join(fault.ForKey("filter", filterErr), editsErr)
}

// WithoutFilter returns the same Program, but with no filter.
func (p *Program) WithoutFilter() *Program {
	unfiltered := *p
	unfiltered.filter = nil
	return &unfiltered
}

// ReadsKey reports whether the filter or an edit needs the decoded key.
func (p *Program) ReadsKey() bool {
	return p.filter.readsKey() || slices.ContainsFunc(p.edits, (*Edit).readsKey)
}

// FilterReads reports whether there is a filter that reads this top-level field.
func (p *Program) FilterReads(field string) bool { return p.filter.readsField(field) }

// Edits returns the reshape.N keys, in the order in which they run.
func (p *Program) Edits() []*Edit { return p.edits }
