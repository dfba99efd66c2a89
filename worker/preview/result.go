package preview

import (
	"cmp"
	"encoding/json"
)

// Result is what a config would give.
type Result struct {
	// Sampled counts the records that were read.
	Sampled  int            `json:"sampled"`
	Rows     []Row          `json:"rows"`
	Errors   []Error        `json:"errors"`
	Ignored  map[string]int `json:"ignored_fields"`
	Filtered int            `json:"filtered"`
	Blank    int            `json:"blank"`
	// Overflows counts the values that column.NAME.overflow clamped or replaced with null.
	Overflows int `json:"overflows"`
	// Omitted counts the rows that were left out to keep the reply within memory.
	Omitted int `json:"omitted_rows,omitempty"`
	// CreateTable has a statement for each table that is missing.
	CreateTable string `json:"create_table,omitempty"`
	// Problems are the reasons why creating the connector would fail.
	Problems []string `json:"problems"`
}

// Origin names a record.
type Origin struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
}

func (o Origin) compare(p Origin) int {
	return cmp.Or(cmp.Compare(o.Topic, p.Topic), cmp.Compare(o.Partition, p.Partition), cmp.Compare(o.Offset, p.Offset))
}

// Row is a row as its table would store it.
type Row struct {
	Origin
	Table string          `json:"table"`
	Row   json.RawMessage `json:"row"`
}

// Error is a record that would not load.
type Error struct {
	Origin
	Column string `json:"column,omitempty"`
	Error  string `json:"error"`
}
