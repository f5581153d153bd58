"""The one access check in front of every command, and the table of what handles each."""

import logging
from collections.abc import Awaitable, Callable

from threadcrew.core import access
from threadcrew.core.errors import DiskTrouble, Refusal
from threadcrew.core.incoming import Verb
from threadcrew.core.posts import Reply

from . import guidance, moderation, runs, stopping, viewing
from .invocation import Invocation

# These change things. Each runs inside one transaction, and so cannot wait.
_ACTIONS: dict[Verb, Callable[[Invocation], Reply]] = {
    "spawn": runs.spawn,
    "send": runs.send,
    "steer": runs.send,
    "retry": runs.retry,
    "answer": runs.answer,
    "choose": runs.answer,
    "approve": runs.approve,
    "focus": runs.focus,
    "unfocus": runs.unfocus,
    "kill": stopping.kill,
    "stop": stopping.stop,
    "new": stopping.new,
    "pause": moderation.pause,
    "resume": moderation.resume,
    "block": moderation.block,
    "unblock": moderation.unblock,
    "limit": moderation.limit,
    "logto": moderation.log_to,
    "forget": moderation.forget,
}
VIEWS: dict[Verb, Callable[[Invocation], Awaitable[Reply]]] = {
    "list": viewing.list_runs,
    "info": viewing.info,
    "log": viewing.log,
    "results": viewing.results,
    "agents": guidance.agents,
    "help": guidance.show_help,
    "usage": moderation.usage,
}
_PAST_ALLOWLISTS = ("list", "kill", "pause", "resume", "block", "unblock", "limit", "logto", "usage", "forget")

log = logging.getLogger(__name__)


def is_allowed(use: Invocation) -> bool:
    account, verb = use.crew.settings.accounts[use.place.account], use.command.verb
    if access.grant(account, use.place, use.member) or (verb == "approve" and runs.is_approver(use)):
        return True
    return use.member.moderator and verb in _PAST_ALLOWLISTS and access.guild_rule(account, use.place) is not None


async def perform(use: Invocation, record: Callable[[Reply], None]) -> Reply:
    """`record` runs in the command's own transaction, to mark it as taken. Raises `Refusal` or `DiskTrouble`."""
    verb = use.command.verb

    def commit(view: Reply | None) -> Reply:
        with use.crew.store.transaction():
            record(answer := view or _ACTIONS[verb](use))
            return answer

    try:
        view = await VIEWS[verb](use) if verb in VIEWS else None
        try:
            return commit(view)
        except DiskTrouble:
            return commit(view)  # the failure has freed the reserve, so a kill still lands
    except Refusal:
        raise
    except Exception:
        log.exception("the command %s broke", verb)
        raise Refusal("Something broke inside the bot, and nothing was done. Its log has the details.") from None
