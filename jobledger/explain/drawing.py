"""A job's story in the terminal."""

import textwrap
from datetime import datetime, tzinfo
from typing import Any, Final

from jobledger.explain.story import Story
from jobledger.explain.wording import duration, moment
from jobledger.tables import harmless

BAR_WIDTH: Final = 40
_TEXT_WIDTH: Final = 98
_MARKS: Final = {
    "executing": "#", "staging_in": ">", "staging_out": "<", "suspended": "z", "unproven": "?",
}  # fmt: skip


def drawn(story: Story, zone: tzinfo) -> str:
    job = story.job
    known = (f"{name} {job[name]}" for name in ("user", "account", "queue", "name") if job[name])
    lines = [f"Job {job['job_id']} of {job['source']}: {', '.join((job['state'], *known))}", ""]
    lines += [f"{'run':>3}  {'phase':<11}  {f'from ({zone})':<19}  {'for':>16}"]
    lines += _bars(story.spans, zone)
    for sentences in (*(run["sentences"] for run in story.runs), story.sentences):
        lines += [
            "",
            *textwrap.wrap(harmless(" ".join(sentences)), _TEXT_WIDTH, break_on_hyphens=False),
        ]
    return "\n".join(map(harmless, lines))


def _bars(spans: list[dict[str, Any]], zone: tzinfo) -> list[str]:
    def seconds(time: str) -> float:
        return datetime.fromisoformat(time).timestamp()

    origin = seconds(spans[0]["started_at"])
    whole = max(seconds(span["ended_at"]) for span in spans) - origin or 1
    lines = []
    for span in spans:
        start, end = (
            round((seconds(span[edge]) - origin) / whole * BAR_WIDTH)
            for edge in ("started_at", "ended_at")
        )
        mark = "~" if 0 < span["share"] < 1 else _MARKS.get(span["phase"], ".")
        bar = " " * min(start, BAR_WIDTH - 1) + mark * max(1, end - start)
        edge = ">" if span["is_open"] else "|"
        lines.append(
            f"{span['run'] or '':>3}  {span['phase']:<11}  {moment(span['started_at'], zone)}"
            f"  {duration(span['seconds']):>16}  |{bar:<{BAR_WIDTH}}{edge}"
        )
    return lines
