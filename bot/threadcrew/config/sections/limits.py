"""The `limits` and `tiers` sections."""

from pydantic import Field, NonNegativeFloat, NonNegativeInt

from ..values import DiscordId, Section, SingleLine
from .models import ModelName
from .tools import ToolRules


class Limits(Section):
    """0 turns a limit off."""

    usd_per_request: NonNegativeFloat = 2
    usd_per_member_per_day: NonNegativeFloat = 5
    usd_per_day: NonNegativeFloat = 25
    usd_per_day_automated: NonNegativeFloat = 5
    tokens_per_request: NonNegativeInt = 2_000_000
    max_run_seconds: NonNegativeInt = 0
    stalled_turn_seconds: NonNegativeInt = 300
    queued_runs: NonNegativeInt = 200
    steps_per_run: NonNegativeInt = 50
    calls_per_request: NonNegativeInt = 200
    runs_per_member: NonNegativeInt = 10
    schedules_per_member: NonNegativeInt = 10
    requests_per_minute: NonNegativeInt = 20
    queued_turns: NonNegativeInt = 20
    models: tuple[str, ...] | None = None


class Tier(Section):
    """With neither `roles` nor `users`, it is for everyone."""

    name: SingleLine
    roles: tuple[DiscordId, ...] | None = None
    users: tuple[DiscordId, ...] | None = None
    agents: tuple[str, ...] | None = None
    models: tuple[str, ...] | None = None
    model: ModelName | None = None
    tools: ToolRules = Field(default_factory=ToolRules)
    limits: Limits = Field(default_factory=Limits)  # only the keys that it spells out count
