package transform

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

// nondeterministic are the functions whose result could differ when a batch is resent, because it depends on the
// clock, on the worker's time zone or on the order of a map.
var nondeterministic = []string{"now", "timezone", "keys", "values", "toPairs"}

// filter is a compiled condition. Each path in it has become one variable, so that a row costs only the values
// that are read, and a path through an absent field gives nil instead of an error.
type filter struct {
	program *vm.Program
	inputs  []input
}

// input is one variable of a filter.
type input struct {
	variable string
	source   Source
}

func compileFilter(text string) (*filter, error) {
	tree, err := parser.Parse(text)
	if err != nil {
		return nil, oneLine(err)
	}
	rewriter := &pathRewriter{declared: map[string]bool{}, sources: map[string]Source{}}
	ast.Walk(&tree.Node, visitor(rewriter.check))
	if rewriter.err != nil {
		return nil, rewriter.err
	}
	program, err := expr.Compile(text,
		expr.Env(map[string]any{}), // with a map as its environment, expr reads variables without reflection
		expr.AllowUndefinedVariables(),
		expr.Patch(rewriter),
		expr.Timezone("UTC"))
	if err != nil {
		return nil, oneLine(err)
	}
	root := program.Node()
	if t := root.Type(); t != nil && t.Kind() != reflect.Bool && t.Kind() != reflect.Interface {
		return nil, fmt.Errorf(`it gives %s, not true or false; write a condition such as status == "paid"`, t)
	}
	return &filter{program: program, inputs: rewriter.inputsOf(root)}, nil
}

// readsKey reports whether the filter, which may be nil, has a path into the key.
func (f *filter) readsKey() bool {
	return f != nil && slices.ContainsFunc(f.inputs, func(in input) bool { return in.source.Part == KeyPath })
}

// readsField reports whether the filter, which may be nil, reads a top-level field.
func (f *filter) readsField(name string) bool {
	return f != nil && slices.ContainsFunc(f.inputs, func(in input) bool {
		return in.source.Part == RowPath && len(in.source.Path) > 0 && in.source.Path[0].Name == name
	})
}

// oneLine removes the lines in which one of expr's errors quotes the expression and points into it.
func oneLine(err error) error {
	if e, ok := errors.AsType[*file.Error](err); ok {
		return fmt.Errorf("%.200s, at character %d", e.Message, e.From+1)
	}
	return err
}

// visitor is an ast.Visitor that changes nothing.
type visitor func(ast.Node)

func (v visitor) Visit(n *ast.Node) { v(*n) }

// pathRewriter rewrites a path such as a.b[0] into one variable. It visits children before their parent.
type pathRewriter struct {
	// declared holds the variables that the expression declares with let.
	declared map[string]bool
	// sources holds the meaning of all other variables.
	sources map[string]Source
	err     error
}

// check notes the declared variables, and refuses what a filter may not use.
func (p *pathRewriter) check(node ast.Node) {
	switch n := node.(type) {
	case *ast.VariableDeclaratorNode:
		p.declared[n.Name] = true
	case *ast.BuiltinNode:
		if slices.Contains(nondeterministic, n.Name) {
			p.err = fmt.Errorf("%s() could give another result when a batch is resent; "+
				"use the record's fields or _timestamp", n.Name)
		}
	case *ast.CallNode:
		p.err = fmt.Errorf("%s is not a function that a filter can call", n.Callee)
	case *ast.IdentifierNode:
		if n.Value == "$env" {
			p.err = errors.New("$env is not available; $ is the whole row")
		}
	}
}

// Visit implements ast.Visitor.
func (p *pathRewriter) Visit(node *ast.Node) {
	var src Source
	var isPath bool
	switch n := (*node).(type) {
	case *ast.IdentifierNode:
		src, isPath = p.identifier(n.Value)
	case *ast.MemberNode:
		src, isPath = p.member(n)
	}
	if !isPath {
		return
	}
	variable := "#" + strconv.Itoa(len(p.sources)) // an expression cannot spell this name, so it hides no field
	p.sources[variable] = src
	ast.Patch(node, &ast.IdentifierNode{Value: variable})
}

// identifier returns the source that a bare name stands for, unless it is a variable already.
func (p *pathRewriter) identifier(name string) (Source, bool) {
	if _, rewritten := p.sources[name]; rewritten || p.declared[name] {
		return Source{}, false
	}
	if src, ok := RecordColumn(name); ok {
		return src, true
	}
	if name == "$" {
		return Source{Part: RowPath}, true
	}
	return Source{Part: RowPath, Path: Path{Field(name)}}, true
}

// member extends a variable's source by a constant name or index.
func (p *pathRewriter) member(n *ast.MemberNode) (Source, bool) {
	base, ok := n.Node.(*ast.IdentifierNode)
	if !ok || p.declared[base.Value] {
		return Source{}, false
	}
	var next Step
	switch property := n.Property.(type) {
	case *ast.StringNode:
		next = Field(property.Value)
	case *ast.IntegerNode:
		next = Step{Index: property.Value}
	default:
		return Source{}, false
	}
	switch src := p.sources[base.Value]; src.Part {
	case AllHeaders:
		return Source{Part: OneHeader, Header: next.Name}, next.Index < 0
	case WholeKey:
		return Source{Part: KeyPath, Path: Path{next}}, true
	default:
		src.Path = append(slices.Clone(src.Path), next)
		return src, src.Part == RowPath || src.Part == KeyPath
	}
}

// inputsOf returns the variables that are left in the rewritten expression. Those for the start of a longer
// path are not among them.
func (p *pathRewriter) inputsOf(root ast.Node) []input {
	used := map[string]bool{}
	ast.Walk(&root, visitor(func(n ast.Node) {
		if id, ok := n.(*ast.IdentifierNode); ok && !p.declared[id.Value] {
			used[id.Value] = true
		}
	}))
	var inputs []input
	for _, variable := range slices.Sorted(maps.Keys(used)) {
		inputs = append(inputs, input{variable: variable, source: p.sources[variable]})
	}
	return inputs
}
