"""Providers, their models, and the choice of one."""

from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveInt,
)

from ..values import ApiKey, Secret, Url
from .base import Section


class Cost(Section):
    """USD per million tokens."""

    input: NonNegativeFloat = 0
    output: NonNegativeFloat = 0
    cache_read: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None


class ModelSpec(Section):
    id: str
    name: str = ""
    reasoning: bool | None = None
    input: tuple[str, ...] | None = None
    context_window: PositiveInt | None = None
    max_tokens: PositiveInt | None = None
    cost: Cost | None = None


class Provider(Section):
    base_url: Url
    api_key: ApiKey | None = None
    api: Literal["openai-completions", "openai-responses", "anthropic-messages"] = "openai-completions"
    headers: dict[str, Secret] = Field(default_factory=dict)
    models: tuple[ModelSpec, ...] = ()


class ModelChoice(Section):
    primary: str
    fallbacks: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return self.primary, *self.fallbacks


def _model_choice(value: Any) -> Any:
    return {"primary": value} if isinstance(value, str) else value


ModelName = Annotated[ModelChoice, BeforeValidator(_model_choice, json_schema_input_type=str | ModelChoice)]
