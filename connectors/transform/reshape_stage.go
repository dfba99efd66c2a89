package transform

import (
	"strings"

	"millrace/connectors/fault"
	"millrace/connectors/format"
	"millrace/connectors/format/json"
	"millrace/connectors/memory"
)

// reshapeStage applies the reshape.N edits to each row, and emits the result.
type reshapeStage struct {
	pipeline *Pipeline
	naming   naming
	edits    []runningEdit
	// parsed holds the row if the edits leave text with a JSON object in it.
	parsed format.Builder
	next   Emit
}

// runningEdit is an Edit with the state that one goroutine needs for it.
type runningEdit struct {
	*Edit
	// when is nil if the edit has no condition.
	when *evaluator
	// out holds the result. Edits cannot share a Builder, since a row may refer to text in any earlier one.
	out format.Builder
}

func newReshapeStage(pipeline *Pipeline, p *Program, meter *memory.Meter, next Emit) *reshapeStage {
	s := &reshapeStage{pipeline: pipeline, naming: p.naming, parsed: format.Builder{Memory: meter}, next: next}
	for _, e := range p.edits {
		running := runningEdit{Edit: e, out: format.Builder{Memory: meter}}
		if e.condition != nil {
			running.when = e.condition.newEvaluator()
		}
		s.edits = append(s.edits, running)
	}
	return s
}

func (s *reshapeStage) process(row *format.Value) error {
	p := s.pipeline
	// Conditions and the source of a set see the row as it was before the first edit.
	p.Row = row
	p.original = row
	// What the decoder said about the row's fields does not hold for the edited row.
	p.Decoded.Schema, p.Decoded.Shape = nil, nil
	row, err := s.reshape(row)
	if row == nil {
		p.Dropped++
		return err
	}
	return s.next(row)
}

// reshape returns the edited row. It returns nil for a row that an edit drops, and with an error.
func (s *reshapeStage) reshape(row *format.Value) (*format.Value, error) {
	p := s.pipeline
	for i := range s.edits {
		e := &s.edits[i]
		if e.when != nil {
			applies, err := e.when.matches(&p.Scope)
			if err != nil {
				return nil, fault.ForKey(e.Key, err)
			}
			if !applies {
				continue
			}
		}
		if p.notesChangedRules && e.differsFromFirstRelease(row, s.naming) {
			p.changedRule = true
		}
		e.out.Reset()
		kept, err := e.apply(row, &p.Scope, &e.out)
		if err != nil || !kept {
			return nil, fault.ForKey(e.Key, err)
		}
		row = e.out.Root()
	}
	if row.Kind == format.Text && strings.HasPrefix(strings.TrimSpace(row.S), "{") {
		s.parsed.Reset()
		if err := json.Parse("", strings.TrimSpace(row.S), &s.parsed); err != nil {
			return nil, fault.Badf("in the text that reshaping leaves: %w", err)
		}
		row = s.parsed.Root()
	}
	return row, nil
}

func (s *reshapeStage) endRecord() {
	s.pipeline.original = nil
	for i := range s.edits {
		s.edits[i].out.Reset()
		s.edits[i].out.Trim()
	}
	s.parsed.Reset()
	s.parsed.Trim()
}

func (s *reshapeStage) capacity() int {
	n := s.parsed.Cap()
	for i := range s.edits {
		n += s.edits[i].out.Cap()
	}
	return n
}
