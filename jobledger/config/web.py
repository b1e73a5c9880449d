"""The `[web]` section."""

from pathlib import Path

from msgspec import Struct


class WebSettings(Struct, forbid_unknown_fields=True):
    listen: str = "127.0.0.1:8080"
    token_file: Path | None = None
