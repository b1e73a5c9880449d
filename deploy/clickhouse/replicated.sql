-- Run on each replica, before jobledger first connects. It needs Keeper, one shard, and the macros
-- {shard} and {replica}. jobledger sees the database's engine, and creates the tables of
-- schemas/migrations as replicated ones.
CREATE DATABASE jobledger
ENGINE = Replicated('/clickhouse/databases/jobledger', '{shard}', '{replica}');
