name: visits
config:
  topics: visits
  clickhouse.url: http://localhost:8123
