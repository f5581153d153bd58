"""`workers` and `metrics`."""

from pathlib import Path
from typing import Annotated

from pydantic import (
    Field,
    PositiveInt,
)

from ..values import ApiKey
from .base import Section


class Tls(Section):
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    server_name: str | None = None


class Temporal(Section):
    address: str = "localhost:7233"
    namespace: str = "default"
    task_queue: str = "threadcrew"
    api_key: ApiKey | None = None
    tls: Tls | bool = False
    wait_seconds: PositiveInt = 30


class Workers(Section):
    temporal: Temporal | None = None


class Metrics(Section):
    port: Annotated[int, Field(ge=0, le=65535)] | None = None
