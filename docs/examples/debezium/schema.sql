-- The connector fills _version and _deleted. Order the table by the source's primary key.
CREATE TABLE customers (id UInt64, plan String, _version UInt64, _deleted UInt8)
ENGINE = ReplacingMergeTree(_version, _deleted)
ORDER BY id
SETTINGS non_replicated_deduplication_window = 10000;
