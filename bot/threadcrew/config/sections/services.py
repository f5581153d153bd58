"""The `workers`, `metrics`, `schedules` and `hooks` sections."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt

from ..times import normalize_cron, normalize_zone
from ..values import ApiKey, DiscordId, Secret, Section, has_unset_variable

Scalar = bool | int | float | str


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


def _check_channel_id(value: str) -> str:
    if not (re.fullmatch(r"[0-9]{1,20}", value) or has_unset_variable(value)):
        raise ValueError("expected a channel's id; copy it in Discord's developer mode")
    return value


def _check_name(value: str) -> str:
    if not re.fullmatch(r"[\w.-]{1,64}", value := value.strip().strip("/"), re.A):
        raise ValueError("expected up to 64 letters, digits, dots, _ and -")
    return value


def _require_text(value: str) -> str:
    if not value.strip():
        raise ValueError("it is empty; say what the agent should do")
    return value.strip()


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Zone = Annotated[str, AfterValidator(lambda value: value if has_unset_variable(value) else normalize_zone(value))]
ChannelId = Annotated[DiscordId, AfterValidator(_check_channel_id)]
Name = Annotated[str, AfterValidator(_check_name)]
NonEmptyText = Annotated[str, AfterValidator(_require_text)]
Events = Annotated[tuple[str, ...], BeforeValidator(_as_list, json_schema_input_type=str | list[str])]
Values = Annotated[tuple[Scalar, ...], BeforeValidator(_as_list, json_schema_input_type=Scalar | list[Scalar])]


class ConfigJob(Section):
    id: Name
    cron: Annotated[str, AfterValidator(normalize_cron)]
    tz: Zone | None = None
    channel_id: ChannelId
    agent_id: str | None = None
    task: NonEmptyText


class HookMatch(Section):
    path: Name
    event: Events = ()
    payload: dict[str, Values] = Field(default_factory=dict)


class HookMapping(Section):
    match: HookMatch
    secret: Secret | None = None
    agent_id: str | None = None
    to: ChannelId
    message_template: NonEmptyText


class Hooks(Section):
    port: Annotated[int, Field(ge=0, le=65535)] | None = None
    host: str = "127.0.0.1"
    token: ApiKey | None = None
    allowed_agent_ids: tuple[str, ...] | None = None
    max_body_bytes: Annotated[int, Field(ge=1, le=10 * 2**20)] = 2**20
    mappings: tuple[HookMapping, ...] = ()
