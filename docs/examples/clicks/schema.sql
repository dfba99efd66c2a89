CREATE TABLE clicks (
    time     DateTime64(3, 'UTC'),
    user_id  UInt64,
    page     String,
    country  LowCardinality(String) DEFAULT 'unknown'
)
ENGINE = MergeTree
ORDER BY (page, time)
-- The window is what lets ClickHouse drop a block that is sent again.
-- Block numbers let Millrace find the rows of an insert whose reply was lost.
SETTINGS non_replicated_deduplication_window = 10000, enable_block_number_column = 1;
