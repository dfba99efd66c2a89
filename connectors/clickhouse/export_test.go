package clickhouse

const MaxColumns = maxColumns
