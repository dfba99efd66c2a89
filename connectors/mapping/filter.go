package mapping

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/vm"
)

// unsteady are the functions whose result could differ in a resend: by the clock, by the worker's
// zone or by the order of a map.
var unsteady = []string{"now", "timezone", "keys", "values", "toPairs"}

// filter is a compiled expression. Each path in it has become one variable, so that a row costs only
// the values that are read, and a path through an absent field is nil.
type filter struct {
	program *vm.Program
	inputs  []input
}

type input struct {
	variable string
	source
}

func compileFilter(text string) (*filter, error) {
	tree, err := parser.Parse(text)
	if err != nil {
		return nil, oneLine(err)
	}
	paths := &pathFinder{declared: map[string]bool{}, sources: map[string]source{}}
	if ast.Walk(&tree.Node, visit(paths.vet)); paths.err != nil {
		return nil, paths.err
	}
	// Told that its variables are a map, expr reads them without reflection.
	program, err := expr.Compile(text, expr.Env(map[string]any{}), expr.AllowUndefinedVariables(), expr.Patch(paths), expr.Timezone("UTC"))
	if err != nil {
		return nil, oneLine(err)
	}
	root := program.Node()
	if t := root.Type(); t != nil && t.Kind() != reflect.Bool && t.Kind() != reflect.Interface {
		return nil, fmt.Errorf(`it gives %s, not true or false; write a condition such as status == "paid"`, t)
	}
	used := map[string]bool{}
	ast.Walk(&root, visit(func(n ast.Node) {
		if id, ok := n.(*ast.IdentifierNode); ok && !paths.declared[id.Value] {
			used[id.Value] = true
		}
	}))
	f := &filter{program: program}
	for _, variable := range slices.Sorted(maps.Keys(used)) {
		f.inputs = append(f.inputs, input{variable, paths.sources[variable]})
	}
	return f, nil
}

func (f *filter) readsKey() bool {
	return slices.ContainsFunc(f.inputs, func(in input) bool { return in.part == keyPath })
}

// reads reports whether the filter, if there is one, looks at a top-level field.
func (f *filter) reads(field string) bool {
	return f != nil && slices.ContainsFunc(f.inputs, func(in input) bool {
		return in.part == rowPath && len(in.path) > 0 && in.path[0].name == field
	})
}

// oneLine drops the drawing from one of expr's errors.
func oneLine(err error) error {
	if e, ok := errors.AsType[*file.Error](err); ok {
		return fmt.Errorf("%.200s, at character %d", e.Message, e.From+1)
	}
	return err
}

type visit func(ast.Node)

func (v visit) Visit(n *ast.Node) { v(*n) }

// pathFinder rewrites a.b[0] into one variable. It meets children before their parent.
type pathFinder struct {
	// declared holds the names of let, and sources the meaning of all other variables.
	declared map[string]bool
	sources  map[string]source
	err      error
}

func (p *pathFinder) vet(node ast.Node) {
	switch n := node.(type) {
	case *ast.VariableDeclaratorNode:
		p.declared[n.Name] = true
	case *ast.BuiltinNode:
		if slices.Contains(unsteady, n.Name) {
			p.err = fmt.Errorf("%s() could give another result when a batch is resent; use the record's fields or _timestamp", n.Name)
		}
	case *ast.CallNode:
		p.err = fmt.Errorf("%s is not a function that a filter can call", n.Callee)
	case *ast.IdentifierNode:
		if n.Value == "$env" {
			p.err = errors.New("$env is not available; $ is the whole row")
		}
	}
}

func (p *pathFinder) Visit(node *ast.Node) {
	var src source
	switch n := (*node).(type) {
	case *ast.IdentifierNode:
		if _, done := p.sources[n.Value]; done || p.declared[n.Value] {
			return
		}
		if part, ok := recordColumns[n.Value]; ok {
			src.part = part
		} else if n.Value != "$" {
			src.path = []step{{n.Value, -1}}
		}
	case *ast.MemberNode:
		var ok bool
		if src, ok = p.member(n); !ok {
			return
		}
	default:
		return
	}
	variable := "#" + strconv.Itoa(len(p.sources)) // no field is written so
	p.sources[variable] = src
	ast.Patch(node, &ast.IdentifierNode{Value: variable})
}

// member extends a variable's source by a constant name or index.
func (p *pathFinder) member(n *ast.MemberNode) (source, bool) {
	base, ok := n.Node.(*ast.IdentifierNode)
	if !ok || p.declared[base.Value] {
		return source{}, false
	}
	next := step{index: -1}
	switch property := n.Property.(type) {
	case *ast.StringNode:
		next.name = property.Value
	case *ast.IntegerNode:
		next.index = property.Value
	default:
		return source{}, false
	}
	switch src := p.sources[base.Value]; src.part {
	case allHeaders:
		return source{part: oneHeader, header: next.name}, next.index < 0
	case wholeKey:
		return source{part: keyPath, path: []step{next}}, true
	default:
		src.path = append(slices.Clone(src.path), next)
		return src, src.part == rowPath || src.part == keyPath
	}
}
