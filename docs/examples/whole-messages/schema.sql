CREATE TABLE orders_raw (message String)
ENGINE = MergeTree
ORDER BY tuple()
SETTINGS non_replicated_deduplication_window = 10000, enable_block_number_column = 1;

-- The table behind a view needs a window too.
CREATE TABLE order_items (order_id UInt64, sku String, quantity UInt32)
ENGINE = MergeTree
ORDER BY (order_id, sku)
SETTINGS non_replicated_deduplication_window = 10000, enable_block_number_column = 1;

CREATE MATERIALIZED VIEW unpack_orders TO order_items AS
SELECT
    JSONExtractUInt(message, 'id') AS order_id,
    JSONExtractString(item, 'sku') AS sku,
    JSONExtractUInt(item, 'quantity') AS quantity
FROM orders_raw
ARRAY JOIN JSONExtractArrayRaw(message, 'items') AS item;
