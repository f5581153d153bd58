"""A webhook's call, as the listener hands it to the engine."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class HookCall:
    hook: str  # the last part of its path
    key: str  # a repeat of it starts nothing; empty if the sender gave none
    channel: str
    agent: str | None
    task: str
    context: tuple[str, ...] = ()  # for the model alone, with what strangers wrote already marked
    payload: bytes = b""
