-- One row per key. The tuples mirror schemas/records.py; times and durations are milliseconds.
-- Not partitioned: a late fact can move a job in time, and replacement stops at partition edges.
CREATE TABLE IF NOT EXISTS ledger (
    source LowCardinality(String),
    kind LowCardinality(String),
    id String,
    scheduler LowCardinality(String),
    version UInt64,
    sequence UInt64,
    first_at Int64,
    last_at Int64,
    facts String,
    job_list Array(Tuple(
        job_id String, jobset_id String, jobset_key Nullable(String), name Nullable(String),
        user Nullable(String), account Nullable(String), queue Nullable(String),
        category Nullable(String), charged_to Nullable(String), state String,
        exit_code Nullable(Int64), submitted_at Nullable(Int64), eligible_at Nullable(Int64),
        started_at Nullable(Int64), ended_at Nullable(Int64), observed_at Int64,
        open_phase String, open_share Float64, runs UInt32,
        cores Nullable(Float64), gpus Nullable(Float64), memory_requested_mb Nullable(Float64),
        memory_used_mb Nullable(Float64), wait Nullable(Int64), wall Int64, executing Int64,
        suspended Int64, unproven Int64, core_time Nullable(Float64), gpu_time Nullable(Float64),
        lost_core_time Nullable(Float64), unproven_core_time Nullable(Float64),
        cpu Nullable(Int64), cpu_user Nullable(Int64), cpu_system Nullable(Int64),
        cpu_capacity Nullable(Float64), cpu_counted Nullable(Int64),
        reported_wall Nullable(Int64), reported_core_time Nullable(Float64)
    )),
    run_list Array(Tuple(
        job UInt32, run UInt32, host Nullable(String), outcome String,
        started_at Int64, ended_at Nullable(Int64), cores Nullable(Float64),
        gpus Nullable(Float64), memory_mb Nullable(Float64), memory_used_mb Nullable(Float64),
        billing Nullable(Float64), wall Int64, executing Int64, suspended Int64, unproven Int64,
        lost Int64, cpu Nullable(Int64), cpu_user Nullable(Int64), cpu_system Nullable(Int64),
        cpu_capacity Nullable(Float64), evidence String, reconnects UInt32
    )),
    span_list Array(Tuple(
        job UInt32, run Nullable(UInt32), phase LowCardinality(String), started_at Int64,
        ended_at Int64, is_open Bool, cores Nullable(Float64), gpus Nullable(Float64),
        share Float64, cpu Nullable(Float64), is_lost Bool, memory_mb Nullable(Float64),
        billing Nullable(Float64)
    )),
    INDEX by_time (first_at, last_at) TYPE minmax GRANULARITY 1,
    INDEX by_sequence sequence TYPE minmax GRANULARITY 1
) ENGINE = ReplacingMergeTree(version) ORDER BY (source, kind, id)
SETTINGS index_granularity = 2048, min_bytes_for_wide_part = 268435456, old_parts_lifetime = 30,
    fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

CREATE TABLE IF NOT EXISTS heartbeats (
    source String, stream String, start Int64, shards UInt32, shard UInt32, end Int64
) ENGINE = ReplacingMergeTree(end) ORDER BY (source, stream, start, shards, shard)
SETTINGS old_parts_lifetime = 30,
    fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

CREATE TABLE IF NOT EXISTS gap_rows (
    source String, stream String, start Int64, end Int64, reason String
) ENGINE = ReplacingMergeTree ORDER BY (source, stream, start, end)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

CREATE TABLE IF NOT EXISTS reject_rows (
    source String, key String, origin String, reason String, excerpt String, at Nullable(Int64)
) ENGINE = ReplacingMergeTree ORDER BY (source, key)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;
