-- A device may report a reading again. The highest revision wins, within one month's partition.
CREATE TABLE telemetry (
    device    LowCardinality(String),
    time      DateTime('UTC'),
    revision  UInt32,
    readings  Map(LowCardinality(String), Float64)
)
ENGINE = ReplacingMergeTree(revision)
PARTITION BY toYYYYMM(time)
ORDER BY (device, time)
SETTINGS non_replicated_deduplication_window = 10000;
