// Package dbname names ClickHouse tables, for the packages on both sides of the import rule.
package dbname

// Table names a table. Both parts are plain text, never SQL.
type Table struct {
	Database string `json:"database"`
	Name     string `json:"name"`
}

func (t Table) String() string { return t.Database + "." + t.Name }
