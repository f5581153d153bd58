"""Starts the run that a webhook asks for, once."""

import math
from functools import partial

from threadcrew.core.chat.incoming import SpawnOptions
from threadcrew.core.chat.people import AUTOMATION_ID, HOOK_PREFIX, Member, Place
from threadcrew.core.errors import Busy, Forbidden, OverBudget, Refusal, Unavailable, WriteFailed
from threadcrew.core.surface import TryAgain
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy import admission, disk_space, permissions
from threadcrew.engine.runs import spawn

from . import outcomes
from .calls import HookCall, Rejection
from .tables import Outcome

PAYLOAD_FILE = "payload.json"
_LOOK_UP_SECONDS = 4  # Gitea waits five for an answer, and GitHub ten. Neither tries again by itself
_LOOK_AGAIN_SECONDS = 0.1
_LOCK_SECONDS = 8  # a call is stored even if its sender has stopped waiting
_OUTCOMES = (
    (Busy, Outcome.QUEUE_FULL),
    (OverBudget, Outcome.OVER_BUDGET),
    (Unavailable, Outcome.DISK_FULL),  # a pause has been ruled out before
    (Forbidden, Outcome.NOT_ALLOWED),
    (Refusal, Outcome.BAD_CALL),
)


def list_hook_names(crew: Crew) -> set[str]:
    return {"agent", *(mapping.match.path for mapping in crew.settings.hooks.mappings)}


async def start_run(crew: Crew, call: HookCall) -> str:
    """Store the call's run and return its id, which for a repeat is the first call's. Raises `Rejection`."""
    if earlier := _find_earlier_run(crew, call):
        return earlier
    if (place := await _find_served_place(crew, call.channel)) is None:
        raise Rejection(Outcome.NOT_ALLOWED, "The config does not serve that channel, or it is closed to the bot.")
    give_up_at = crew.clock.monotonic() + _LOCK_SECONDS
    while True:
        try:
            return await _store_run(crew, call, place)
        except Refusal as why:
            outcome = next(outcome for kind, outcome in _OUTCOMES if isinstance(why, kind))
            raise Rejection(outcome, str(why), place) from None
        except WriteFailed as error:
            if not error.is_brief or crew.clock.monotonic() >= give_up_at:
                outcome = Outcome.DATABASE_BUSY if error.is_brief else Outcome.DISK_FULL
                raise Rejection(outcome, error.cause, place) from None
            await crew.clock.sleep(error.retry_seconds)


async def _store_run(crew: Crew, call: HookCall, place: Place) -> str:
    store = crew.store
    member = spawn.make_automation_member(f"the webhook {call.hook}", HOOK_PREFIX + call.hook)
    async with disk_space.stage_files(crew, AUTOMATION_ID, [call.payload] if call.payload else []) as contents:
        with store.transaction():
            if earlier := _find_earlier_run(crew, call):
                return earlier
            _require_unpaused(crew, place, member)
            _require_within_rate(crew, place, member)
            files = [(PAYLOAD_FILE, content) for content in contents]
            options = SpawnOptions(task=call.task, agent=call.agent)
            run = spawn.spawn_unattended(crew, place, member, options, call.context, files)
            for key in _list_receipt_keys(call):
                store.receipts.add(key, run.id)
            store.after_commit(partial(crew.rate_limiter.count_request, _make_rate_key(place, member), math.inf))
    outcomes.count_call(crew, call.hook, Outcome.TAKEN, place)
    return run.id


def _find_earlier_run(crew: Crew, call: HookCall) -> str | None:
    if earlier := next(filter(None, map(crew.store.receipts.get, _list_receipt_keys(call))), None):
        outcomes.count_call(crew, call.hook, Outcome.REPEAT)
    return earlier


def _list_receipt_keys(call: HookCall) -> list[str]:
    return [f"{kind} {call.hook} {key}" for kind, key in (("hook", call.key), ("payload", call.digest)) if key]


def _make_rate_key(place: Place, member: Member) -> str:
    return f"{member.party} in {place.guild}"


def _require_unpaused(crew: Crew, place: Place, member: Member) -> None:
    try:
        admission.require_unblocked(crew, place, member)
    except Unavailable as why:
        raise Rejection(Outcome.PAUSED, str(why), place) from None


def _require_within_rate(crew: Crew, place: Place, member: Member) -> None:
    """Refuse a call past a rate that a moderator or the operator has set. The default is for people: a burst queues."""
    limits = permissions.get_permit(crew, place, member).limits
    limit = limits.requests_per_minute if "requests_per_minute" in limits.model_fields_set else 0
    if limit and crew.rate_limiter.find_reset(_make_rate_key(place, member), limit):
        raise Rejection(Outcome.OVER_RATE, f"The limit of {limit:.0f} calls a minute is reached.", place)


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
        raise Rejection(Outcome.DISCORD_DOWN, "Discord cannot be reached just now.") from None
