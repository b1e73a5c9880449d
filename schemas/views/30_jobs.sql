CREATE OR REPLACE VIEW jobs AS
SELECT source, scheduler, job_id, jobset_id, name, user, account, queue, state, exit_code,
    fromUnixTimestamp64Milli(j.submitted_at, 'UTC') AS submitted_at,
    fromUnixTimestamp64Milli(j.eligible_at, 'UTC') AS eligible_at,
    fromUnixTimestamp64Milli(j.started_at, 'UTC') AS started_at,
    fromUnixTimestamp64Milli(j.ended_at, 'UTC') AS ended_at,
    runs, cores, gpus,
    wait / 1000 AS wait_seconds,
    (wall + held_growth) / 1000 AS wall_seconds,
    (executing + if(open_phase = 'executing', growth, 0)) / 1000 AS executing_seconds,
    (suspended + if(open_phase = 'suspended', growth, 0)) / 1000 AS suspended_seconds,
    (unproven + if(open_phase = 'unproven', growth, 0)) / 1000 AS unproven_seconds,
    (core_time + ifNull(held_growth * cores, 0)) / 1000 AS core_seconds,
    (gpu_time + ifNull(held_growth * gpus, 0)) / 1000 AS gpu_seconds,
    lost_core_time / 1000 AS lost_core_seconds,
    (unproven_core_time + ifNull(if(open_phase = 'unproven', growth * cores, 0), 0)) / 1000
        AS unproven_core_seconds,
    cpu / 1000 AS cpu_seconds,
    cpu_user / 1000 AS cpu_user_seconds,
    cpu_system / 1000 AS cpu_system_seconds,
    cpu_counted / cpu_capacity AS cpu_utilization,
    memory_requested_mb, memory_used_mb, category, charged_to, version
FROM raw_jobs AS j;

CREATE OR REPLACE VIEW runs AS
SELECT source, scheduler, job_id, jobset_id, user, account, queue, run, host, outcome,
    fromUnixTimestamp64Milli(r.started_at, 'UTC') AS started_at,
    fromUnixTimestamp64Milli(r.ended_at, 'UTC') AS ended_at,
    cores, gpus,
    (wall + held_growth) / 1000 AS wall_seconds,
    (executing + if(open_phase = 'executing', growth, 0)) / 1000 AS executing_seconds,
    (suspended + if(open_phase = 'suspended', growth, 0)) / 1000 AS suspended_seconds,
    (unproven + if(open_phase = 'unproven', growth, 0)) / 1000 AS unproven_seconds,
    (wall + held_growth) * cores / 1000 AS core_seconds,
    (wall + held_growth) * gpus / 1000 AS gpu_seconds,
    lost * cores / 1000 AS lost_core_seconds,
    cpu / 1000 AS cpu_seconds,
    cpu_user / 1000 AS cpu_user_seconds,
    cpu_system / 1000 AS cpu_system_seconds,
    cpu / nullIf(cpu_capacity, 0) AS cpu_utilization,
    memory_mb, memory_used_mb, billing, reconnects, evidence
FROM raw_runs AS r;

CREATE OR REPLACE VIEW spans AS
SELECT source, scheduler, job_id, jobset_id, user, account, queue, run, phase,
    fromUnixTimestamp64Milli(s.started_at, 'UTC') AS started_at,
    fromUnixTimestamp64Milli(s.ended_at, 'UTC') AS ended_at,
    cores, gpus, (s.ended_at - s.started_at) / 1000 AS seconds, share, is_lost, is_open
FROM raw_spans AS s;
