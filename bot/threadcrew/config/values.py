"""The base class of every config section, and the value types that many keys share, with the spellings they accept."""

import re
from contextlib import suppress
from typing import Annotated, Any, Literal, NotRequired
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, SecretStr
from pydantic.alias_generators import to_camel
from typing_extensions import TypedDict

_WRAPPED_ID = re.compile(r"(?:(?:discord|user|role|channel|guild):)*(?:<(?:@[!&]?|#)(\d+)>|(.*))", re.I | re.S)
_QUOTES = "\"'“”‘’"


class EnvReference(TypedDict):
    """A secret that is read from an environment variable."""

    source: Literal["env"]
    id: str
    provider: NotRequired[str]


def has_unset_variable(text: str) -> bool:
    """Whether the text still holds a `${VARIABLE}`, which an offline check lets pass."""
    return bool(re.search(r"\$\{[A-Z_][A-Z0-9_]*\}", text))


def _unwrap_discord_id(value: Any) -> Any:
    if isinstance(value, float):
        raise ValueError("an id must be written with all its digits")
    if isinstance(value, str) and (match := _WRAPPED_ID.fullmatch(value.strip())):
        return match[1] or match[2]
    return value


def parse_agent_id(value: str) -> str:
    """Return an agent's id in lower case, or raise `ValueError`."""
    value = value.strip().lower()
    if not re.fullmatch(r"\w[\w-]{0,63}", value) or len(value.encode()) > 200:
        raise ValueError("an agent's id takes up to 64 letters, digits, _ and -; put anything else in its name")
    return value


def _parse_url(value: str) -> str:
    value = value.strip().rstrip("/")
    if has_unset_variable(value):
        return value
    try:
        parts = urlsplit(value)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:  # its text may quote a password
        valid = False
    if not valid:
        raise ValueError("expected a URL that starts with http:// or https://")
    return value


def _parse_base_url(value: str) -> str:
    return _parse_url(value) + "/" * value.strip().endswith("/")


def split_host(entry: str) -> tuple[str, int | None]:
    """Split an entry such as `*.example.com:8443` or `[::1]:80` into its host and its port, if it names one."""
    if found := re.fullmatch(r"(?:\[(.*)\]|([^:]*))(?::(\d{1,5}))?", entry, re.A):
        return found[1] or found[2] or "", int(found[3]) if found[3] else None
    return entry, None


def _parse_host_pattern(value: str) -> str:
    if has_unset_variable(value):
        return value
    value = re.sub(r"^https?://", "", value.strip().lower()).removesuffix("/").removesuffix(".")
    with suppress(UnicodeError):
        host, port = split_host(value := value.encode("idna").decode())
        if re.fullmatch(r"[\w*?.-]+|[0-9a-f]*:[0-9a-f]*:[0-9a-f:.]*", host) and (port is None or 0 < port < 2**16):
            return value
    raise ValueError("expected a host, such as pypi.org, *.example.com or 10.0.0.5:8080, with no path or range")


def _clean_api_key(secret: SecretStr) -> SecretStr:
    text = secret.get_secret_value().strip().strip(_QUOTES).strip()
    if not (text.isascii() and text.isprintable()):
        raise ValueError("it holds a line break or a character that no key has; copy it again")
    return SecretStr(text)


def _clean_bot_token(secret: SecretStr) -> SecretStr:
    text = re.sub(r"^bot\s+", "", secret.get_secret_value(), flags=re.I)
    if " " in text:
        raise ValueError("it holds a space, which no bot token does; copy it again")
    return SecretStr(text)


def _normalize_thinking(value: Any) -> Any:
    value = value.strip().lower() if isinstance(value, str) else value
    return "none" if value == "off" else value


def _collapse_whitespace(value: str) -> str:
    return " ".join(value.split())


def _unchanged(value: Any) -> Any:
    return value


Thinking = Literal["none", "minimal", "low", "medium", "high", "xhigh"]
ThinkingLevel = Annotated[
    Thinking, BeforeValidator(_normalize_thinking, json_schema_input_type=Literal[Thinking, "off"])
]
DiscordId = Annotated[str, BeforeValidator(_unwrap_discord_id, json_schema_input_type=str | int)]
AgentId = Annotated[str, AfterValidator(parse_agent_id)]
SingleLine = Annotated[str, AfterValidator(_collapse_whitespace)]
HostPattern = Annotated[str, AfterValidator(_parse_host_pattern)]
Url = Annotated[str, AfterValidator(_parse_url)]
BaseUrl = Annotated[str, AfterValidator(_parse_base_url)]  # keeps its last slash
Secret = Annotated[SecretStr, BeforeValidator(_unchanged, json_schema_input_type=str | EnvReference)]
ApiKey = Annotated[Secret, AfterValidator(_clean_api_key)]
BotToken = Annotated[ApiKey, AfterValidator(_clean_bot_token)]


class Section(BaseModel):
    # No `defer_build`: a section that is built after its parts shares their validators, which saves 2 MiB.
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        alias_generator=to_camel,
        validate_by_name=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
    )
