from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta

from jobledger.connectors.base import SourceSettings
from jobledger.schemas.endpoints import check_endpoint


class Settings(SourceSettings, tag="hpc-pack", kw_only=True):
    endpoint: str
    user: str
    password_file: Path | None = None
    password_env: str | None = None
    ca_file: Path | None = None  # head nodes often have a certificate of their own making
    retention_days: Annotated[int, Meta(ge=1)] = 5  # the cluster's TtlCompletedJobs
    poll_seconds: Annotated[float, Meta(gt=0, le=86_400)] = 5

    def __post_init__(self) -> None:
        check_endpoint(self.endpoint)
        self.endpoint = self.endpoint.rstrip("/")
        if not urlsplit(self.endpoint).path:
            self.endpoint += "/hpc"
        if not self.user.isprintable():
            raise ValueError(r"write `user` in single quotes, like 'DOMAIN\name'")
        if not (self.password_file or self.password_env):
            raise ValueError("give `password_file` or `password_env`")
