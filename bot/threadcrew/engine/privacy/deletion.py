"""Follows what is deleted or edited on the surface, also while the bot is away."""

import asyncio
import logging
import sys
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from threadcrew.core.chat.incoming import Edit, FoundMessage
from threadcrew.core.chat.people import Place
from threadcrew.core.chat.posts import Envelope, Purpose
from threadcrew.core.i18n import _
from threadcrew.core.records import Run
from threadcrew.core.sources import Selection, format_source_id
from threadcrew.core.surface import TryAgain, Undeliverable
from threadcrew.engine.crew import Crew
from threadcrew.engine.feature import call_hook
from threadcrew.engine.runs import stop
from threadcrew.engine.runs.selector import Selector

from .words import delete_words, erase_question, erase_remarks, erase_thread_name

_LISTED_AT_ONCE = 5000  # of one channel's messages
_CHECKS_PER_READ, _CHECK_SECONDS = 5, 5

log = logging.getLogger(__name__)


def handle_message_deleted(crew: Crew, message: str) -> None:
    """Kill the runs that a deleted message asked for, and erase its words. For most messages it writes nothing."""
    store, selection = crew.store, Selection.of_id(message)
    _notify_features(crew, message)  # first, so that they know of it when its runs end
    stop.handle_message_deleted(crew, message)
    store.sources.note(selection)
    if (
        holds_message(crew, message)
        or _is_finished_post(store.posts.find_by_message(message))
        or store.requests.of_message(message)
    ):
        _submit(crew, partial(_erase_message, crew, message))


def record_request_message(crew: Crew, event: str, message: str) -> None:
    """Let a message stand for the requests that an event made, as if their member had written it."""
    with crew.store.transaction():
        for request in crew.store.requests.of_message(event):
            crew.store.requests.update(request, message=message)


def handle_edit(crew: Crew, message: str, edit: Edit, task: str) -> None:
    """Replace the stored text of an edited message, and erase the attachments that it no longer has.

    A blocked member's edit only erases, or their new words would reach prompts, cards and thread names.
    """
    if crew.store.posts.find_by_message(message):
        return  # another of the bot's accounts has edited its own post
    selection = Selection.of_id(message, new_text=edit.text, new_task=task)
    crew.store.sources.note(selection)

    def write() -> None:
        sources = crew.store.sources.list_stored(message)
        if any(each.member in crew.store.servers.get_or_default(each.guild).blocked for each in sources):
            delete_words(crew, Selection.of_id(message))
            return
        kept = {"", *(file.id or file.name for file in edit.attachments)}
        for file in {source.file for source in sources} - kept:
            delete_words(crew, Selection.of_id(message, file=file))
        delete_words(crew, selection)
        crew.store.sources.record_edit(message, edit.at)

    if holds_message(crew, message):
        _submit(crew, write)


def handle_thread_renamed(crew: Crew, thread: str, name: str) -> None:
    """Erase a thread's old title, as an edit does a message's old text."""
    crew.store.sources.note(Selection.of_id(format_source_id("place", thread)))
    _submit(crew, partial(erase_thread_name, crew, thread, name))


def erase_channel(crew: Crew, channel: str) -> None:
    """Erase the words of a deleted channel or thread. A channel's threads go with it."""

    def write(place: str) -> None:
        erase_thread_name(crew, place, "")
        for envelope in crew.store.posts.list_answers_from_outside(place):
            _erase_post(crew, envelope)
        delete_words(crew, Selection.of_channel(place))

    for place in {channel, *crew.store.sessions.list_threads(channel)}:
        # A forum's list of posts holds a title under the forum's own channel.
        selections = Selection.of_channel(place), Selection.of_id(format_source_id("place", place))
        for selection in selections:
            crew.store.sources.note(selection)
        _notify_features(crew, place)
        if any(map(crew.store.sources.has, selections)) or crew.store.posts.find_by_message(place) or crew.write_queue:
            _submit(crew, partial(write, place))


def holds_message(crew: Crew, message: str) -> bool:
    """Whether words of this message are stored, or may be waiting to be."""
    return bool(crew.write_queue) or crew.store.sources.has(Selection.of_id(message))


class UncheckedMessages:
    """For each channel that has been read since the last gap, the stored messages that are yet to be looked for."""

    def __init__(self) -> None:
        self.by_channel: dict[str, list[str]] = {}
        self.heard = deque[str](maxlen=100)  # the latest since the gap, in channels that have no list yet
        self.listing = asyncio.Lock()  # so that a crowd of runs makes one list


def note_gap(crew: Crew) -> None:
    """Note that deletions and edits may have gone unheard."""
    state = crew.get_state(UncheckedMessages)
    state.heard.clear()
    state.by_channel = {}  # a list that is being made goes into the old one


def note_message(crew: Crew, channel: str, message: str) -> None:
    """Note a new message before it is stored, so that it is not looked for."""
    state = crew.get_state(UncheckedMessages)
    if channel in state.by_channel:
        return
    if crew.store.sources.has(Selection.of_channel(channel)):
        state.heard.append(message)
    else:
        state.by_channel[channel] = []


async def erase_missed_deletions(crew: Crew, place: Place) -> None:
    """Erase the place's words that were deleted or edited out during the last gap.

    One call does a bounded amount, newest first, and the next goes on from there.
    """
    state, channel = crew.get_state(UncheckedMessages), place.channel
    if (unchecked := state.by_channel).get(channel) == []:
        return
    try:
        async with crew.clock.timeout(_CHECK_SECONDS):
            if place.parent and channel not in unchecked:
                await _follow_missed_rename(crew, place)
            async with state.listing:
                if channel not in unchecked:
                    stored, heard = await _list_stored(crew, channel, before=sys.maxsize), set(state.heard)
                    unchecked[channel] = [message for message in stored if message not in heard]
            messages = unchecked[channel]
            for __ in range(_CHECKS_PER_READ):
                if messages:
                    await _check_newest(crew, place, messages)
    except Undeliverable as refusal:
        log.info("cannot look for deleted messages in channel %s: %s", channel, refusal)
        unchecked[channel].clear()
    except (TryAgain, TimeoutError) as error:
        log.warning("cannot look for deleted messages in channel %s yet: %r", channel, error)


async def check_messages(
    crew: Crew, account: str, channel: str, messages: Sequence[str]
) -> Mapping[str, FoundMessage | None]:
    """Look for the first few of these messages, as the courier does, and follow what has become of them."""
    position = crew.store.sources.position
    try:
        checked = await crew.surface.courier.check_messages(account, channel, messages)
    except Undeliverable as refusal:
        if refusal.gone:
            erase_channel(crew, channel)
        raise
    heard = {selection.value for selection in crew.store.sources.since(position)}  # and so newer than the page
    for message, found in checked.items():
        if found and found.edit and message not in heard and crew.store.sources.is_stale(message, found.edit.at):
            handle_edit(crew, message, found.edit, crew.find_task(found.edit.text, {}))
    for message in (message for message, found in checked.items() if found is None):
        handle_message_deleted(crew, message)
        await asyncio.sleep(0)  # a purge may have taken thousands
    return checked


async def _follow_missed_rename(crew: Crew, place: Place) -> None:
    thread = await crew.surface.directory.fetch_place(place.account, place.channel)  # `place` may be a stored one
    if thread and thread.author and crew.store.eraser.has_other_title(thread.channel, thread.name):
        handle_thread_renamed(crew, thread.channel, thread.name)


async def _list_stored(crew: Crew, channel: str, *, before: int) -> list[str]:
    tables = crew.store.sources, crew.store.posts
    stored = [await table.messages_in(channel, before, _LISTED_AT_ONCE) for table in tables]
    return sorted({message for messages in stored for message in messages}, key=int, reverse=True)[:_LISTED_AT_ONCE]


async def _check_newest(crew: Crew, place: Place, messages: list[str]) -> None:
    oldest = int(messages[-1])
    checked = await check_messages(crew, place.account, place.channel, tuple(messages))
    left = [each for each in messages if each not in checked]
    messages[:] = left or await _list_stored(crew, place.channel, before=oldest)


def _notify_features(crew: Crew, deleted: str) -> None:
    for feature in crew.features:
        if feature.on_deleted:
            call_hook(feature.on_deleted, crew, deleted)


def _submit(crew: Crew, erase: Callable[[], None]) -> None:
    def write() -> None:
        with crew.store.transaction():
            erase()

    if crew.write_queue.submit(write, "wait").state == "given up":
        note_gap(crew)


def _erase_message(crew: Crew, message: str) -> None:
    delete_words(crew, Selection.of_id(message))
    if (envelope := crew.store.posts.find_by_message(message)) is None:
        _erase_tasks(crew, message)
    elif _is_finished_post(envelope):
        _erase_post(crew, envelope)


def _erase_tasks(crew: Crew, message: str) -> None:
    """Erase the words of the requests that a command's reply stands for."""
    store = crew.store
    runs = [run for request in store.requests.of_message(message) for run in store.runs.of_request(request.id)]
    sources = (source for run in runs if not _continues_task(crew, run) for source in run.sources)
    for key in {source.id for source in sources if source.kind == "request"} - {message}:
        delete_words(crew, Selection.of_id(key))


def _continues_task(crew: Crew, run: Run) -> bool:
    """Whether the run has its task from an earlier one, as after `Continue`."""
    of_session = crew.store.runs.of_session(run.session) if run.number else []
    return next((each for each in of_session if each.sources == run.sources), run).id != run.id


def _is_finished_post(envelope: Envelope | None) -> bool:
    """Whether the envelope shows for good. A draft that goes is replaced, and the bot deletes its own."""
    if envelope is None or envelope.purpose in (Purpose.DRAFT, Purpose.RETRACT):
        return False
    is_edited_in_place = envelope.purpose in (Purpose.CARD, Purpose.QUESTION, Purpose.REMARK)
    return envelope.due is None or envelope.redacted or is_edited_in_place


def _erase_post(crew: Crew, envelope: Envelope) -> None:
    """Erase what a deleted post of the bot's said: a run's answer, remarks or question, or a task that it showed."""
    store = crew.store
    if envelope.purpose is Purpose.CARD:
        _erase_tasks(crew, envelope.message or "")
        return
    run = store.runs.get(envelope.run)
    if run and envelope.purpose is Purpose.REMARK:  # its result is another post, and stays
        store.posts.blank(envelope)
        erase_remarks(crew, run)
        return
    if run and envelope.purpose is Purpose.QUESTION:
        erase_question(crew, run, envelope)
    is_answer = run is not None and any(source.id == run.answer_source.id for source in envelope.sources)
    if run and is_answer and not run.status.live:
        stop.stop_in_transaction(crew, stop.Stop(Selector.of([run]), why=_("Its result was deleted.")))  # a publication
        store.runs.update(run, result="")
    store.posts.blank(envelope)
    if run and is_answer:
        delete_words(crew, Selection.of_id(run.answer_source.id))
