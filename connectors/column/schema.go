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
	columns []compiled
	groups  []group
	// required lists the columns that every row must give, and filled counts those whose default
	// is written here rather than by the server.
	required []int
	filled   int
	// either lists pairs of a time and a column computed from it, of which every row must give one.
	either [][2]int
	// floor is the size of a row of defaults.
	floor int
	// usual is what the buffers of some Rows lately held.
	usual atomic.Pointer[[]int]
	// unsortable is set once sorting a block has panicked.
	unsortable atomic.Bool
}

type compiled struct {
	def *Def
	// kind is nil, and err says why, when the column cannot be fed.
	kind *kind
	err  error
	// fallback is the column's Default, as far as it can be honoured here.
	fallback Default
	required bool
	// alwaysSent is set if the server would fill the column otherwise than is done here.
	alwaysSent bool
	floor      int
}

// group is a Nested column, which the server lists as arrays named group.member.
type group struct {
	name    string
	members []int
	// element is the tuple of one element of each member.
	element *kind
}

// Source says how one column is fed.
type Source struct {
	Layout   Layout
	Overflow Overflow
	// Debezium is set if the values are Debezium's, whose text for a decimal may be base64.
	Debezium bool
	// Apart keeps a member of a Nested column out of its group, because it has a source of its own.
	Apart bool
	// Hidden names fields that are dropped or masked. That is done by name, so a tuple with such a member takes no array.
	Hidden []string
}

// Compile prepares the writers of a table. sources holds the columns that need one, by name.
func Compile(t *Table, sources map[string]Source) *Schema {
	s := &Schema{table: t, columns: make([]compiled, len(t.Columns))}
	for i := range t.Columns {
		def, c := &t.Columns[i], &s.columns[i]
		c.def, c.fallback = def, def.Default
		r := reading{Source: sources[def.Name], zone: cmp.Or(t.Zone, time.UTC), basic: t.BasicTimes, wide: t.WideTimes}
		if c.kind, c.err = r.parse(def.Type); c.err != nil {
			continue
		}
		s.settleDefault(c)
		// For a Date32 that an insert leaves out, the server takes 1900 rather than the zero.
		c.alwaysSent = c.fallback == DefaultBatchTime || c.fallback == DefaultZero && strings.Contains(def.Type, "Date32")
		c.floor = max(c.kind.floor, len(def.Constant))
		s.floor += c.floor
		if c.required {
			s.required = append(s.required, i)
		}
		for _, name := range def.KeyColumnsDerived {
			if by := slices.IndexFunc(t.Columns, func(d Def) bool { return d.Name == name }); by >= 0 && c.zeroIs1970() {
				s.either = append(s.either, [2]int{i, by})
			}
		}
		if c.fallback != DefaultComputed {
			s.filled++
		}
	}
	s.findGroups(sources)
	return s
}

func (c *compiled) zeroIs1970() bool {
	return c.fallback == DefaultZero && !c.kind.nullable && (c.kind.family == dateFamily || c.kind.family == instantFamily)
}

func (s *Schema) settleDefault(c *compiled) {
	trial := new(buffer).init(c.kind, &notes{ledger: new(ledger)})
	switch c.fallback {
	case DefaultZero:
		c.required = c.def.InPartitionKeyOrTTL && c.zeroIs1970()
	case DefaultConstant:
		if rest, ok := trial.read(c.def.Constant); !ok || len(rest) > 0 {
			c.fallback = DefaultComputed
		}
	case DefaultBatchTime:
		if now := s.timeValue(c.kind, time.Unix(year1990, 0)); c.kind.put(trial, &now) != nil {
			c.kind, c.err = nil, fmt.Errorf("type %s cannot hold the time that is its DEFAULT", c.def.Type)
		}
	case DefaultComputed:
	}
}

// timeValue is what now() would give a column: a date or a text follows the server's zone.
func (s *Schema) timeValue(k *kind, t time.Time) format.Value {
	t = t.In(cmp.Or(s.table.Zone, time.UTC))
	v := format.Value{Kind: format.Instant, N: t.Unix(), Nanos: uint32(t.Nanosecond())}
	switch k.family {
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
	var elements [][]*kind
	at := map[string]int{}
	for i, c := range s.columns {
		prefix, member, dotted := strings.Cut(c.def.Name, ".")
		if !dotted || c.kind == nil || !strings.HasPrefix(c.def.Type, "Array(") || sources[c.def.Name].Apart {
			continue
		}
		g, ok := at[prefix]
		if !ok {
			g, at[prefix] = len(s.groups), len(s.groups)
			s.groups, names, elements = append(s.groups, group{name: prefix}), append(names, nil), append(elements, nil)
		}
		s.groups[g].members = append(s.groups[g].members, i)
		names[g], elements[g] = append(names[g], member), append(elements[g], c.kind.kids[0])
	}
	for g := range s.groups {
		first := s.columns[s.groups[g].members[0]].def
		s.groups[g].element = sources[first.Name].tupleKind(names[g], elements[g])
		s.groups[g].element.name = "Nested(" + strings.Join(names[g], ", ") + ")"
	}
}

// Problem says why a column cannot be fed, or returns nil.
func (s *Schema) Problem(column int) error { return s.columns[column].err }

// Timed reports whether a column holds times that its Layout applies to.
func (s *Schema) Timed(column int) bool {
	return s.columns[column].kind != nil && s.columns[column].kind.timed
}

// Bounded reports whether a column holds times or numbers that its Overflow applies to.
func (s *Schema) Bounded(column int) bool {
	return s.columns[column].kind != nil && s.columns[column].kind.bounded
}

// IsString reports whether a column is a String, perhaps Nullable or LowCardinality.
func (s *Schema) IsString(column int) bool {
	return s.columns[column].kind != nil && s.columns[column].kind.family == stringFamily
}

// IsComposite reports whether a column's values hold others.
func (s *Schema) IsComposite(column int) bool {
	k := s.columns[column].kind
	if k != nil && k.shape == nullableShape {
		k = k.kids[0]
	}
	return k == nil || k.shape > stringShape
}

// Groups names the Nested columns, in the order in which PutGroup counts them.
func (s *Schema) Groups() []string {
	names := make([]string, len(s.groups))
	for i, g := range s.groups {
		names[i] = g.name
	}
	return names
}
