package mapping

import (
	"millrace/connectors/memory"
)

// A RowWriter books the memory for its column buffers before they grow. It books a step ahead, so that the
// buffers need to be measured only once in many rows.

// minBookingStep is the fewest bytes that are written between two measurements of the buffers.
const minBookingStep = 64 << 10

// Limit makes the writer take memory from a source before it holds more than the paid bytes, until Unlimit.
func (w *RowWriter) Limit(source memory.Source, paid int) {
	w.meter = memory.NewMeter(source, int64(paid))
	w.booked = 0
	w.growth.Restart()
}

// Unlimit gives back what the writer took from its source. By then the caller has accounted for Cap itself, or
// is about to drop the writer.
func (w *RowWriter) Unlimit() { w.meter.Close() }

// Hold counts memory that the caller keeps along with the rows, or returns a *memory.ShortError.
func (w *RowWriter) Hold(bytes int) error {
	if w.meter.Use(bytes) != nil {
		return w.meter.Short()
	}
	return nil
}

// Booked is a cheap estimate of Cap plus EncodingSize, for a writer that has a limit.
func (w *RowWriter) Booked() int { return w.booked }

// Cap counts the bytes of memory held.
func (w *RowWriter) Cap() int {
	n := w.pipeline.Cap()
	for _, t := range w.targets {
		n += t.capacity()
	}
	for _, t := range w.idle {
		n += t.capacity()
	}
	return n
}

// EncodingSize estimates the memory, beyond Cap, that encoding and sorting the rows will take.
func (w *RowWriter) EncodingSize() (n int) {
	for _, rows := range w.rows {
		n += rows.EncodingSize()
	}
	return n
}

// NoteSize makes new writers start with buffers as large as this one uses, so that they need not grow.
func (w *RowWriter) NoteSize() {
	for _, rows := range w.rows {
		rows.NoteSize()
	}
	w.mapper.usualSize.Store(int64(w.Size()))
}

// meterTarget starts to count a new target's memory, and gives its buffers the usual size for their table.
func (w *RowWriter) meterTarget(t *target) error {
	t.rows.Watch(&w.growth)
	if t.framer != nil {
		t.framer.CountIn(&w.meter)
	} else {
		w.reserveUsualSize(t)
	}
	return w.growth.Expect(t.rows.BareCap())
}

// reserveUsualSize stops once the writer has reserved twice the size of a usual writer. Many tables that have each
// filled a writer of their own may meet in this one, with only a few rows each.
func (w *RowWriter) reserveUsualSize(t *target) {
	usual := t.rows.UsualCap()
	if int64(w.reserved) <= 2*w.mapper.usualSize.Load() && w.meter.Offer(usual) {
		t.rows.ReserveUsual()
		w.reserved += usual
		w.booked += usual
	}
}

// forecast returns the bytes that all targets may hold after more bytes are written, with what encoding takes.
// It also returns the size of the largest buffer that may be copied as it grows.
func (w *RowWriter) forecast(more int) (held, copied int) {
	for _, t := range w.targets {
		own, largest := t.rows.Forecast(more)
		held += own + t.rows.EncodingSize() + t.root.capacity()
		copied = max(copied, largest)
	}
	for _, t := range w.idle {
		held += t.capacity()
	}
	return held, copied
}

// bookNext books what the buffers may hold after the next bytes and one further step. It returns that step.
func (w *RowWriter) bookNext(next int) (step int, err error) {
	w.lastBooking = w.recordNumber
	step = max(minBookingStep, w.booked/32)
	held, copied := w.forecast(next + step)
	// A buffer and its larger copy exist side by side for a moment.
	growth := (next+step)*5/4 + copied
	if err := w.book(held + growth); err != nil {
		return 0, err
	}
	memory.MakeRoom(growth + copied/4)
	return step, nil
}

// bookWritten makes sure that there is also memory to encode the rows that a record has added.
func (w *RowWriter) bookWritten() error {
	held, _ := w.forecast(0)
	return w.book(max(held, w.booked))
}

// book sets the booked bytes to a new total.
func (w *RowWriter) book(bytes int) error {
	if bytes < w.booked {
		w.meter.Free(w.booked - bytes)
	} else if err := w.meter.Hold(bytes - w.booked); err != nil {
		return err
	}
	w.booked = bytes
	return nil
}
