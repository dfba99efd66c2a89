name: telemetry
config:
  topics: telemetry
  clickhouse.url: http://localhost:8123
  column.time.from: $.ts
  column.time.format: epoch-s
  # A bad reading becomes a dead letter, and the rest go on.
  errors.tolerance: all
