package transform

import (
	"fmt"
	"strconv"
	"time"

	"github.com/expr-lang/expr/vm"

	"millrace/connectors/fault"
	"millrace/connectors/format"
)

// filterStage emits the rows for which the filter is true.
type filterStage struct {
	pipeline *Pipeline
	filter   *evaluator
	next     Emit
}

func (s *filterStage) process(row *format.Value) error {
	s.pipeline.Row = row
	keep, err := s.filter.matches(&s.pipeline.Scope)
	if !keep {
		s.pipeline.Dropped++
		return err
	}
	return s.next(row)
}

// endRecord has nothing to do, because the evaluator lets go of each row at once.
func (s *filterStage) endRecord() {}

func (s *filterStage) capacity() int { return 0 }

// evaluator runs a filter, on one goroutine at a time.
type evaluator struct {
	*filter
	machine   vm.VM
	variables map[string]any
}

func (f *filter) newEvaluator() *evaluator { return &evaluator{filter: f, variables: map[string]any{}} }

// matches reports whether the filter is true for the current row. It is false with an error.
func (e *evaluator) matches(in *Scope) (bool, error) {
	defer e.reset()
	for i := range e.inputs {
		v, err := in.Find(&e.inputs[i].source)
		if err != nil {
			return false, err
		}
		e.variables[e.inputs[i].variable] = exprValue(v)
	}
	result, err := e.machine.Run(e.program, e.variables)
	if err != nil {
		return false, fault.Badf("the filter fails on it: %w; "+
			"give a field that may be absent a default, as in (amount ?? 0) > 5", oneLine(err))
	}
	isTrue, isBool := result.(bool)
	if !isBool {
		return false, fault.Badf("the filter gives %.80s for it, not true or false; compare that, as in flag == true",
			fmt.Sprint(result))
	}
	return isTrue, nil
}

// reset drops the references to the message.
func (e *evaluator) reset() {
	clear(e.variables)
	clear(e.machine.Stack[:cap(e.machine.Stack)])
	clear(e.machine.Variables)
}

// exprValue converts a value, which may be nil, to the Go type that expr computes with.
func exprValue(v *format.Value) any {
	if v == nil {
		return nil
	}
	switch v.Kind {
	case format.Null:
		return nil
	case format.Bool:
		return v.N != 0
	case format.Int:
		return int(v.N)
	case format.Float64:
		return v.Float()
	case format.Uint, format.Decimal, format.Number, format.Float32:
		if v.Kind == format.Decimal && v.N <= 1<<53 && v.N >= -1<<53 {
			return float64(v.N) / float64(format.Pow10(v.Scale)) // both are exact, so this is the nearest float
		}
		f, _ := strconv.ParseFloat(format.View(v.AppendText(nil)), 64) // infinite when out of range
		return f
	case format.Instant, format.Local:
		return time.Unix(v.N, int64(v.Nanos)).UTC()
	case format.Date:
		return time.Unix(0, 0).UTC().AddDate(0, 0, int(v.N))
	case format.Clock:
		return time.Duration(v.N)*time.Second + time.Duration(v.Nanos)
	case format.Array:
		elements := make([]any, 0, v.Len())
		for element := range v.Children {
			elements = append(elements, exprValue(element))
		}
		return elements
	case format.Object:
		fields := map[string]any{}
		for field := range v.Children {
			fields[field.Name] = exprValue(field)
		}
		return fields
	default:
		return v.S
	}
}
