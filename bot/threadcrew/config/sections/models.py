"""The sections for providers, their models, and an agent's choice of model."""

from ipaddress import ip_address
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, PositiveInt

from ..values import ApiKey, Secret, Section, Url

SILENCE_SECONDS = 120.0
LOCAL_SILENCE_SECONDS = 600.0  # it may have to load, and then read the prompt on a CPU
_PRIVATE_DOMAINS = (".localhost", ".local", ".internal", ".lan", ".home.arpa", ".ts.net")


class Cost(Section):
    """USD per million tokens."""

    input: NonNegativeFloat = 0
    output: NonNegativeFloat = 0
    cache_read: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None


class Params(Section):
    """What is sent with each call of a model."""

    temperature: NonNegativeFloat | None = None
    top_p: NonNegativeFloat | None = None
    top_k: int | None = None
    frequency_penalty: float | None = None
    presence_penalty: float | None = None
    seed: int | None = None
    stop: tuple[str, ...] | None = None
    max_tokens: PositiveInt | None = None
    chat_template_kwargs: dict[str, Any] | None = None
    extra_body: dict[str, Any] | None = None

    def __or__(self, other: "Params") -> "Params":
        return self.model_copy(update={name: value for name, value in other if value is not None})


class ModelSpec(Section):
    id: str
    name: str = ""
    reasoning: bool | None = None
    input: tuple[str, ...] | None = None
    context_window: PositiveInt | None = None
    lean: bool | None = None
    max_tokens: PositiveInt | None = None
    cost: Cost | None = None
    params: Params | None = None


class Provider(Section):
    base_url: Url
    api_key: ApiKey | None = None
    api: Literal["openai-completions", "openai-responses", "anthropic-messages"] = "openai-completions"
    headers: dict[str, Secret] = Field(default_factory=dict)
    models: tuple[ModelSpec, ...] = ()
    timeout_seconds: PositiveFloat | None = None
    params: Params | None = None
    ollama: bool = False  # its entry says so

    @property
    def silence_seconds(self) -> float:
        """How long a call may go without a byte, before its first word or after it."""
        return self.timeout_seconds or (LOCAL_SILENCE_SECONDS if self.is_local else SILENCE_SECONDS)

    @property
    def is_local(self) -> bool:
        """Whether its address is this machine's, or on a private network."""
        host = urlsplit(self.base_url).hostname or ""
        try:
            return not ip_address(host).is_global
        except ValueError:
            return "." not in host or host.endswith(_PRIVATE_DOMAINS)

    def runs_on_ollama(self, name: str) -> bool:
        """Whether the operator's own Ollama runs this `provider/model`, as opposed to Ollama's cloud."""
        hosted = name.endswith((":cloud", "-cloud")) or urlsplit(self.base_url).hostname == "ollama.com"
        return not hosted and (self.ollama or name.startswith("ollama/") or ":11434" in self.base_url)


class ModelChoice(Section):
    primary: str
    fallbacks: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return self.primary, *self.fallbacks


def _expand_model_choice(value: Any) -> Any:
    return {"primary": value} if isinstance(value, str) else value


ModelName = Annotated[ModelChoice, BeforeValidator(_expand_model_choice, json_schema_input_type=str | ModelChoice)]
