"""The config's standing jobs and webhooks."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from .sections.base import Section
from .times import cron_expression, zone_name
from .values import ApiKey, DiscordId, Secret, is_unset

Scalar = bool | int | float | str


def _channel(value: str) -> str:
    if not (re.fullmatch(r"[0-9]{1,20}", value) or is_unset(value)):
        raise ValueError("expected a channel's id; copy it in Discord's developer mode")
    return value


def _name(value: str) -> str:
    if not re.fullmatch(r"[\w.-]{1,64}", value := value.strip().strip("/"), re.A):
        raise ValueError("expected up to 64 letters, digits, dots, _ and -")
    return value


def _words(value: str) -> str:
    if not value.strip():
        raise ValueError("it is empty; say what the agent should do")
    return value.strip()


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Zone = Annotated[str, AfterValidator(lambda value: value if is_unset(value) else zone_name(value))]
ChannelId = Annotated[DiscordId, AfterValidator(_channel)]
Name = Annotated[str, AfterValidator(_name)]
Words = Annotated[str, AfterValidator(_words)]
Events = Annotated[tuple[str, ...], BeforeValidator(_listed, json_schema_input_type=str | list[str])]
Values = Annotated[tuple[Scalar, ...], BeforeValidator(_listed, json_schema_input_type=Scalar | list[Scalar])]


class StandingJob(Section):
    id: Name
    cron: Annotated[str, AfterValidator(cron_expression)]
    tz: Zone | None = None
    channel_id: ChannelId
    agent_id: str | None = None
    task: Words


class HookMatch(Section):
    path: Name
    event: Events = ()
    payload: dict[str, Values] = Field(default_factory=dict)


class HookMapping(Section):
    match: HookMatch
    secret: Secret | None = None
    agent_id: str | None = None
    to: ChannelId
    message_template: Words


class Hooks(Section):
    port: Annotated[int, Field(ge=0, le=65535)] | None = None
    host: str = "127.0.0.1"
    token: ApiKey | None = None
    allowed_agent_ids: tuple[str, ...] | None = None
    max_body_bytes: Annotated[int, Field(ge=1, le=10 * 2**20)] = 2**20
    mappings: tuple[HookMapping, ...] = ()
