package column

import (
	"strings"

	"millrace/internal/dbname"
)

// TablePattern is one table, or all those that messages may choose.
type TablePattern struct {
	Database string `json:"database"`
	// Name is the whole name, unless ByMessage: then names start with it and end with Suffix.
	Name      string `json:"name"`
	ByMessage bool   `json:"by_message,omitempty"`
	Suffix    string `json:"suffix,omitempty"`
}

// Matches reports whether the pattern allows a table.
func (p TablePattern) Matches(name dbname.Table) bool {
	if !p.ByMessage {
		return name == dbname.Table{Database: p.Database, Name: p.Name}
	}
	return name.Database == p.Database && strings.HasPrefix(name.Name, p.Name) && strings.HasSuffix(name.Name, p.Suffix)
}
