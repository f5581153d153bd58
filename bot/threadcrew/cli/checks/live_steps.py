"""Runs one step of `doctor --live`, and reports how it went in one finding."""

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
from threadcrew.discord.bot import CALL_ERRORS
from threadcrew.discord.rest import RestError
from threadcrew.discord.service import LoginError

from .finding import Finding, error, note, ok

T = TypeVar("T")

EXPECTED_ERRORS = (
    Undeliverable,
    TryAgain,
    RestError,
    LoginError,
    RunFailed,
    LimitReached,
    discord.DiscordException,
    *CALL_ERRORS,
)
_LONGEST_WAIT_SECONDS = 6
_TRY_LATER_REMEDY = "That may pass: try again in a while. Check the network and https://discordstatus.com."
# Others' messages quote addresses, accounts and parts of keys that the config does not know.
_IDENTIFYING = re.compile(
    r"\w+://[^\s']+|\S+@\S+|(?<=to host )\S+|\b\d+(?:\.\d+){3}\b|\b(?:sk|org|user|proj|req|key)[-_][\w*.-]+"
    r"|(?![A-Za-z]+Error\b)(?=[a-z_*-]*[\dA-Z])[\w*-]{17,}"
)


class StepFailed(Exception):
    """The step ran, and did not do its job."""


@dataclass(frozen=True)
class StepRunner:
    """Runs steps under a time limit, and passes a finding for each to `report`."""

    report: Callable[[Finding], None]

    async def run(self, name: str, step: Callable[[], Awaitable[str]], remedy: str, seconds: float = 20) -> bool:
        """Run a step, report its outcome, and return whether it passed. The step returns what it has shown to work."""
        began = time.monotonic()
        try:
            async with asyncio.timeout(seconds):
                outcome = await step()
        except TimeoutError:
            self.report(error(f"{name}: no answer in {format_duration(seconds)}.", remedy))
        except (StepFailed, *EXPECTED_ERRORS) as exc:
            self.report(
                error(f"{name}: {_describe_error(exc)}.", _TRY_LATER_REMEDY if isinstance(exc, TryAgain) else remedy)
            )
        else:
            self.report(ok(f"{name}: {outcome} ({time.monotonic() - began:.1f} s)."))
            return True
        return False

    def skip(self, *names: str) -> None:
        """Report that these steps were not tried."""
        self.report(note(f"Not tried: {', '.join(names)}.", "Mend the error above, and run this again."))


async def retry_if_rate_limited(call: Callable[[], Awaitable[T]]) -> T:
    """Make a call, and wait out an ordinary rate limit. Any other failure is raised, for the operator to see."""
    while True:
        try:
            return await call()
        except TryAgain as exc:
            if exc.after is None or exc.after > _LONGEST_WAIT_SECONDS:
                raise
            await asyncio.sleep(exc.after)


def anonymize(text: str) -> str:
    """Cut addresses, account names and parts of keys out of another service's message."""
    return to_one_line(_IDENTIFYING.sub("…", text[:2000]), 300)


def _describe_error(exc: BaseException) -> str:
    if isinstance(exc, RestError):
        return f"Discord answered {exc.status}, code {exc.code}: {anonymize(str(exc))}".rstrip(".")
    if isinstance(exc, TryAgain) and exc.after:
        return f"Discord asks for a wait of {format_duration(exc.after)}"
    ours = isinstance(exc, StepFailed | RunFailed | LimitReached)
    return (str(exc) if ours else anonymize(str(exc)) or type(exc).__name__).rstrip(".")
