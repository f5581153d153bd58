"""Kinds of value that many keys share, each with the spellings that it accepts."""

import re
from contextlib import suppress
from typing import Annotated, Any, Literal, NotRequired
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, SecretStr
from typing_extensions import TypedDict

_WRAPPED_ID = re.compile(r"(?:(?:discord|user|role|channel|guild):)*(?:<(?:@[!&]?|#)(\d+)>|(.*))", re.I | re.S)
_QUOTES = "\"'“”‘’"


class EnvReference(TypedDict):
    """A secret that is read from an environment variable."""

    source: Literal["env"]
    id: str
    provider: NotRequired[str]


def is_unset(text: str) -> bool:
    """Whether the text still holds a variable, which an offline check lets pass."""
    return bool(re.search(r"\$\{[A-Z_][A-Z0-9_]*\}", text))


def _discord_id(value: Any) -> Any:
    if isinstance(value, float):
        raise ValueError("an id must be written with all its digits")
    if isinstance(value, str) and (match := _WRAPPED_ID.fullmatch(value.strip())):
        return match[1] or match[2]
    return value


def agent_id(value: str) -> str:
    value = value.strip().lower()
    if not re.fullmatch(r"\w[\w-]{0,63}", value) or len(value.encode()) > 200:
        raise ValueError("an agent's id takes up to 64 letters, digits, _ and -; put anything else in its name")
    return value


def _url(value: str) -> str:
    value = value.strip().rstrip("/")
    if is_unset(value):
        return value
    try:
        parts = urlsplit(value)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:  # its text may quote a password
        valid = False
    if not valid:
        raise ValueError("expected a URL that starts with http:// or https://")
    return value


def _base_url(value: str) -> str:
    return _url(value) + "/" * value.strip().endswith("/")


def split_host(entry: str) -> tuple[str, int | None]:
    """The host and, if it names one, the port of an entry such as `*.example.com:8443` or `[::1]:80`."""
    if found := re.fullmatch(r"(?:\[(.*)\]|([^:]*))(?::(\d{1,5}))?", entry, re.A):
        return found[1] or found[2] or "", int(found[3]) if found[3] else None
    return entry, None


def _host_pattern(value: str) -> str:
    if is_unset(value):
        return value
    value = re.sub(r"^https?://", "", value.strip().lower()).removesuffix("/").removesuffix(".")
    with suppress(UnicodeError):
        host, port = split_host(value := value.encode("idna").decode())
        if re.fullmatch(r"[\w*?.-]+|[0-9a-f]*:[0-9a-f]*:[0-9a-f:.]*", host) and (port is None or 0 < port < 2**16):
            return value
    raise ValueError("expected a host, such as pypi.org, *.example.com or 10.0.0.5:8080, with no path or range")


def _key(secret: SecretStr) -> SecretStr:
    text = secret.get_secret_value().strip().strip(_QUOTES).strip()
    if not (text.isascii() and text.isprintable()):
        raise ValueError("it holds a line break or a character that no key has; copy it again")
    return SecretStr(text)


def _bot_token(secret: SecretStr) -> SecretStr:
    text = re.sub(r"^bot\s+", "", secret.get_secret_value(), flags=re.I)
    if " " in text:
        raise ValueError("it holds a space, which no bot token does; copy it again")
    return SecretStr(text)


def _thinking(value: Any) -> Any:
    value = value.strip().lower() if isinstance(value, str) else value
    return "none" if value == "off" else value


def _one_line(value: str) -> str:
    return " ".join(value.split())


def _as_given(value: Any) -> Any:
    return value


Thinking = Literal["none", "minimal", "low", "medium", "high", "xhigh"]
ThinkingLevel = Annotated[Thinking, BeforeValidator(_thinking, json_schema_input_type=Literal[Thinking, "off"])]
DiscordId = Annotated[str, BeforeValidator(_discord_id, json_schema_input_type=str | int)]
AgentId = Annotated[str, AfterValidator(agent_id)]
Line = Annotated[str, AfterValidator(_one_line)]
HostPattern = Annotated[str, AfterValidator(_host_pattern)]
Url = Annotated[str, AfterValidator(_url)]
BaseUrl = Annotated[str, AfterValidator(_base_url)]  # keeps its last slash
Secret = Annotated[SecretStr, BeforeValidator(_as_given, json_schema_input_type=str | EnvReference)]
ApiKey = Annotated[Secret, AfterValidator(_key)]
BotToken = Annotated[ApiKey, AfterValidator(_bot_token)]
