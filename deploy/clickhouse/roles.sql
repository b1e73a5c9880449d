-- Two roles and no user, so that there is no default password. See docs/security.md.
CREATE ROLE IF NOT EXISTS jobledger_writer;
GRANT SELECT, INSERT, ALTER, CREATE DATABASE, CREATE TABLE, CREATE VIEW, DROP VIEW, DROP TABLE,
    TRUNCATE, OPTIMIZE, SYSTEM CLEANUP ON jobledger.* TO jobledger_writer;
GRANT SELECT ON system.parts TO jobledger_writer;

-- 2, not 1: jobledger sets the time zone and the output format of its queries. With no grant of
-- sources, this role cannot use file() or url().
CREATE ROLE IF NOT EXISTS jobledger_reader SETTINGS readonly = 2;
GRANT SELECT ON jobledger.* TO jobledger_reader;
-- Whoever reads these digests can test guesses of an erased name.
REVOKE SELECT ON jobledger.erasures FROM jobledger_reader;
