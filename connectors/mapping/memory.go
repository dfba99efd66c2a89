package mapping

import (
	"millrace/connectors/column"
	"millrace/connectors/memory"
)

// leastStep is the fewest bytes that are written between two measurements of a sheet.
const leastStep = 64 << 10

// Limit has the sheet ask a source before it holds more than the bytes that are paid for, until Unlimit.
func (s *RowWriter) Limit(source memory.Source, paid int) {
	s.meter, s.booked = memory.NewMeter(source, int64(paid)), 0
	s.growth.Restart()
}

// Unlimit gives back what the sheet took from its source. The caller has booked Cap by then, or drops the sheet.
func (s *RowWriter) Unlimit() { s.meter.Close() }

// Hold counts memory that the caller keeps with the sheet's rows, or returns a *memory.ShortError.
func (s *RowWriter) Hold(bytes int) error {
	if s.meter.Use(bytes) != nil {
		return s.meter.Short()
	}
	return nil
}

// Booked is about Cap and EncodingSize for a sheet that has a limit, and cheap.
func (s *RowWriter) Booked() int { return s.booked }

// Cap counts the bytes of memory held.
func (s *RowWriter) Cap() int {
	n := s.valueOut.Cap() + s.keyOut.Cap() + s.made.Cap() + s.reshaper.capacity()
	for _, t := range s.targets {
		n += t.rows.Cap() + t.root.capacity()
	}
	for _, t := range s.idle {
		n += t.rows.Cap() + t.root.capacity()
	}
	return n
}

// EncodingSize returns about the memory that encoding and sorting its rows takes beside that.
func (s *RowWriter) EncodingSize() (n int) {
	for _, rows := range s.rows {
		n += rows.EncodingSize()
	}
	return n
}

func (s *RowWriter) connectMeter() {
	s.growth = column.Growth{Check: s.bookNext, Memory: &s.meter}
	s.valueOut.Memory, s.keyOut.Memory, s.made.Memory = &s.meter, &s.meter, &s.meter
	for i := range s.reshaper.out {
		s.reshaper.out[i].Memory = &s.meter
	}
}

// watch counts a new target's memory from now on. It gives the rows their table's usual room, until
// the sheet has about that of a usual sheet: many tables that have each filled a sheet of their own
// may meet in one, with a few rows each.
func (s *RowWriter) watch(t *target) error {
	t.rows.Watch(&s.growth)
	if t.framer != nil {
		t.framer.CountIn(&s.meter)
	} else if usual := t.rows.UsualCap(); int64(s.reserved) <= 2*s.mapper.usualSize.Load() && s.meter.Offer(usual) {
		t.rows.ReserveUsual()
		s.reserved += usual
		s.booked += usual
	}
	return s.growth.Expect(t.rows.BareCap())
}

// forecast is column.Rows.Forecast for all tables, with what encoding takes.
func (s *RowWriter) forecast(more int) (held, copied int) {
	for _, t := range s.targets {
		own, largest := t.rows.Forecast(more)
		held += own + t.rows.EncodingSize() + t.root.capacity()
		copied = max(copied, largest)
	}
	for _, t := range s.idle {
		held += t.rows.Cap() + t.root.capacity()
	}
	return held, copied
}

// bookNext books what the buffers can come to hold with the next bytes and one step more.
func (s *RowWriter) bookNext(next int) (step int, err error) {
	s.measured = s.records
	step = max(leastStep, s.booked/32)
	held, copied := s.forecast(next + step)
	// A buffer and its larger copy exist side by side for a moment.
	growth := (next+step)*5/4 + copied
	if err := s.book(held + growth); err != nil {
		return 0, err
	}
	memory.MakeRoom(growth + copied/4)
	return step, nil
}

// bookWritten makes sure that a record's rows can be encoded too.
func (s *RowWriter) bookWritten() error {
	held, _ := s.forecast(0)
	return s.book(max(held, s.booked))
}

func (s *RowWriter) book(bytes int) error {
	if bytes < s.booked {
		s.meter.Free(s.booked - bytes)
	} else if err := s.meter.Hold(bytes - s.booked); err != nil {
		return err
	}
	s.booked = bytes
	return nil
}
