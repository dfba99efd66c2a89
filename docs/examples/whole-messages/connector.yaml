name: orders
config:
  topics: orders
  clickhouse.url: http://localhost:8123
  clickhouse.table: orders_raw
  format: raw
