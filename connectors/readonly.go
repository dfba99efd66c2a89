package connectors

import (
	"millrace/connectors/clickhouse"
	"millrace/connectors/mapping"
)

// ReadOnly returns a mapper and a client that decode as the connector does, but create and alter
// nothing, and take a table that cannot deduplicate as it is.
func (c *Config) ReadOnly() (*mapping.Mapper, *clickhouse.Client, error) {
	rows, server := c.Mapping, c.ClickHouse
	rows.RejectUnknown = rows.RejectUnknown && !rows.Evolve
	rows.Create, rows.Evolve = false, false
	server.Prepare, server.AtLeastOnce = false, true
	mapper, err := mapping.New(rows)
	if err != nil {
		return nil, nil, err
	}
	return mapper, clickhouse.Open(server), nil
}
