"""Runs a step, and says in one finding how it went."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

import discord

from threadcrew.core.errors import LimitReached, RunFailed
from threadcrew.core.formatting import format_duration, to_one_line
from threadcrew.core.surface import TryAgain, Undeliverable
from threadcrew.discord.api import Refused
from threadcrew.discord.client import FAILURES
from threadcrew.discord.service import LoginError

from ..finding import Finding, error, note, ok

T = TypeVar("T")

TROUBLES = (Undeliverable, TryAgain, Refused, LoginError, RunFailed, LimitReached, discord.DiscordException, *FAILURES)
_LONGEST_WAIT_SECONDS = 6
_PASSING = "That may pass: try again in a while. Check the network and https://discordstatus.com."
# Others' messages quote addresses, accounts and parts of keys that the config does not know.
_IDENTIFYING = re.compile(
    r"\w+://[^\s']+|\S+@\S+|(?<=to host )\S+|\b\d+(?:\.\d+){3}\b|\b(?:sk|org|user|proj|req|key)[-_][\w*.-]+"
    r"|(?![A-Za-z]+Error\b)(?=[a-z_*-]*[\dA-Z])[\w*-]{17,}"
)


class Failed(Exception):
    """The step ran, and did not do its job."""


@dataclass(frozen=True)
class Steps:
    report: Callable[[Finding], None]

    async def run(self, name: str, step: Callable[[], Awaitable[str]], remedy: str, seconds: float = 20) -> bool:
        """The step returns what it has shown to work."""
        began = time.monotonic()
        try:
            async with asyncio.timeout(seconds):
                outcome = await step()
        except TimeoutError:
            self.report(error(f"{name}: no answer in {format_duration(seconds)}.", remedy))
        except (Failed, *TROUBLES) as trouble:
            self.report(error(f"{name}: {_cause(trouble)}.", _PASSING if isinstance(trouble, TryAgain) else remedy))
        else:
            self.report(ok(f"{name}: {outcome} ({time.monotonic() - began:.1f} s)."))
            return True
        return False

    def skip(self, *names: str) -> None:
        self.report(note(f"Not tried: {', '.join(names)}.", "Mend the error above, and run this again."))


async def patiently(call: Callable[[], Awaitable[T]]) -> T:
    """Sits out an ordinary rate limit. Any other failure is what the operator is here to see."""
    while True:
        try:
            return await call()
        except TryAgain as trouble:
            if trouble.after is None or trouble.after > _LONGEST_WAIT_SECONDS:
                raise
            await asyncio.sleep(trouble.after)


def anonymous(text: str) -> str:
    return to_one_line(_IDENTIFYING.sub("…", text[:2000]), 300)


def _cause(trouble: BaseException) -> str:
    if isinstance(trouble, Refused):
        return f"Discord answered {trouble.status}, code {trouble.code}: {anonymous(str(trouble))}".rstrip(".")
    if isinstance(trouble, TryAgain) and trouble.after:
        return f"Discord asks for a wait of {format_duration(trouble.after)}"
    ours = isinstance(trouble, Failed | RunFailed | LimitReached)
    return (str(trouble) if ours else anonymous(str(trouble)) or type(trouble).__name__).rstrip(".")
