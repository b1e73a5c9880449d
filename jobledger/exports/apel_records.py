"""A month's APEL records. A job belongs wholly to the UTC month in which it ended."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, Final

import orjson

from jobledger.charging.months import Month
from jobledger.charging.projects import any_of, first_of
from jobledger.charging.rates import in_force
from jobledger.config import Config
from jobledger.config.apel import ApelSettings
from jobledger.exports.apel_text import Columns, Record, Scored
from jobledger.store.ledger import Ledger, literal

# The server needs a benchmark. A score of 0 claims no normalised work.
_NO_BENCHMARK: Final = {"si2k": 0.0}
_SI2K_PER_HEPSPEC: Final = 250
_JOBS_AT_A_TIME: Final = 200_000


class MonthRecords:
    def __init__(
        self, ledger: Ledger, config: Config, settings: ApelSettings, month: Month
    ) -> None:
        self._ledger, self._settings = ledger, settings
        self._levels: list[dict[str, float]] = [_NO_BENCHMARK]
        self._levels += ({it.name: it.score} for it in config.benchmarks)
        year, number = map(int, month.name.split("-"))
        self._month = {"Site": settings.site, "Month": number, "Year": year}
        vos = [(any_of(it.members), _text(it.vo or settings.vo)) for it in config.projects]
        sources = f"source IN ({', '.join(map(literal, settings.sources))})"
        # APEL multiplies wall time by processors, so runs of other sizes are scaled to the last.
        self._jobs = f"""(
            SELECT source, id, job_id, user, queue, cpu, cores,
                toInt64(round(memory_used_mb * 1024)) AS memory_kb,
                {first_of([*vos, ("1", _text(settings.vo))], "String")} AS vo,
                {in_force(config, config.benchmarks, "ended_at")} AS benchmark,
                toUInt32(greatest(round(ifNull(cores, 1)), 1)) AS processors,
                toInt64(round(ifNull(core_time / nullIf(cores, 0), wall) / 1000)) AS wall_seconds,
                toInt64(round(ifNull(cpu, 0) / 1000)) AS cpu_seconds,
                intDiv(ifNull(started_at, ended_at - wall), 1000) AS start_time,
                intDiv(ended_at, 1000) AS end_time
            FROM raw_jobs
            WHERE first_at < {month.end} AND last_at >= {month.start} AND runs > 0
                AND ended_at >= {month.start} AND ended_at < {month.end}
                AND {sources if settings.sources else "1"})"""
        self._groups = ledger.table(f"""
            SELECT source, vo, benchmark, processors, count() AS jobs, sum(wall_seconds) AS wall,
                sum(cpu_seconds) AS used, min(end_time) AS earliest, max(end_time) AS latest,
                countIf(cpu IS NULL) AS without_cpu, countIf(cores IS NULL) AS without_size
            FROM {self._jobs} GROUP BY ALL ORDER BY source, vo, benchmark, processors""").dicts()

    def counts(self) -> dict[str, int]:
        groups = self._groups
        return {
            "jobs": sum(it["jobs"] for it in groups),
            "unknown_cpu": sum(it["without_cpu"] for it in groups),
            "unknown_size": sum(it["without_size"] for it in groups),
            "no_benchmark": sum(it["jobs"] for it in groups if not it["benchmark"]),
            "no_vo": sum(it["jobs"] for it in groups if it["vo"] is None),
        }

    def jobs(self) -> Iterator[Columns]:
        levels = [Scored.of(it) for it in self._levels]
        for page in self._pages():
            sources = page["source"]
            count = len(sources)
            yield {
                "Site": [self._settings.site] * count,
                "SubmitHost": list(map(self._host, sources)),
                "MachineName": sources,
                "Queue": page["queue"],
                # The server tells jobs apart by site, id and end time alone.
                "LocalJobId": list(map("{}@{}".format, page["job_id"], sources, strict=True)),
                "LocalUserId": page["user"],
                "VO": page["vo"],
                "WallDuration": page["wall_seconds"],
                "CpuDuration": page["cpu_seconds"],
                "Processors": page["processors"],
                "StartTime": page["start_time"],
                "EndTime": page["end_time"],
                "InfrastructureDescription": ["jobledger"] * count,
                "InfrastructureType": [self._settings.infrastructure] * count,
                "MemoryReal": page["memory_kb"],
                "ServiceLevel": [levels[it] for it in page["benchmark"]],
            }

    def summaries(self) -> list[Record]:
        kind = {"InfrastructureType": self._settings.infrastructure}
        return _one_per_key(
            self._summary(it) | kind | {"ServiceLevel": self._levels[it["benchmark"]]}
            for it in self._groups
        )

    def normalised(self) -> list[Record]:
        records = []
        for group in self._groups:
            ((name, score),) = self._levels[group["benchmark"]].items()
            if name == "si2k":
                name, score = "HEPSPEC", score / _SI2K_PER_HEPSPEC
            records.append(
                self._summary(group)
                | {
                    "Infrastructure": self._settings.infrastructure,
                    "NormalisedWallDuration": {name: round(group["wall"] * score)},
                    "NormalisedCpuDuration": {name: round(group["used"] * score)},
                }
            )
        return _one_per_key(records)

    def sync(self) -> list[Record]:
        jobs: Counter[str] = Counter()
        for group in self._groups:
            jobs[self._host(group["source"])] += group["jobs"]
        return [self._month | {"SubmitHost": host, "NumberOfJobs": n} for host, n in jobs.items()]

    def _summary(self, group: dict[str, Any]) -> Record:
        return self._month | {
            "VO": group["vo"],
            "SubmitHost": self._host(group["source"]),
            "NodeCount": 0,  # unknown
            "Processors": group["processors"],
            "EarliestEndTime": group["earliest"],
            "LatestEndTime": group["latest"],
            "WallDuration": group["wall"],
            "CpuDuration": group["used"],
            "NumberOfJobs": group["jobs"],
        }

    def _host(self, source: str) -> str:
        return self._settings.submit_hosts.get(source, source)

    def _pages(self) -> Iterator[Columns]:
        pages = self.counts()["jobs"] // _JOBS_AT_A_TIME + 1
        for page in range(pages):
            sql = f"""SELECT * EXCEPT (id, cpu, cores) FROM {self._jobs}
                WHERE cityHash64(id) % {pages} = {page} ORDER BY end_time, source, job_id"""
            yield orjson.loads(self._ledger.engine.query(sql, fmt="JSONColumns"))


def zeroed(record: Record) -> Record:
    """What the server knows a summary or sync record by, with no usage."""
    blank = {key: value for key, value in record.items() if not key.endswith("EndTime")}
    for key in filter(_is_sum, record):
        blank[key] = dict.fromkeys(record[key], 0) if isinstance(record[key], dict) else 0
    return blank


def _one_per_key(records: Iterable[Record]) -> list[Record]:
    """Of two records with one key, the server would keep only the second."""
    joined: dict[str, Record] = {}
    for record in records:
        first = joined.setdefault(repr(zeroed(record)), record)
        if first is record:
            continue
        first["EarliestEndTime"] = min(first["EarliestEndTime"], record["EarliestEndTime"])
        first["LatestEndTime"] = max(first["LatestEndTime"], record["LatestEndTime"])
        for key in filter(_is_sum, record):
            if isinstance(value := record[key], dict):
                first[key] = {name: first[key][name] + value[name] for name in value}
            else:
                first[key] += value
    return list(joined.values())


def _is_sum(key: str) -> bool:
    return key == "NumberOfJobs" or key.endswith("Duration")


def _text(value: str | None) -> str:
    return "NULL" if value is None else literal(value)
