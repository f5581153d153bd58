"""Decides what a message is: talk to ignore, an answer, a follow-up, an `@agent` task, or a turn."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from threadcrew.config.sections.discord import Account
from threadcrew.core.chat.incoming import IncomingMessage, SpawnOptions
from threadcrew.core.chat.people import Member, Place
from threadcrew.core.chat.posts import Post, Purpose
from threadcrew.core.errors import Forbidden, Refusal, Unavailable
from threadcrew.core.formatting import truncate
from threadcrew.core.i18n import N_, _, ngettext
from threadcrew.core.policy import access
from threadcrew.core.policy.routing import Mentions
from threadcrew.core.records import InboxItem, Run, RunKind, Session
from threadcrew.core.sources import BOT
from threadcrew.store.runs import RunScope

from .crew import Crew
from .feature import Feature, call_hook
from .policy import admission, permissions
from .policy.permissions import may_control
from .posts import cards, outcomes
from .replay import is_replay, mark_handled
from .replies import post_refusal
from .runs import chat_history, spawn, steer, threads
from .text import prompt_text, wording

MAX_BOT_TURNS = 5
MAX_AGENTS_IN_A_MESSAGE = 5
NO_TASK = N_("Look into this.")
_MAX_MESSAGES_IN_A_TURN = 50  # together they count as one request against the rate

Action = Callable[[], None]


def handle_message(crew: Crew, incoming: IncomingMessage, mentions: Mentions) -> None:
    """Act on a message that is no command, in one transaction, or post why it is refused."""
    account = crew.settings.accounts[incoming.place.account]
    grant = permissions.get_permit(crew, incoming.place, incoming.member).grant
    if (watchers := list_watchers(crew, incoming.place)) and not is_replay(crew, incoming):
        is_wanted = _report_message(crew, incoming, watchers)
        grant = grant and replace(grant, require_mention=not is_wanted)
    if grant and not grant.require_mention and incoming.place.guild and incoming.member.id in crew.store.opt_outs:
        grant = replace(grant, require_mention=True)
    if grant is None or is_replay(crew, incoming):
        return
    if (action := _choose_action(crew, incoming, mentions, grant)) is None:
        _report_unanswered(crew, incoming, watchers)
        return
    if incoming.member.bot and not _admit_bot_message(crew, account, incoming):
        return
    try:
        with crew.store.transaction():
            mark_handled(crew, incoming)
            action()
    except Refusal as refusal:
        # Where no mention is needed, someone who may not use the channel's agent can still be talking to people.
        overheard = incoming.place.guild and not (grant.require_mention or incoming.addresses_bot or mentions.agents)
        with crew.store.transaction():
            post_refusal(crew, incoming, refusal, sparingly=bool(overheard) and isinstance(refusal, Forbidden))
            _report_unanswered(crew, incoming, watchers)


def _report_message(crew: Crew, incoming: IncomingMessage, watchers: list[Feature]) -> bool:
    """Tell every watcher of the message, and return whether one wants it answered unasked."""
    wanted = [call_hook(feature.on_message, crew, incoming) for feature in watchers if feature.on_message]
    return any(wanted)


def _report_unanswered(crew: Crew, incoming: IncomingMessage, watchers: list[Feature]) -> None:
    for feature in watchers:
        if feature.on_unanswered:
            call_hook(feature.on_unanswered, crew, incoming)


def list_watchers(crew: Crew, place: Place) -> list[Feature]:
    """List the features that decide which messages are answered in this place."""
    return [feature for feature in crew.features if feature.watches and call_hook(feature.watches, crew, place)]


def choose_unasked_account(crew: Crew, views: Sequence[tuple[Place, Member]]) -> str | None:
    """Of the accounts that have these views of one message, return the one that takes it if it mentions nobody.

    That is the one with the most specific binding there, and then the default one. None if each needs a mention, or
    the place is a child's thread, which has its account.
    """
    ranked = []
    for place, member in views:
        permit = permissions.get_permit(crew, place, member)
        if permit.grant and (not permit.grant.require_mention or list_watchers(crew, place)):
            if threads.find_bound_session(crew, place):
                return None
            ranked.append((permit.route.rank, place.account != crew.settings.default_account, place.account))
    return min(ranked)[-1] if ranked else None


def route_message(crew: Crew, incoming: IncomingMessage, mentions: Mentions) -> None:
    """Act on words that came with a command, inside its transaction and after its access check. Raises `Refusal`."""
    if action := _choose_action(crew, incoming, mentions, access.Grant(require_mention=False)):
        action()


def handle_unreadable(crew: Crew, incoming: IncomingMessage, why: str) -> None:
    """Post `why` if a message whose text the surface withheld was plainly meant for an agent."""
    bound = threads.find_bound_session(crew, incoming.place)
    meant = incoming.addresses_bot or (
        bound and bound.place.account == incoming.place.account and _is_meant_for(bound, incoming)
    )
    if (
        meant
        and not (incoming.member.bot or is_replay(crew, incoming))
        and permissions.get_permit(crew, incoming.place, incoming.member).grant
    ):
        watchers = list_watchers(crew, incoming.place)
        _report_message(crew, incoming, watchers)
        with crew.store.transaction():
            post_refusal(crew, incoming, Unavailable(why))
            _report_unanswered(crew, incoming, watchers)


def _admit_bot_message(crew: Crew, account: Account, incoming: IncomingMessage) -> bool:
    """Count a message from another bot, and return whether it may be answered."""
    if not account.allow_bots or (account.allow_bots == "mentions" and not incoming.addresses_bot):
        return False
    return crew.rate_limiter.count_bot_turn(incoming.place.channel) <= MAX_BOT_TURNS


def _choose_action(crew: Crew, incoming: IncomingMessage, mentions: Mentions, grant: access.Grant) -> Action | None:
    """Return what to do with the message, or None to ignore it."""
    bound = threads.find_bound_session(crew, incoming.place)
    if bound and bound.place.account != incoming.place.account:
        if not incoming.addresses_bot:
            return None
        bound = None
    if bound and [agent.id for agent in mentions.agents] == [bound.agent] and mentions.task:
        return partial(_continue_session, crew, incoming, bound, mentions.task)
    if mentions.agents:
        return partial(_spawn_mentioned_agents, crew, incoming, mentions)
    if not (incoming.text or incoming.attachments or incoming.forwards or incoming.mentions_bot):
        return None
    if session := _find_session_replied_to(crew, incoming):
        return partial(_continue_session, crew, incoming, session, incoming.text)
    if bound:
        return (
            partial(_continue_session, crew, incoming, bound, incoming.text) if _is_meant_for(bound, incoming) else None
        )
    if grant.require_mention and not incoming.addresses_bot:
        return None
    if incoming.was_missed and (turn := _find_turn_to_join(crew, incoming)):
        return partial(_join_turn, crew, incoming, turn)
    return partial(_start_turn, crew, incoming)


def _is_meant_for(bound: Session, incoming: IncomingMessage) -> bool:
    return incoming.addresses_bot or (incoming.member.id == bound.owner and not incoming.mentions_others)


def _find_session_replied_to(crew: Crew, incoming: IncomingMessage) -> Session | None:
    envelope = (
        crew.store.posts.find_by_message(incoming.reply_to.id) if incoming.reply_to and incoming.reply_to.ours else None
    )
    if envelope is None or envelope.purpose not in (Purpose.RESULT, Purpose.QUESTION):
        return None
    session = crew.store.sessions.get(envelope.session)
    return session if session and session.depth else None


def _continue_session(crew: Crew, incoming: IncomingMessage, session: Session, text: str) -> None:
    """Pass the message to a live run in a child's session, or start a follow-up run there."""
    place, member = incoming.place, incoming.member
    envelope = crew.store.posts.find_by_message(incoming.reply_to.id) if incoming.reply_to else None
    own_words = envelope is not None and (envelope.session == session.key or envelope.purpose is Purpose.CARD)
    sources, quotes, files = chat_history.expand_reply(
        crew, replace(incoming, reply_to=None) if own_words else incoming
    )
    if run := _find_receiving_run(crew, incoming, session):
        admission.require_unblocked(crew, place, member)
        question = crew.store.questions.open_for(run.id)
        is_busy = question is None or question.approval  # an answer shows under its question
        steer.send_member_message(crew, run, member, text, sources, interrupt=False, attachments=files, context=quotes)
        if is_busy:
            notice = Post(
                _("-# 📨 {run} gets your message at its next step.", run=wording.format_name(run)), reply_to=incoming.id
            )
            crew.outbox.post(place, notice, sources=BOT, session=session.key, member=member.id)
    else:
        origin = replace(steer.open_request(crew, place, member, incoming.id, files), sources=sources)
        words = prompt_text.format_member_message(member, text, sources, at=crew.clock.now(), zone=crew.zone)
        run = steer.start_follow_up(crew, origin, session, (*quotes, words), task=text)
        if len(crew.store.runs.live_in_session(session.key)) > 1:
            cards.show_card_now(crew, run)  # which says that it is queued
    if place.channel == session.thread or session.last_seen_message:  # elsewhere, a child that began isolated stays so
        steer.add_channel_context(crew, run, place, incoming.id, incoming.previous)


def _find_receiving_run(crew: Crew, incoming: IncomingMessage, session: Session) -> Run | None:
    """Return the member's own live run; or, for a moderator who replies to its question, the run that asked."""
    for run in crew.store.runs.live_in_session(session.key):
        if session.is_confined_elsewhere(run.asked_in):
            continue  # it began before its session moved to a private thread, and its result shows outside
        asked = incoming.reply_to and crew.store.questions.open_for(run.id)
        if run.member == incoming.member.id or (asked and may_control(incoming.member, incoming.place, run)):
            return run
    return None


def _spawn_mentioned_agents(crew: Crew, incoming: IncomingMessage, mentions: Mentions) -> None:
    sources, quotes, files = chat_history.expand_reply(crew, incoming)
    origin = replace(steer.open_request(crew, incoming.place, incoming.member, incoming.id, files), sources=sources)
    if len(mentions.agents) > MAX_AGENTS_IN_A_MESSAGE:
        raise Refusal(
            ngettext(
                "A message can call on {count} agent at most.",
                "A message can call on {count} agents at most.",
                MAX_AGENTS_IN_A_MESSAGE,
            )
        )
    task = mentions.task or (NO_TASK if files or incoming.forwards or incoming.reply_to else "")
    refusals: dict[str, Refusal] = {}
    for agent in mentions.agents:
        try:
            options = SpawnOptions(agent=agent.id, task=task)
            run = spawn.spawn_run(crew, origin, options, kind=RunKind.QUICK, context=quotes)
            steer.add_channel_context(crew, run, incoming.place, incoming.id)
            if subject := _find_session_replied_to(crew, incoming):
                outcomes.record_subject_session(crew, run, subject)
        except Refusal as refusal:
            refusals[str(refusal)] = refusal
    for each in refusals.values():
        post_refusal(crew, incoming, each)


def _start_turn(crew: Crew, incoming: IncomingMessage) -> None:
    """Queue a turn of the channel's agent, with the message in its inbox."""
    sources, quotes, files = chat_history.expand_reply(crew, incoming)
    unasked = bool(incoming.place.guild) and not incoming.addresses_bot
    origin = steer.open_request(crew, incoming.place, incoming.member, incoming.id, files, unasked=unasked)
    origin = replace(origin, sources=sources)
    admission.require_room_for_turn(crew, origin.request)
    session, channel = origin.session, threads.get_home_channel(crew, incoming.place)
    turn = crew.store.runs.add(
        spawn.build_run(crew, origin, session, channel, kind=RunKind.TURN, task=truncate(incoming.text, 2000))
    )
    words = prompt_text.format_member_message(
        incoming.member, incoming.text, sources, at=crew.clock.now(), zone=crew.zone
    )
    item = InboxItem(session=session.key, run=turn.id, parts=(*quotes, words), attachments=files)
    item.message, item.previous = incoming.id, incoming.previous
    crew.store.inbox.add(item)
    crew.scheduler.start_next(session.key)


def _find_turn_to_join(crew: Crew, incoming: IncomingMessage) -> Run | None:
    """Return the author's turn at a help desk that has yet to start, so that a post from a downtime gets one answer."""
    store, place = crew.store, incoming.place
    if not list_watchers(crew, place):
        return None
    for run in reversed(store.runs.live(RunScope(place.guild, place.channel))):
        is_unstarted = run.kind is RunKind.TURN and run.member == incoming.member.id and not run.started_at
        if is_unstarted and store.requests[run.request].place.account == place.account:
            return run if store.inbox.count_unread(run.session, run.id) < _MAX_MESSAGES_IN_A_TURN else None
    return None


def _join_turn(crew: Crew, incoming: IncomingMessage, turn: Run) -> None:
    """Add the message and its files to those that a queued turn will answer."""
    admission.require_unblocked(crew, incoming.place, incoming.member)
    sources, quotes, files = chat_history.expand_reply(crew, incoming)
    if files:
        request = crew.store.requests[turn.request]
        crew.store.requests.update(request, attachments=(*request.attachments, *files))
    words = prompt_text.format_member_message(
        incoming.member, incoming.text, sources, at=crew.clock.now(), zone=crew.zone
    )
    item = InboxItem(session=turn.session, run=turn.id, parts=(*quotes, words), attachments=files)
    # Said to follow the one before, or the history between each two would cost a call.
    earlier = (each.message for each in reversed(crew.store.inbox.unread(turn.session, turn.id)) if each.message)
    item.message, item.previous = incoming.id, next(earlier, "")
    crew.store.inbox.add(item)
