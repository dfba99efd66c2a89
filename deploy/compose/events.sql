CREATE TABLE IF NOT EXISTS events
(
    id UInt64,
    time DateTime64(3, 'UTC'),
    action LowCardinality(String),
    amount Decimal(9, 2)
)
ENGINE = ReplicatedMergeTree('/clickhouse/tables/{database}/{table}', '{replica}')
PARTITION BY toYYYYMM(time)
ORDER BY (action, time)
SETTINGS enable_block_number_column = 1
