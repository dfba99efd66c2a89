package inspect

import (
	"time"

	"millrace/internal/dbname"
)

const MaxStateAge = maxStateAge

// Cached returns a table's cached state, and when reading it began, without querying the server.
func (in *Inspector) Cached(name dbname.Table) (TableState, time.Time) {
	c := in.target(name).latest.Load()
	return c.state, c.began
}
