-- Each job that has started, with its time before that by phase, in milliseconds.
CREATE OR REPLACE VIEW raw_waits AS
SELECT source, scheduler, first_at, last_at, job_id, jobset_id, user, account, queue, category,
    assumeNotNull(first_start) AS started_at, assumeNotNull(wait) AS from_eligible,
    assumeNotNull(first_start - submitted_at) AS from_submit,
    arraySum((length, phase) -> length * (phase = 'resources'), lengths, phases) AS resources,
    arraySum((length, phase) -> length * (phase = 'throttled'), lengths, phases) AS throttled,
    arraySum((length, phase) -> length * (phase = 'queued'), lengths, phases) AS unattributed,
    arraySum((length, phase) -> length * (phase = 'held'), lengths, phases) AS held,
    arraySum((length, phase) -> length * (phase = 'dependency'), lengths, phases) AS dependency,
    arraySum((length, phase) -> length * (phase = 'deferred'), lengths, phases) AS deferred,
    arraySum((length, phase) -> length * (phase = 'ineligible'), lengths, phases) AS ineligible
FROM (
    SELECT source, scheduler, first_at, last_at, job_id, jobset_id, user, account, queue, category,
        submitted_at, first_start, wait, span_list.phase AS phases,
        arrayMap(
            (owner, since, until) -> if(owner = job AND until <= assumeNotNull(first_start),
                until - since, 0),
            span_list.job, span_list.started_at, span_list.ended_at
        ) AS lengths
    FROM ledger FINAL
    ARRAY JOIN
        arrayEnumerate(job_list.runs) AS job, job_list.job_id AS job_id,
        job_list.jobset_id AS jobset_id, job_list.user AS user, job_list.account AS account,
        job_list.queue AS queue, job_list.category AS category,
        job_list.submitted_at AS submitted_at, job_list.started_at AS first_start,
        job_list.wait AS wait
    WHERE wait IS NOT NULL
);
