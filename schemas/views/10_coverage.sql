-- Each source's stretches of unbroken observation. An interval counts as far as every shard has
-- stored it. Intervals that overlap are joined, and what Kafka deleted unread is cut out.
CREATE OR REPLACE VIEW raw_coverage AS
SELECT source, stretch.1 AS covered_from, stretch.2 AS covered_to
FROM (
    SELECT source, arrayFold(
        (done, next) -> if(notEmpty(done) AND next.1 <= done[-1].2,
            arrayPushBack(arrayPopBack(done), (done[-1].1, greatest(done[-1].2, next.2))),
            arrayPushBack(done, next)),
        arraySort(groupArray((start, reached))), CAST([], 'Array(Tuple(Int64, Int64))')
    ) AS stretches
    FROM (
        SELECT source, start, min(end) AS reached FROM heartbeats FINAL
        GROUP BY source, stream, start, shards HAVING count() = shards
    )
    GROUP BY source
) AS joined
LEFT JOIN (
    SELECT source, groupArray((start, end)) AS cuts FROM gap_rows WHERE stream = 'kafka'
    GROUP BY source
) AS lost USING source
ARRAY JOIN arrayFold(
    (parts, cut) -> arrayFilter(part -> part.1 <= part.2, arrayConcat(
        arrayMap(part -> (part.1, least(part.2, cut.1)), parts),
        arrayMap(part -> (greatest(part.1, cut.2), part.2), parts))),
    cuts, stretches
) AS stretch;

CREATE OR REPLACE VIEW coverage AS
SELECT source,
    fromUnixTimestamp64Milli(covered_from, 'UTC') AS started_at,
    fromUnixTimestamp64Milli(covered_to, 'UTC') AS ended_at
FROM raw_coverage;

CREATE OR REPLACE VIEW gaps AS
SELECT source, stream,
    fromUnixTimestamp64Milli(start, 'UTC') AS started_at,
    fromUnixTimestamp64Milli(end, 'UTC') AS ended_at, reason
FROM gap_rows FINAL;

CREATE OR REPLACE VIEW rejects AS
SELECT source, origin, reason, nullIf(r.excerpt, '') AS excerpt,
    fromUnixTimestamp64Milli(r.at, 'UTC') AS at
FROM reject_rows AS r FINAL;
