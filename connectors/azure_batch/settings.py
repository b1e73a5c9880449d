from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta

from jobledger.connectors.base import SourceSettings
from jobledger.schemas.endpoints import check_endpoint

Cores = Annotated[float, Meta(gt=0, le=100_000)]


class Settings(SourceSettings, tag="azure-batch", kw_only=True):
    endpoint: str
    account: str | None = None  # the Batch account; by default, the start of the host name
    key_file: Path | None = None  # with neither this nor `key_env`: Entra ID
    key_env: str | None = None
    vm_cores: dict[str, Cores] = {}  # by VM size
    slot_cores: dict[str, Cores] = {}  # by pool id, where the VM size does not tell
    account_metadata: str | None = None  # names of job metadata
    user_metadata: str | None = None
    poll_seconds: Annotated[float, Meta(gt=0, le=86_400)] = 5

    def __post_init__(self) -> None:
        if "://" not in self.endpoint:  # as the Azure portal shows it
            self.endpoint = f"https://{self.endpoint}"
        check_endpoint(self.endpoint)
        self.endpoint = self.endpoint.rstrip("/")
        if self.endpoint.startswith("http:") and not (self.key_file or self.key_env):
            raise ValueError("Entra ID tokens are sent only over https: give a `key_file`")

    @property
    def account_name(self) -> str:
        return self.account or (urlsplit(self.endpoint).hostname or "").partition(".")[0]
