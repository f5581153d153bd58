"""Slash commands, buttons and menus, whose replies the surface shows by itself."""

from contextlib import suppress
from dataclasses import replace

from threadcrew.core.errors import DatabaseLocked, DiskTrouble, Refusal
from threadcrew.core.posts import Reply

from ..backlog import Held
from ..declaring.invocation import Invocation, reply
from ..posts import cards
from ..runs import forgetting
from . import dispatch, unstored

_REPLY_PATIENCE_SECONDS = 5
_LOCK_PATIENCE_SECONDS = 10
_NOT_ALLOWED = "The crew is not available to you here. The bot's operator decides where it is, and for whom."


async def take(use: Invocation) -> Reply | None:
    if not dispatch.is_allowed(use):
        return reply(_NOT_ALLOWED)
    if use.crew.store.reading.has_seen(use.event):
        return None
    try:
        answer = await (_view(use) if dispatch.is_view(use.command) else _act(use))
        if answer.erasure and (news := await forgetting.news(use.crew, answer.erasure)):
            return reply(news)
        return _with_card(use, answer)
    except Refusal as refusal:
        return reply(str(refusal))
    except DiskTrouble as trouble:
        return reply(f"{trouble.cause}, so that could not be stored. Try again, or tell its operator.")


def objection(use: Invocation) -> Reply | None:
    if not dispatch.is_allowed(use):
        return reply(_NOT_ALLOWED)
    try:
        dispatch.check(use)
    except Refusal as refusal:
        return reply(str(refusal))
    return None


async def _view(use: Invocation) -> Reply:
    answer = await dispatch.view(use)
    with suppress(DiskTrouble), use.crew.store.transaction():
        _mark_taken(use)
    return answer


async def _act(use: Invocation) -> Reply:
    backlog, answers = use.crew.backlog, []

    def write() -> None:
        try:
            answers.append(dispatch.act(use, lambda _: _mark_taken(use)))
        except Refusal as refusal:
            answers.append(reply(str(refusal)))

    try:
        write()
    except DiskTrouble as trouble:
        locked = isinstance(trouble, DatabaseLocked)
        if stopped := unstored.stop_first(use, write, trouble):
            held, said = stopped
            if not (locked and await backlog.stored_within(held, unstored.PATIENCE_SECONDS)):
                return reply(said)
        elif not locked or backlog.full:
            raise
        elif not await backlog.stored_within(held := backlog.add(Held(write), trouble), _LOCK_PATIENCE_SECONDS):
            backlog.withdraw(held)
            raise
    return answers[0]


def _mark_taken(use: Invocation) -> None:
    use.crew.store.reading.mark_seen(use.event)
    use.crew.store.reading.start(use.place, use.event)


def _with_card(use: Invocation, answer: Reply) -> Reply:
    if not answer.card:
        return answer
    try:
        with use.crew.store.transaction():
            return replace(answer, post=cards.lend(use.crew, answer.card, _REPLY_PATIENCE_SECONDS))
    except DiskTrouble:
        return reply("▶️ It has started. Its card follows.")
