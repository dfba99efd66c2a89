package mapping_test

import (
	"fmt"
	"strings"
	"testing"

	"millrace/connectors/mapping"
)

func TestNewSheetsStartWithTheUsualRoom(t *testing.T) {
	const size = 1 << 20
	text := strings.Repeat("x", size)
	catalog, mapper := describe("any Dynamic", "a String", "b String"), newMapper(t, mapping.Options{})
	first := mapper.NewRowWriter(catalog)
	addText(t, first, `{"any":1,"a":"`+text+`"}`)
	first.NoteSize()

	next := mapper.NewRowWriter(catalog)
	addText(t, next, `{"any":1,"a":"x"}`)
	before := next.Cap()
	addText(t, next, `{"any":1,"a":"`+text+`"}`)
	if before < size || next.Cap() > before+size/2 {
		t.Errorf("the sheet had %d bytes, and grew to %d", before, next.Cap())
	}
}

// The backlogs of many topics fill a sheet each. Once they are worked off, one sheet meets them all.
func TestASheetOfManyTablesTakesNoBacklogsRoomForEach(t *testing.T) {
	const tables, size = 50, 1 << 20
	catalog, mapper := describe("a String"), newMapper(t, mapping.Options{})
	addTo := func(sheet *mapping.RowWriter, table, size int) {
		rec := message(`{"a":"` + strings.Repeat("x", size) + `"}`)
		rec.Partition.Topic = fmt.Sprint("t", table)
		add(t, sheet, rec)
	}
	for table := range tables {
		sheet := mapper.NewRowWriter(catalog)
		addTo(sheet, table, size)
		sheet.NoteSize()
	}
	sheet := mapper.NewRowWriter(catalog)
	for table := range tables {
		addTo(sheet, table, 1)
	}
	if len(sheet.Rows()) != tables || sheet.Cap() > 4*size {
		t.Errorf("a row for each of %d tables holds %d MiB", len(sheet.Rows()), sheet.Cap()>>20)
	}
}
