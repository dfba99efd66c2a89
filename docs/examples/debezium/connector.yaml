name: customers
config:
  topics: shop.public.customers
  clickhouse.url: http://localhost:8123
  clickhouse.table: customers
  envelope: debezium
