"""`init`: a config for the schedulers on this host."""

import json
from pathlib import Path
from typing import Any, Final

from jobledger.connectors.base import connector_modules

_OPTIONAL: Final = """\
# The web page, behind a token that is created in the data folder.
# [web]
# listen = "127.0.0.1:8080"

# /metrics for Prometheus, /healthz and /readyz.
# [metrics]
# listen = "127.0.0.1:9464"
"""


def detect_sources() -> list[dict[str, Any]]:
    modules = connector_modules("checks").values()
    sources = [table for it in modules if hasattr(it, "detect") for table in it.detect()]
    names = [source["name"] for source in sources]
    for source in sources:
        if names.count(source["name"]) > 1:
            source["name"] += f"-{source['kind']}"
    return sources


def config_text(data: Path, zone: str | None, sources: list[dict[str, Any]]) -> str:
    top = _lines({"data": str(data), "timezone": zone})
    return "\n".join([top, *(f"[[source]]\n{_lines(source)}" for source in sources), _OPTIONAL])


def _lines(table: dict[str, Any]) -> str:
    # JSON spells strings, numbers, booleans and lists as TOML does.
    return "".join(
        f"{key} = {json.dumps(value, ensure_ascii=False)}\n"
        for key, value in table.items()
        if value is not None
    )
