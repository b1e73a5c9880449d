-- The usage and alerts feeds. With Kafka, these tables are the outbox from which topics are filled.
CREATE TABLE IF NOT EXISTS usage_feed (
    key String, sequence UInt64, message String,
    INDEX by_sequence sequence TYPE minmax GRANULARITY 1
) ENGINE = ReplacingMergeTree(sequence) ORDER BY key
SETTINGS old_parts_lifetime = 30,
    fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- An alert on `subject` stands for whichever job had that id at `observed_at`. The user's name
-- is kept outside `message`, where it can be erased.
CREATE TABLE IF NOT EXISTS alerts_feed (
    key String, sequence UInt64, message String, subject String, observed_at Int64,
    user Nullable(String),
    INDEX by_sequence sequence TYPE minmax GRANULARITY 1
) ENGINE = ReplacingMergeTree(sequence) ORDER BY key
SETTINGS old_parts_lifetime = 30,
    fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- Written after its lines. Of two closings of one month, the first counts.
CREATE TABLE IF NOT EXISTS statement_rows (
    month String, closing UInt64, start Int64, end Int64, currency String, decimals UInt8,
    notes Array(String)
) ENGINE = ReplacingMergeTree ORDER BY (month, closing)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- `quantity` is in unit-milliseconds. `price` is a decimal per unit-hour, or empty if there is none.
CREATE TABLE IF NOT EXISTS statement_lines (
    closing UInt64, source LowCardinality(String), scheduler LowCardinality(String), job_id String,
    jobset_id String, user Nullable(String), account Nullable(String), project Nullable(String),
    queue Nullable(String), category Nullable(String), is_unproven Bool,
    resource LowCardinality(String), price LowCardinality(String), quantity Int128
) ENGINE = MergeTree ORDER BY (closing, source, job_id)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- Tells this ledger's feed cursors from another's. The earliest row wins.
INSERT INTO store_state
SELECT 'identity', lower(hex(rand())), bitNot(toUInt64(toUnixTimestamp64Nano(now64(9))));
