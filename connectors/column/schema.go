package column

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"millrace/connectors/format"
)

// Schema is a Table whose types are compiled. It never changes, and any number of Rows share it.
type Schema struct {
	table   *Table
	columns []compiledColumn
	groups  []group
	// required lists the columns for which every row must have a value.
	required []int
	// clientDefaults counts the columns whose default is written here rather than by the server.
	clientDefaults int
	// eitherRequired lists pairs of a time column and a key column that is computed from it. Every row must have one of
	// the two.
	eitherRequired [][2]int
	// defaultRowSize is the size of a row of defaults.
	defaultRowSize int
	// usualLengths has the lengths that NoteSize last saw: the number of rows, and then the lengths of data and ends for
	// each buffer.
	usualLengths atomic.Pointer[[]int]
	// unsortable is set once sorting a block has panicked.
	unsortable atomic.Bool
}

type compiledColumn struct {
	def *Def
	// typ is nil, and err says why, when the column cannot be fed.
	typ *colType
	err error
	// fallback is the column's Default, or DefaultComputed if a constant cannot be written here.
	fallback Default
	required bool
	// alwaysSent is set if leaving the column out of an insert would give it another value than the default written here.
	alwaysSent  bool
	defaultSize int
}

// group is a Nested column, which the server lists as arrays named group.member.
type group struct {
	name    string
	members []int
	// element is the tuple of one element of each member.
	element *colType
}

// Source says how one column is fed.
type Source struct {
	Layout   Layout
	Overflow Overflow
	// Debezium is set if the values are Debezium's, whose text for a decimal may be base64.
	Debezium bool
	// OwnSource keeps a member of a Nested column out of its group, because it has a source of its own.
	OwnSource bool
	// Hidden names the fields that are dropped or masked. They are found by name, so a tuple with such an element rejects
	// an array, whose elements have no names.
	Hidden []string
}

// Compile prepares the writers of a table. sources holds the columns that need one, by name.
func Compile(t *Table, sources map[string]Source) *Schema {
	s := &Schema{table: t, columns: make([]compiledColumn, len(t.Columns))}
	for i := range t.Columns {
		def := &t.Columns[i]
		c := &s.columns[i]
		c.def = def
		c.fallback = def.Default
		opts := typeOptions{
			Source: sources[def.Name], zone: cmp.Or(t.Zone, time.UTC), basicTimes: t.BasicTimes, wideTimes: t.WideTimes,
		}
		c.typ, c.err = opts.parse(def.Type)
		if c.err != nil {
			continue
		}
		s.checkDefault(c)
		// If an insert leaves out a Date32, the server stores 1900-01-01 and not the type's zero.
		c.alwaysSent = c.fallback == DefaultBatchTime || (c.fallback == DefaultZero && strings.Contains(def.Type, "Date32"))
		c.defaultSize = max(c.typ.zeroSize, len(def.Constant))
		s.defaultRowSize += c.defaultSize
		if c.required {
			s.required = append(s.required, i)
		}
		for _, name := range def.KeyColumnsDerived {
			if by := slices.IndexFunc(t.Columns, func(d Def) bool { return d.Name == name }); by >= 0 && c.zeroIs1970() {
				s.eitherRequired = append(s.eitherRequired, [2]int{i, by})
			}
		}
		if c.fallback != DefaultComputed {
			s.clientDefaults++
		}
	}
	s.findGroups(sources)
	return s
}

func (c *compiledColumn) zeroIs1970() bool {
	isTime := c.typ.family == dateFamily || c.typ.family == instantFamily
	return c.fallback == DefaultZero && !c.typ.nullable && isTime
}

// checkDefault checks that a column's default can be written here, and finds out whether it needs a value in every row.
func (s *Schema) checkDefault(c *compiledColumn) {
	trial := new(buffer).init(c.typ, &columnState{messageState: new(messageState)})
	switch c.fallback {
	case DefaultZero:
		c.required = c.def.InPartitionKeyOrTTL && c.zeroIs1970()
	case DefaultConstant:
		if rest, ok := trial.appendRowBinary(c.def.Constant); !ok || len(rest) > 0 {
			c.fallback = DefaultComputed
		}
	case DefaultBatchTime:
		if now := s.timeValue(c.typ, time.Unix(year1990, 0)); c.typ.put(trial, &now) != nil {
			c.typ = nil
			c.err = fmt.Errorf("type %s cannot hold the time that is its DEFAULT", c.def.Type)
		}
	case DefaultComputed:
	}
}

// timeValue returns what now() would give a column at time t. A date or a text is in the server's time zone.
func (s *Schema) timeValue(typ *colType, t time.Time) format.Value {
	t = t.In(cmp.Or(s.table.Zone, time.UTC))
	v := format.Value{Kind: format.Instant, N: t.Unix(), Nanos: uint32(t.Nanosecond())}
	switch typ.family {
	case dateFamily:
		_, offset := t.Zone()
		v.N += int64(offset)
	case stringFamily:
		v = format.Value{Kind: format.Text, S: t.Format(time.DateTime)}
	case floatFamily:
		v = format.OfInt(t.Unix())
	default:
	}
	return v
}

func (s *Schema) findGroups(sources map[string]Source) {
	var names [][]string
	var elements [][]*colType
	at := map[string]int{}
	for i, c := range s.columns {
		prefix, member, dotted := strings.Cut(c.def.Name, ".")
		if !dotted || c.typ == nil || !strings.HasPrefix(c.def.Type, "Array(") || sources[c.def.Name].OwnSource {
			continue
		}
		g, ok := at[prefix]
		if !ok {
			g = len(s.groups)
			at[prefix] = g
			s.groups = append(s.groups, group{name: prefix})
			names = append(names, nil)
			elements = append(elements, nil)
		}
		s.groups[g].members = append(s.groups[g].members, i)
		names[g] = append(names[g], member)
		elements[g] = append(elements[g], c.typ.children[0])
	}
	for g := range s.groups {
		first := s.columns[s.groups[g].members[0]].def
		s.groups[g].element = sources[first.Name].tupleType(names[g], elements[g])
		s.groups[g].element.name = "Nested(" + strings.Join(names[g], ", ") + ")"
	}
}

// Problem says why a column cannot be fed, or returns nil.
func (s *Schema) Problem(column int) error { return s.columns[column].err }

// UsesLayout reports whether a column holds times that its Layout applies to.
func (s *Schema) UsesLayout(column int) bool {
	return s.columns[column].typ != nil && s.columns[column].typ.usesLayout
}

// UsesOverflow reports whether a column holds times or numbers that its Overflow applies to.
func (s *Schema) UsesOverflow(column int) bool {
	return s.columns[column].typ != nil && s.columns[column].typ.usesOverflow
}

// IsString reports whether a column is a String, perhaps Nullable or LowCardinality.
func (s *Schema) IsString(column int) bool {
	return s.columns[column].typ != nil && s.columns[column].typ.family == stringFamily
}

// IsComposite reports whether a column's values hold others.
func (s *Schema) IsComposite(column int) bool {
	typ := s.columns[column].typ
	if typ != nil && typ.shape == nullableShape {
		typ = typ.children[0]
	}
	return typ == nil || typ.shape > stringShape
}

// Groups names the Nested columns, in the order in which PutGroup counts them.
func (s *Schema) Groups() []string {
	names := make([]string, len(s.groups))
	for i, g := range s.groups {
		names[i] = g.name
	}
	return names
}
