"""Starts the run that a webhook asks for, once."""

from threadcrew.core.chat.incoming import SpawnOptions
from threadcrew.core.chat.people import Place
from threadcrew.core.errors import Busy, Forbidden, Unavailable
from threadcrew.core.surface import TryAgain
from threadcrew.engine.crew import Crew
from threadcrew.engine.runs import spawn

from .calls import HookCall

PAYLOAD_FILE = "payload.json"
_LOOK_UP_SECONDS = 4  # Gitea waits five for an answer, and GitHub ten. Neither tries again by itself
_LOOK_AGAIN_SECONDS = 0.1


async def start_run(crew: Crew, call: HookCall) -> str:
    """Store the call's run and return its id, which for a repeat is the first call's.

    Raises `Refusal` or `WriteFailed`.
    """
    store, key = crew.store, f"hook {call.hook} {call.key}"
    if earlier := store.receipts.get(key):
        return earlier
    limit = crew.settings.limits.requests_per_minute
    if limit and crew.rate_limiter.count_request(f"hook {call.hook}", limit):
        raise Busy(f"The limit of {limit} calls a minute (`requestsPerMinute`) is reached.")
    if (place := await _find_served_place(crew, call.channel)) is None:
        raise Forbidden("The config does not serve that channel, or the bot cannot see it.")
    options = SpawnOptions(task=call.task, agent=call.agent)
    async with store.files.stage([call.payload] if call.payload else []) as contents:
        with store.transaction():
            if earlier := store.receipts.get(key):
                return earlier
            files = [(PAYLOAD_FILE, content) for content in contents]
            run = spawn.spawn_unattended(
                crew, place, spawn.make_automation_member(f"the webhook {call.hook}"), options, call.context, files
            )
            if call.key:
                store.receipts.add(key, run.id)
    return run.id


async def _find_served_place(crew: Crew, channel: str) -> Place | None:
    """Find the channel, waiting a moment for Discord if need be."""
    try:
        async with crew.clock.timeout(_LOOK_UP_SECONDS):
            while True:
                try:
                    return await spawn.find_served_place(crew, channel)
                except TryAgain as error:
                    await crew.clock.sleep(error.after or _LOOK_AGAIN_SECONDS)
    except TimeoutError:
        raise Unavailable("Discord cannot be reached just now.") from None
