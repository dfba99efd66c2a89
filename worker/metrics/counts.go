package metrics

// maxIgnoredFields limits how many names of ignored fields are counted, since messages can hold any number.
const maxIgnoredFields = 200

// Counts add up what a connector has done on one worker.
type Counts struct {
	Rows        int64 `json:"rows"`
	Bytes       int64 `json:"bytes"`
	Blocks      int64 `json:"blocks"`
	Batches     int64 `json:"batches"`
	Retries     int64 `json:"retries"`
	DeadLetters int64 `json:"dead_letters"`
	Filtered    int64 `json:"filtered"`
	Blank       int64 `json:"blank"`
	// Overflows counts the values that column.NAME.overflow clamped or replaced with null.
	Overflows int64 `json:"overflows"`
	// Skipped counts the offsets of accepted gaps.
	Skipped int64 `json:"skipped"`
	// Moves counts the partitions that were claimed.
	Moves         int64   `json:"moves"`
	InsertSeconds float64 `json:"insert_seconds"`
	// Ignored counts, by name, the fields for which the table has no column.
	Ignored map[string]int `json:"ignored_fields,omitempty"`
}

// Add adds other counts, such as those of another worker.
func (c *Counts) Add(o Counts) {
	c.Rows += o.Rows
	c.Bytes += o.Bytes
	c.Blocks += o.Blocks
	c.Batches += o.Batches
	c.Retries += o.Retries
	c.DeadLetters += o.DeadLetters
	c.Filtered += o.Filtered
	c.Blank += o.Blank
	c.Overflows += o.Overflows
	c.Skipped += o.Skipped
	c.Moves += o.Moves
	c.InsertSeconds += o.InsertSeconds
	c.Ignored = AddIgnored(c.Ignored, o.Ignored)
}

// AddIgnored adds counts of ignored fields to sum, which may be nil, and returns it. Once sum has
// maxIgnoredFields names, new ones are left out.
func AddIgnored(sum, more map[string]int) map[string]int {
	for name, n := range more {
		if sum == nil {
			sum = map[string]int{}
		}
		if _, known := sum[name]; known || len(sum) < maxIgnoredFields {
			sum[name] += n
		}
	}
	return sum
}
