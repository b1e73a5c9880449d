-- The ledger unfolded, in milliseconds. `growth` is how far coverage extends an open job beyond
-- its last fact. A filter on first_at and last_at skips the rest of the table.
CREATE OR REPLACE VIEW raw_jobs AS
SELECT r.*, if(open_phase = '', 0, greatest(c.covered_to - observed_at, 0)) AS growth,
    if(open_phase IN ('staging_in', 'executing', 'suspended', 'staging_out'),
        growth * open_share, 0) AS held_growth
FROM (
    SELECT
        source, scheduler, id, first_at, last_at, version, job, job_id, jobset_id, jobset_key, name,
        user, account, queue, category, charged_to, state, exit_code, submitted_at, eligible_at,
        started_at, ended_at, observed_at, open_phase, open_share, runs, cores, gpus,
        memory_requested_mb, memory_used_mb, wait, wall, executing, suspended, unproven, core_time,
        gpu_time, lost_core_time, unproven_core_time, cpu, cpu_user, cpu_system, cpu_capacity,
        cpu_counted, reported_wall, reported_core_time
    FROM ledger FINAL
    ARRAY JOIN
        arrayEnumerate(job_list.runs) AS job, job_list.job_id AS job_id,
        job_list.jobset_id AS jobset_id, job_list.jobset_key AS jobset_key, job_list.name AS name,
        job_list.user AS user, job_list.account AS account, job_list.queue AS queue,
        job_list.category AS category, job_list.charged_to AS charged_to, job_list.state AS state,
        job_list.exit_code AS exit_code, job_list.submitted_at AS submitted_at,
        job_list.eligible_at AS eligible_at, job_list.started_at AS started_at,
        job_list.ended_at AS ended_at, job_list.observed_at AS observed_at,
        job_list.open_phase AS open_phase, job_list.open_share AS open_share, job_list.runs AS runs,
        job_list.cores AS cores, job_list.gpus AS gpus,
        job_list.memory_requested_mb AS memory_requested_mb,
        job_list.memory_used_mb AS memory_used_mb, job_list.wait AS wait, job_list.wall AS wall,
        job_list.executing AS executing, job_list.suspended AS suspended,
        job_list.unproven AS unproven, job_list.core_time AS core_time,
        job_list.gpu_time AS gpu_time, job_list.lost_core_time AS lost_core_time,
        job_list.unproven_core_time AS unproven_core_time, job_list.cpu AS cpu,
        job_list.cpu_user AS cpu_user, job_list.cpu_system AS cpu_system,
        job_list.cpu_capacity AS cpu_capacity, job_list.cpu_counted AS cpu_counted,
        job_list.reported_wall AS reported_wall, job_list.reported_core_time AS reported_core_time
) AS r
ASOF LEFT JOIN raw_coverage AS c ON r.source = c.source AND r.observed_at >= c.covered_from;

CREATE OR REPLACE VIEW raw_runs AS
SELECT r.*, if(ended_at IS NULL, greatest(c.covered_to - observed_at, 0), 0) AS growth,
    if(open_phase = 'unproven', 0, growth * open_share) AS held_growth
FROM (
    SELECT
        source, scheduler, id, first_at, last_at, job, run, host, outcome, started_at, ended_at,
        cores, gpus, memory_mb, memory_used_mb, billing, wall, executing, suspended, unproven, lost,
        cpu, cpu_user, cpu_system, cpu_capacity, evidence, reconnects,
        job_list.job_id[job] AS job_id, job_list.jobset_id[job] AS jobset_id,
        job_list.jobset_key[job] AS jobset_key, job_list.user[job] AS user,
        job_list.account[job] AS account, job_list.queue[job] AS queue,
        job_list.category[job] AS category, job_list.observed_at[job] AS observed_at,
        job_list.open_phase[job] AS open_phase, job_list.open_share[job] AS open_share,
        job_list.memory_requested_mb[job] AS memory_requested_mb
    FROM ledger FINAL
    ARRAY JOIN
        run_list.job AS job, run_list.run AS run, run_list.host AS host,
        run_list.outcome AS outcome, run_list.started_at AS started_at,
        run_list.ended_at AS ended_at, run_list.cores AS cores, run_list.gpus AS gpus,
        run_list.memory_mb AS memory_mb, run_list.memory_used_mb AS memory_used_mb,
        run_list.billing AS billing, run_list.wall AS wall, run_list.executing AS executing,
        run_list.suspended AS suspended, run_list.unproven AS unproven, run_list.lost AS lost,
        run_list.cpu AS cpu, run_list.cpu_user AS cpu_user, run_list.cpu_system AS cpu_system,
        run_list.cpu_capacity AS cpu_capacity, run_list.evidence AS evidence,
        run_list.reconnects AS reconnects
) AS r
ASOF LEFT JOIN raw_coverage AS c ON r.source = c.source AND r.observed_at >= c.covered_from;

-- `ended_at` includes the growth of an open span.
CREATE OR REPLACE VIEW raw_spans AS
SELECT r.*, if(is_open, greatest(c.covered_to, observed_at), observed_at) AS ended_at
FROM (
    SELECT
        source, scheduler, id, first_at, last_at, job, run, phase, started_at, observed_at, is_open,
        cores, gpus, share, cpu, is_lost, memory_mb, billing, job_list.job_id[job] AS job_id,
        job_list.jobset_id[job] AS jobset_id, job_list.jobset_key[job] AS jobset_key,
        job_list.user[job] AS user, job_list.account[job] AS account, job_list.queue[job] AS queue,
        job_list.category[job] AS category, job_list.runs[job] AS job_runs,
        ifNull(job_list.submitted_at[job], started_at) AS job_since, job_list.state[job] AS state
    FROM ledger FINAL
    ARRAY JOIN
        span_list.job AS job, span_list.run AS run, span_list.phase AS phase,
        span_list.started_at AS started_at, span_list.ended_at AS observed_at,
        span_list.is_open AS is_open, span_list.cores AS cores, span_list.gpus AS gpus,
        span_list.share AS share, span_list.cpu AS cpu, span_list.is_lost AS is_lost,
        span_list.memory_mb AS memory_mb, span_list.billing AS billing
) AS r
ASOF LEFT JOIN raw_coverage AS c ON r.source = c.source AND r.observed_at >= c.covered_from;
