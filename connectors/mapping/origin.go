package mapping

import (
	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/connectors/transform"
)

// Origin returns the columns by which a record's rows can be found in a table. It goes by what fills a column,
// and not by its name. shared says that more than one topic feeds the table.
func (m *Mapper) Origin(t *column.Table, shared bool) (column.Origin, error) {
	origin := column.Origin{
		Topic:     m.columnFedBy(t, transform.TopicName),
		Partition: m.columnFedBy(t, transform.PartitionNumber),
		Offset:    m.columnFedBy(t, transform.OffsetNumber),
	}
	lacksPosition := origin.Partition == "" || origin.Offset == ""
	switch {
	case lacksPosition && m.options.PlainNames:
		return origin, fault.Setupf("%w: with record.columns=plain, no column of %s holds a record's partition and offset; "+
			"fill two with column.NAME.from=partition and column.NAME.from=offset", column.ErrCannotTell, t.Name)
	case lacksPosition:
		return origin, fault.Setupf("%w: %s needs the columns _partition UInt32 and _offset UInt64",
			column.ErrCannotTell, t.Name)
	case origin.Topic == "" && shared:
		return origin, fault.Setupf("%w: several topics feed %s, so it needs the column _topic String too",
			column.ErrCannotTell, t.Name)
	}
	return origin, nil
}

// columnFedBy returns the first column that holds a part of the record unchanged, or "".
func (m *Mapper) columnFedBy(t *column.Table, part transform.Part) string {
	for _, def := range t.Columns {
		src, hasSource := m.sources.Of(def.Name)
		unchanged := m.layouts[def.Name] == (column.Layout{}) && m.options.Overflow[def.Name] == ""
		if hasSource && src.Part == part && unchanged {
			return def.Name
		}
	}
	return ""
}
