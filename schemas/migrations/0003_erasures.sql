-- Users whose name is not to be stored for jobs submitted up to `until`. The name itself is kept
-- only as a salted digest and a length. An empty `source` means every source.
CREATE TABLE IF NOT EXISTS erasures (
    salt String, digest String, length UInt32, source String, until Int64, pseudonym String
) ENGINE = ReplacingMergeTree ORDER BY salt
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;
