package mapping_test

import (
	"fmt"
	"strings"
	"testing"

	"millrace/connectors/mapping"
)

func TestNewWritersStartWithTheUsualRoom(t *testing.T) {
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
		t.Errorf("the writer had %d bytes, and grew to %d", before, next.Cap())
	}
}

// The backlogs of many topics fill a writer each. Once they are worked off, one writer meets them all.
func TestAWriterOfManyTablesTakesNoBacklogsRoomForEach(t *testing.T) {
	const tables, size = 50, 1 << 20
	catalog, mapper := describe("a String"), newMapper(t, mapping.Options{})
	addTo := func(writer *mapping.RowWriter, table, size int) {
		rec := message(`{"a":"` + strings.Repeat("x", size) + `"}`)
		rec.Partition.Topic = fmt.Sprint("t", table)
		add(t, writer, rec)
	}
	for table := range tables {
		writer := mapper.NewRowWriter(catalog)
		addTo(writer, table, size)
		writer.NoteSize()
	}
	writer := mapper.NewRowWriter(catalog)
	for table := range tables {
		addTo(writer, table, 1)
	}
	if len(writer.Rows()) != tables || writer.Cap() > 4*size {
		t.Errorf("a row for each of %d tables holds %d MiB", len(writer.Rows()), writer.Cap()>>20)
	}
}
