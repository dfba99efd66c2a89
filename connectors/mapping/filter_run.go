package mapping

import (
	"fmt"
	"strconv"
	"time"

	"github.com/expr-lang/expr/vm"

	"millrace/connectors/fault"
	"millrace/connectors/format"
)

// filterRun evaluates a filter, on one goroutine at a time.
type filterRun struct {
	*filter
	machine   vm.VM
	variables map[string]any
}

func (f *filter) newRun() *filterRun { return &filterRun{filter: f, variables: map[string]any{}} }

func (r *filterRun) keeps(in *scope) (bool, error) {
	defer r.forget()
	for i := range r.inputs {
		v, err := in.find(&r.inputs[i].source)
		if err != nil {
			return false, err
		}
		r.variables[r.inputs[i].variable] = plain(v)
	}
	result, err := r.machine.Run(r.program, r.variables)
	if err != nil {
		return false, fault.Badf("the filter fails on it: %w; give a field that may be absent a default, as in (amount ?? 0) > 5", oneLine(err))
	}
	keep, ok := result.(bool)
	if !ok {
		return false, fault.Badf("the filter gives %.80s for it, not true or false; compare that, as in flag == true", fmt.Sprint(result))
	}
	return keep, nil
}

// forget drops the references to the message.
func (r *filterRun) forget() {
	clear(r.variables)
	clear(r.machine.Stack[:cap(r.machine.Stack)])
	clear(r.machine.Variables)
}

// plain converts a value for expr.
func plain(v *format.Value) any {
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
			return float64(v.N) / float64(format.Pow10(v.Scale)) // both are exact, so this is the nearest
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
			elements = append(elements, plain(element))
		}
		return elements
	case format.Object:
		fields := map[string]any{}
		for field := range v.Children {
			fields[field.Name] = plain(field)
		}
		return fields
	default:
		return v.S
	}
}
