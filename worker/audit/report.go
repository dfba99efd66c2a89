package audit

import (
	"cmp"
	"slices"
)

// maxMismatches bounds each list of a report.
const maxMismatches = 1000

// Report is an audit's findings, or while it runs those so far.
type Report struct {
	Done bool `json:"done"`
	// OK is set when it is done, and has found nothing missing, doubled or unexpected.
	OK bool `json:"ok"`
	// Checked counts the offsets that have been read, out of Total.
	Checked int64 `json:"checked"`
	Total   int64 `json:"total"`
	// Records counts the committed data records among them, and Rows the rows that those should give.
	Records     int64 `json:"records"`
	Rows        int64 `json:"rows"`
	Filtered    int64 `json:"filtered"`
	Blank       int64 `json:"blank"`
	DeadLetters int64 `json:"dead_letters"`
	// Missing offsets have too few rows, Doubled ones too many, and Unexpected ones should have none.
	Missing    []Mismatch `json:"missing"`
	Doubled    []Mismatch `json:"doubled"`
	Unexpected []Mismatch `json:"unexpected"`
	// Truncated is set if more is wrong than is listed.
	Truncated bool `json:"truncated"`
}

// Mismatch is a run of offsets that have the wrong number of rows in a table: from From up to, but not including, To.
type Mismatch struct {
	Table     string `json:"table"`
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	From      int64  `json:"from"`
	To        int64  `json:"to"`
	// Rows is how many rows too few or too many it has.
	Rows int64 `json:"rows"`
}

func (m Mismatch) compare(o Mismatch) int {
	return cmp.Or(
		cmp.Compare(m.Table, o.Table),
		cmp.Compare(m.Topic, o.Topic),
		cmp.Compare(m.Partition, o.Partition),
		cmp.Compare(m.From, o.From),
	)
}

// newReport has empty lists and not nil ones, which JSON would show as null.
func newReport() Report {
	return Report{Missing: []Mismatch{}, Doubled: []Mismatch{}, Unexpected: []Mismatch{}}
}

// listFor returns the list for an offset that has got rows and should have want, or nil if those are equal.
func (r *Report) listFor(got, want int64) *[]Mismatch {
	switch {
	case got == want:
		return nil
	case got < want:
		return &r.Missing
	case want > 0:
		return &r.Doubled
	}
	return &r.Unexpected
}

// add appends a mismatch to one of the report's lists, or extends the partition's last one if that ends
// where this one starts. continues says that only offsets without rows lie between the two.
func (r *Report) add(list *[]Mismatch, m Mismatch, continues bool) {
	for i := range slices.Backward(*list) {
		last := &(*list)[i]
		if last.Table != m.Table || last.Topic != m.Topic || last.Partition != m.Partition {
			continue
		}
		// If the list is full, the mismatch that this one continues may have been left out.
		if last.To == m.From || (continues && len(*list) < maxMismatches) {
			last.To = m.To
			last.Rows += m.Rows
			return
		}
		break
	}
	if len(*list) == maxMismatches {
		r.Truncated = true
		return
	}
	*list = append(*list, m)
}

func (r *Report) finish() {
	r.Done = true
	r.OK = len(r.Missing)+len(r.Doubled)+len(r.Unexpected) == 0 && !r.Truncated
	slices.SortFunc(r.Missing, Mismatch.compare)
	slices.SortFunc(r.Doubled, Mismatch.compare)
	slices.SortFunc(r.Unexpected, Mismatch.compare)
}
