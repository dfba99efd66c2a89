package column

import "errors"

// ErrCannotTell is wrapped by every error that says that a table cannot show which records its rows came from.
var ErrCannotTell = errors.New("the table cannot show which records it has")

// Origin names the columns that say which record a row came from.
type Origin struct {
	// Topic is empty if the table has no such column, which is allowed when only one topic feeds it.
	Topic, Partition, Offset string
}

// Columns returns the names that are set.
func (o Origin) Columns() []string {
	if o.Topic == "" {
		return []string{o.Partition, o.Offset}
	}
	return []string{o.Topic, o.Partition, o.Offset}
}
