name: clicks
config:
  topics: clicks
  clickhouse.url: http://localhost:8123
  # The table is named like the topic, and the other columns like their fields.
  column.user_id.from: $.user.id
