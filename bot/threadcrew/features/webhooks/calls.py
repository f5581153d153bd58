"""Checks who sent an HTTP request, filters it, and turns it into a call.

Nothing in a body is believed before its sender is.
"""

import codecs
import hmac
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from hashlib import sha256
from typing import Annotated
from urllib.parse import parse_qs

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel
from pydantic_core import from_json

from threadcrew.config.sections.services import ChannelId, HookMapping, Hooks, NonEmptyText
from threadcrew.core.chat.people import Place

from . import payloads
from .tables import Outcome

MAX_MESSAGE_CHARACTERS = 32_000


class Rejection(Exception):
    """A request is refused, and starts nothing. `place` is its channel, once that is known."""

    def __init__(self, outcome: Outcome, message: str, place: Place | None = None) -> None:
        super().__init__(message)
        self.outcome, self.place = outcome, place


@dataclass(frozen=True)
class RawCall:
    """One HTTP request to a hook."""

    hook: str
    headers: Mapping[str, str]  # in any letter case
    body: bytes

    def header(self, *names: str) -> str:
        return next(filter(None, map(self.headers.get, names)), "").strip()

    @cached_property
    def payload(self) -> bytes:
        """The JSON that was sent. GitHub's default is a form, with the JSON as its one field."""
        if self.body.startswith(b"payload="):
            first = self.body.partition(b"&")[0].decode(errors="replace")
            return parse_qs(first, keep_blank_values=True)["payload"][0].encode()
        return self.body.removeprefix(codecs.BOM_UTF8)


class _AgentCall(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, coerce_numbers_to_str=True)

    message: Annotated[NonEmptyText, Field(max_length=MAX_MESSAGE_CHARACTERS)]
    to: ChannelId
    agent_id: str | None = None
    idempotency_key: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class HookCall:
    """The run that a trusted call asks for."""

    hook: str  # the last part of its path
    key: str  # a repeat of it starts nothing; empty if the sender gave none
    digest: str = ""  # of a payload that counts once under any key, since no signature covers the key
    channel: str
    agent: str | None
    task: str
    context: tuple[str, ...] = ()  # for the model alone, with what strangers wrote already marked
    payload: bytes = b""


def read_call(hooks: Hooks, raw: RawCall) -> HookCall | None:
    """Check and parse a call, or return None if no filter wants it. Raises `Rejection`."""
    if raw.hook == "agent":
        return _read_agent_call(hooks, raw)
    if not (mappings := [mapping for mapping in hooks.mappings if mapping.match.path == raw.hook]):
        raise Rejection(Outcome.UNKNOWN_HOOK, "There is no such hook.")
    if not (trusted := [mapping for mapping in mappings if _is_trusted(hooks, mapping, raw)]):
        raise Rejection(Outcome.UNTRUSTED, "The signature or the token is wrong.")
    try:
        payload = from_json(raw.payload, cache_strings=False)
    except ValueError as error:
        raise Rejection(Outcome.BAD_CALL, f"The body is not JSON: {error}.") from None
    event = raw.header("X-GitHub-Event", "X-Gitea-Event")
    if (mapping := next((each for each in trusted if payloads.is_match(each.match, event, payload)), None)) is None:
        return None
    return HookCall(
        hook=raw.hook,
        key=raw.header("X-GitHub-Delivery", "X-Gitea-Delivery", "Idempotency-Key"),
        digest=sha256(raw.payload).hexdigest() if mapping.secret and payloads.happens_once(payload) else "",
        channel=mapping.to,
        agent=mapping.agent_id,
        task=f"Webhook {raw.hook}" + (f": {event}" if payloads.is_word(event) else ""),
        context=(payloads.fill_template(mapping.message_template, payload), payloads.format_excerpt(payload)),
        payload=raw.payload,
    )


def _read_agent_call(hooks: Hooks, raw: RawCall) -> HookCall:
    if not _has_token(hooks, raw):
        raise Rejection(Outcome.UNTRUSTED, "Send hooks.token as `Authorization: Bearer <token>`.")
    try:
        given = _AgentCall.model_validate_json(raw.payload)
    except ValidationError as error:
        problems = "; ".join(f"{each['loc'][0] if each['loc'] else 'body'}: {each['msg']}" for each in error.errors())
        raise Rejection(Outcome.BAD_CALL, f'{problems}. Send {{"message": "…", "to": "channel:<id>"}}.') from None
    agent, allowed = (given.agent_id or "").strip().lower(), hooks.allowed_agent_ids
    if agent and allowed is not None and not any(fnmatchcase(agent, pattern) for pattern in allowed):
        raise Rejection(Outcome.NOT_ALLOWED, "That agent is not in hooks.allowedAgentIds.")
    key = given.idempotency_key or raw.header("Idempotency-Key")
    return HookCall(hook=raw.hook, key=key, channel=given.to, agent=agent or None, task=given.message)


def _is_trusted(hooks: Hooks, mapping: HookMapping, raw: RawCall) -> bool:
    if not mapping.secret:
        return _has_token(hooks, raw)
    secret, given = mapping.secret.get_secret_value().encode(), raw.header("X-Hub-Signature-256").lower()

    def signs(content: bytes) -> bool:
        return _is_same_secret(given, f"sha256={hmac.digest(secret, content, 'sha256').hex()}")

    # Of a form, GitHub signs the body and Gitea the JSON in it.
    return bool(given) and (signs(raw.body) or signs(raw.payload))


def _has_token(hooks: Hooks, raw: RawCall) -> bool:
    scheme, _, bearer = raw.header("Authorization").partition(" ")
    given = bearer.strip() if scheme.lower() == "bearer" else raw.header("X-OpenClaw-Token")
    return bool(given and hooks.token and _is_same_secret(given, hooks.token.get_secret_value()))


def _is_same_secret(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())
