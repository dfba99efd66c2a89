package dryrun

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"

	"millrace/connectors/clickhouse/catalog"
	"millrace/connectors/clickhouse/inspect"
	"millrace/connectors/clickhouse/schema"
	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/clickhouse/transport"
	"millrace/connectors/column"
)

// Rows describes what one table would get of a block, after the views and the sharding key on the way to it.
type Rows struct {
	// SQL is a source for a FROM clause, with all of the table's columns. It reads transport.BlockTable.
	SQL string
	// Supplied names the columns that the table is given. It computes the others itself.
	Supplied []string
	// Settings must go with any statement that has the SQL.
	Settings url.Values

	query blockQuery
	body  column.Body
	// types has the type of each supplied column, after a view.
	types map[string]string
	// rowColumn, if it is not empty, names another column, which has the index of each row in the block.
	rowColumn string
}

// noPushdown ends a subquery. It keeps the server from moving a later condition into it, where that would see rows
// which an insert does not give it, or hide rows which an insert does.
const noPushdown = " LIMIT 1000000000000"

// RowsAt follows a block to a table of the state's graph. The inspected server runs all views, also those of shards.
// A table that is sharded at random gives each shard the whole block.
func RowsAt(ctx context.Context, state inspect.TableState, body column.Body, table *catalog.Node) (Rows, error) {
	p := newPlan(body, []*catalog.Node{state.Graph.Root})
	// A statement may count the block's bytes, to see that all have arrived.
	p.asTable = false
	r := rowsOfPlan(state, p, body)
	err := r.follow(ctx, table)
	return r, err
}

// follow makes the rows of the target those of a table behind it.
func (r *Rows) follow(ctx context.Context, table *catalog.Node) error {
	for _, n := range table.Path()[1:] {
		if err := r.enter(ctx, n); err != nil {
			return err
		}
	}
	return nil
}

func rowsOfTarget(state inspect.TableState, body column.Body) Rows {
	return rowsOfPlan(state, newPlan(body, []*catalog.Node{state.Graph.Root}), body)
}

func rowsOfPlan(state inspect.TableState, p plan, body column.Body) Rows {
	q := newBlockQuery(state, p, body, nil)
	source := p.sourceSQL(formatOf(state, body))
	return Rows{SQL: source, Supplied: namesOf(p.parsed), Settings: q.params, query: q, body: body}
}

// enter follows the rows to the next view or table.
func (r *Rows) enter(ctx context.Context, n *catalog.Node) error {
	if n.Definition == nil {
		return fmt.Errorf("%s is missing", n)
	}
	r.query.state.Release.AllowTypes(r.Settings, n.Columns)
	if n.IsView() {
		return r.enterView(ctx, n)
	}
	r.enterTable(n)
	return nil
}

// Select runs a query on the rows.
func (r Rows) Select(ctx context.Context, sql SelectFrom) ([][]string, error) {
	q := r.query
	q.selectFrom = func(string) string { return sql(r.SQL) }
	return q.run(ctx, r.body)
}

// enterView makes the rows those that a view selects from them.
func (r *Rows) enterView(ctx context.Context, view *catalog.Node) error {
	zeros := sqltext.Join(inputColumns(view), func(c schema.Column) string {
		return "materialize(" + c.CastSQL("") + ") AS " + sqltext.Identifier(c.Name)
	})
	if err := r.describe(ctx, withSource(view, "SELECT "+zeros)); err != nil {
		return err
	}
	r.SQL = "(" + r.passRowColumn(withSource(view, r.inputOf(view))) + ")"
	return nil
}

// inputColumns returns the columns that a view gets. SELECT * leaves out computed columns, so it gets only those of
// them that it names.
func inputColumns(view *catalog.Node) []schema.Column {
	named := view.Query.Names()
	return slices.DeleteFunc(slices.Clone(view.Parent.Columns), func(c schema.Column) bool {
		return c.Kind == schema.Ephemeral || (c.IsDerived() && !slices.Contains(named, c.Name))
	})
}

// inputOf returns the query that stands for a view's source table.
func (r *Rows) inputOf(view *catalog.Node) string {
	return r.selectSQL(sqltext.Join(namesOf(inputColumns(view)), sqltext.Identifier), r.SQL)
}

func (r *Rows) selectSQL(list, source string) string {
	if r.rowColumn != "" {
		list += ", " + r.rowColumn
	}
	return "SELECT " + list + " FROM " + source + noPushdown
}

// describe makes a query's columns the supplied ones. A view's own list of them may be out of date.
func (r *Rows) describe(ctx context.Context, sql string) error {
	q := transport.FormatQuery{SQL: "DESCRIBE (" + sql + ")", Format: "JSONCompactColumns", Settings: r.Settings}
	return r.query.state.Server.Stream(ctx, q, func(reply io.Reader) error {
		// The description starts with the names and the types, and the decoder drops its other columns.
		var description [2][]string
		if err := json.NewDecoder(reply).Decode(&description); err != nil {
			return err
		}
		names, types := description[0], description[1]
		if len(names) != len(types) {
			return transport.ErrBadReply
		}
		r.Supplied = names
		r.types = map[string]string{}
		for i, name := range names {
			r.types[name] = types[i]
		}
		return nil
	})
}

// withSource returns a view's query, with a subquery in the place of its source table.
func withSource(view *catalog.Node, subquery string) string {
	source := view.Parent.Name
	query := view.Query.String()
	type replacement struct {
		start, end int
		text       string
	}
	var replacements []replacement
	view.Query.Each(func(e sqltext.Expr) {
		for i, t := range e {
			isSource := t.IsName() && t.Text == source.Database && e.At(i+1).Is(".") && e.At(i+2).Text == source.Name
			if !isSource {
				continue
			}
			start := len(view.Query[0].Source) - len(t.Source)
			r := replacement{start: start, end: start + len(e[i:i+3].String())}
			switch {
			case e.At(i + 3).Is("."): // It qualifies a column.
				r.text = sqltext.Identifier(source.Name)
			case !e.At(i-1).Is("FROM", "JOIN"):
				continue
			case e.At(i + 3).Is("AS"):
				r.text = "(" + subquery + ")"
			default:
				r.text = "(" + subquery + ") AS " + sqltext.Identifier(source.Name)
			}
			replacements = append(replacements, r)
		}
	})
	slices.SortFunc(replacements, func(a, b replacement) int { return b.start - a.start })
	for _, r := range replacements {
		query = query[:r.start] + r.text + query[r.end:]
	}
	return query
}

// enterTable makes the rows those that a table gets from the view or the Distributed table before it.
func (r *Rows) enterTable(table *catalog.Node) {
	supplied, computed := r.suppliedTo(table)
	casts := sqltext.Join(supplied, func(c schema.Column) string {
		return c.CastSQL(sqltext.Identifier(c.Name)) + " AS " + sqltext.Identifier(c.Name)
	})
	r.SQL = withDefaults("("+r.selectSQL(casts, r.sourceOf(table))+")", inDependencyOrder(computed))
	r.Supplied = namesOf(supplied)
	r.types = nil
}

// suppliedTo divides a table's columns into those that the rows supply and those that it computes.
func (r *Rows) suppliedTo(table *catalog.Node) (supplied, computed []schema.Column) {
	for _, c := range table.Columns {
		offered := slices.Contains(r.Supplied, c.Name)
		if table.Parent.IsDistributed() {
			offered = table.Parent.PassesOn(c.Name)
		}
		if offered && !c.IsDerived() {
			supplied = append(supplied, c)
		} else {
			computed = append(computed, c)
		}
	}
	return supplied, computed
}

// sourceOf returns the SQL of the rows that go to a table.
func (r *Rows) sourceOf(table *catalog.Node) string {
	if !table.Parent.IsDistributed() {
		return r.SQL
	}
	return "(SELECT * FROM " + r.SQL + " WHERE " + goesToShard(table.Parent, table.Shard) + ")"
}

// goesToShard returns the condition for the rows that a Distributed table sends to a shard. Each shard has as many
// slots as its weight, and the server takes the key as an unsigned number of at least 32 bits.
func goesToShard(distributed *catalog.Node, number int64) string {
	if len(distributed.Shards) == 1 || distributed.IsShardedAtRandom() {
		return "1"
	}
	var from, to, slots int64
	for _, shard := range distributed.Shards {
		if shard.Number == number {
			from = slots
			to = slots + shard.Weight
		}
		slots += shard.Weight
	}
	const template = "if(byteSize({key}) <= 4, toUInt32({key}), toUInt64({key}))"
	key := strings.ReplaceAll(template, "{key}", distributed.ShardingKey().String())
	return fmt.Sprintf("%s %% %d BETWEEN %d AND %d", key, slots, from, to-1)
}

func namesOf(columns []schema.Column) []string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.Name
	}
	return names
}
