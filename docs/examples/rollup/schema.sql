-- Null keeps no rows: only the rollup is stored.
CREATE TABLE visits (time DateTime('UTC'), page String, user_id UInt64)
ENGINE = Null;

CREATE TABLE visits_hourly (
    hour   DateTime('UTC'),
    page   String,
    views  SimpleAggregateFunction(sum, UInt64),
    users  AggregateFunction(uniq, UInt64)
)
ENGINE = AggregatingMergeTree
ORDER BY (hour, page)
SETTINGS non_replicated_deduplication_window = 10000;

CREATE MATERIALIZED VIEW roll_up_visits TO visits_hourly AS
SELECT toStartOfHour(time) AS hour, page, count() AS views, uniqState(user_id) AS users
FROM visits
GROUP BY hour, page;
