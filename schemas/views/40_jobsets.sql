-- A jobset's own key holds facts and no records. In these arrays, item 3 is the kind (10 submitted,
-- 12 described, 64 gauges) and the other positions are those of schemas/facts.py.
CREATE OR REPLACE VIEW raw_jobset_keys AS
SELECT source, scheduler, id AS jobset_key, first_at, last_at,
    JSONExtractArrayRaw(facts) AS fact_list,
    arrayLast(fact -> JSONExtractInt(fact, 3) = 12, fact_list) AS description,
    JSONExtractString(description, 14) AS jobset_id,
    JSONExtract(description, 5, 'Nullable(String)') AS user,
    JSONExtract(description, 6, 'Nullable(String)') AS account,
    JSONExtract(description, 7, 'Nullable(String)') AS queue,
    JSONExtract(description, 8, 'Nullable(String)') AS name,
    -- (time, counters by name), oldest first.
    arrayMap(
        parts -> (toInt64(parts[1]), mapFromArrays(
            arrayMap(at -> JSONExtractString(parts[at]), range(5, length(parts), 2)),
            arrayMap(at -> toInt64OrNull(parts[at + 1]), range(5, length(parts), 2)))),
        arrayMap(fact -> JSONExtractArrayRaw(fact),
            arrayFilter(fact -> JSONExtractInt(fact, 3) = 64, fact_list))
    ) AS readings
FROM ledger FINAL
WHERE kind = 'jobset' AND last_at > 0;

-- When a jobset id was used again, as shown by a second or later job under one of its keys.
CREATE OR REPLACE VIEW raw_jobset_reuses AS
SELECT source, jobset_id, groupArray(since) AS reused_at
FROM (
    SELECT source, jobset_id, min(ifNull(submitted_at, observed_at)) AS since
    FROM (
        SELECT source, job_list.jobset_id AS ids, job_list.submitted_at AS submits,
            job_list.observed_at AS observations
        FROM ledger FINAL WHERE length(ids) > 1
    )
    ARRAY JOIN arrayEnumerate(ids) AS job, ids AS jobset_id, submits AS submitted_at,
        observations AS observed_at
    WHERE job > 1
    GROUP BY source, jobset_id, job
)
GROUP BY source, jobset_id;

-- Each job with the stretches in which it held resources. Where only a share of a span counts,
-- that share is put at its end, so that the stretches add up to the job's wall time.
CREATE OR REPLACE VIEW raw_jobset_members AS
SELECT j.source AS source, j.jobset_id AS jobset_id,
    -- A job whose id is the set's own is alone in it, and no part of an array of that id.
    ifNull(jobset_key, concat(if(job_id = j.jobset_id, 'alone ', ''),
        toString(arrayCount(at -> at <= since + 2000, reused_at)))) AS reuse,
    scheduler, name, user, account, queue, state, since, submitted_at, started_at, observed_at, cpu,
    open_phase != '' AS is_open,
    toInt64(if(open_phase IN ('staging_in', 'executing', 'suspended', 'staging_out'),
        greatest(c.covered_to - observed_at, 0) * open_share, 0)) AS growth,
    wall + growth AS held, core_time + ifNull(growth * cores, 0) AS core_held,
    if(growth > 0, arrayPushBack(span_starts, observed_at), span_starts) AS starts,
    if(growth > 0, arrayPushBack(span_ends, observed_at + growth), span_ends) AS ends
FROM (
    SELECT source, scheduler, job_id, jobset_id, jobset_key, name, user, account, queue, state,
        submitted_at, started_at, observed_at, open_phase, open_share, wall, cores, core_time, cpu,
        ifNull(submitted_at, ifNull(started_at, observed_at)) AS since,
        arrayMap((owner, run, phase) -> owner = job AND run IS NOT NULL AND phase != 'unproven',
            span_list.job, span_list.run, span_list.phase) AS is_held,
        arrayFilter((end, keep) -> keep, span_list.ended_at, is_held) AS span_ends,
        arrayFilter((start, keep) -> keep,
            arrayMap((start, end, share) -> end - toInt64(round((end - start) * share)),
                span_list.started_at, span_list.ended_at, span_list.share),
            is_held) AS span_starts
    FROM ledger FINAL
    ARRAY JOIN
        arrayEnumerate(job_list.runs) AS job, job_list.job_id AS job_id,
        job_list.jobset_id AS jobset_id, job_list.jobset_key AS jobset_key,
        job_list.name AS name, job_list.user AS user,
        job_list.account AS account, job_list.queue AS queue, job_list.state AS state,
        job_list.submitted_at AS submitted_at, job_list.started_at AS started_at,
        job_list.observed_at AS observed_at, job_list.open_phase AS open_phase,
        job_list.open_share AS open_share, job_list.wall AS wall, job_list.cores AS cores,
        job_list.core_time AS core_time, job_list.cpu AS cpu
) AS j
ASOF LEFT JOIN raw_coverage AS c ON j.source = c.source AND j.observed_at >= c.covered_from
LEFT JOIN raw_jobset_reuses AS r ON j.source = r.source AND j.jobset_id = r.jobset_id;

-- One row per use of a jobset id, in milliseconds. A set with a key of its own shows before it has jobs.
CREATE OR REPLACE VIEW raw_jobsets AS
SELECT source, jobset_id, reuse, any(m.scheduler) AS scheduler,
    ifNull(anyIf(m.name, NOT is_job),
        if(minIf(m.name, is_job) = maxIf(m.name, is_job), minIf(m.name, is_job), NULL)) AS name,
    min(m.user) AS user, min(m.account) AS account, min(m.queue) AS queue,
    min(since) AS first_at, max(observed_at + growth) AS last_at,
    min(m.submitted_at) AS submitted_at, max(m.is_open) AS is_open,
    min(ifNull(m.started_at, arrayReduce('minOrNull', starts))) AS started_at,
    max(arrayReduce('maxOrNull', ends)) AS last_end,
    countIf(is_job) AS jobs, countIf(state = 'waiting') AS waiting, countIf(state = 'held') AS held,
    countIf(state = 'running') AS running, countIf(state = 'suspended') AS suspended,
    countIf(state = 'completed') AS completed, countIf(state = 'failed') AS failed,
    countIf(state = 'timeout') AS timeout, countIf(state = 'removed') AS removed,
    countIf(state = 'unknown') AS unknown,
    countIf(m.held > 0 AND core_held IS NULL) AS unsized,
    intervalLengthSumArray(starts, ends) AS busy, sum(m.held) AS wall,
    sum(if(notEmpty(starts), core_held, NULL)) AS core_time, sum(m.cpu) AS cpu,
    max(m.counted_at) AS counted_at, max(m.incoming) AS incoming, max(m.calculating) AS calculating,
    max(m.calculated) AS calculated, max(m.faulted) AS faulted, max(m.purged) AS purged
FROM (
    SELECT source, jobset_id, reuse, scheduler, true AS is_job, name, user, account, queue, state,
        since, submitted_at, started_at, observed_at, growth, is_open, starts, ends, held, core_held,
        cpu, NULL AS counted_at, NULL AS incoming, NULL AS calculating, NULL AS calculated,
        NULL AS faulted, NULL AS purged
    FROM raw_jobset_members
    UNION ALL
    SELECT source, jobset_id, jobset_key, scheduler, false, name, user, account, queue,
        '', first_at, first_at, NULL, first_at, 0, false, [], [], 0, NULL, NULL,
        nullIf(readings[-1].1, 0), (readings[-1].2 AS counters)['incoming'], counters['calculating'],
        counters['calculated'], counters['faulted'], counters['purged']
    FROM raw_jobset_keys
) AS m
GROUP BY source, jobset_id, reuse;

CREATE OR REPLACE VIEW jobsets AS
SELECT source, scheduler, jobset_id, name, user, account, queue,
    fromUnixTimestamp64Milli(s.submitted_at, 'UTC') AS submitted_at,
    fromUnixTimestamp64Milli(s.started_at, 'UTC') AS started_at,
    fromUnixTimestamp64Milli(if(is_open OR jobs = 0, NULL, last_at), 'UTC') AS ended_at,
    fromUnixTimestamp64Milli(first_at, 'UTC') AS first_seen_at,
    fromUnixTimestamp64Milli(last_at, 'UTC') AS last_seen_at,
    jobs, waiting, held, running, suspended, completed, failed, timeout, removed, unknown, unsized,
    (last_end - s.started_at) / 1000 AS span_seconds,
    busy / 1000 AS busy_seconds,
    (last_end - s.started_at - toInt64(busy)) / 1000 AS overhead_seconds,
    wall / 1000 AS wall_seconds,
    cpu / 1000 AS cpu_seconds,
    if(s.started_at IS NULL, 0, core_time) / 1000 AS core_seconds,
    wall / nullIf(busy, 0) AS parallelism,
    incoming AS requests_incoming, calculating AS requests_calculating,
    calculated AS requests_calculated, faulted AS requests_faulted, purged AS requests_purged,
    -- Over the time since the first start; a reading after the set's end adds no time.
    calculated * 1000 / nullIf(greatest(ifNull(
        if(is_open OR counted_at < last_end, counted_at, last_end) - s.started_at, 0), 0), 0)
        AS requests_per_second
FROM raw_jobsets AS s;

-- Every kept reading of a set's request counters, with the rate since the reading before it.
CREATE OR REPLACE VIEW jobset_requests AS
SELECT source, jobset_id, name, fromUnixTimestamp64Milli(reading.1, 'UTC') AS at,
    reading.2['incoming'] AS requests_incoming, reading.2['calculating'] AS requests_calculating,
    reading.2['calculated'] AS requests_calculated, reading.2['faulted'] AS requests_faulted,
    reading.2['purged'] AS requests_purged,
    -- A broker that restarts counts anew.
    if(requests_calculated >= previous.2['calculated'] AND reading.1 > previous.1,
        (requests_calculated - previous.2['calculated']) * 1000 / (reading.1 - previous.1), NULL)
        AS requests_per_second
FROM raw_jobset_keys
ARRAY JOIN readings AS reading, arrayShiftRight(readings, 1) AS previous;
