"""The part of a transcript that a model is shown, compacted when it outgrows the model."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise

from threadcrew.core import compaction, shrinking
from threadcrew.core.errors import RunFailed
from threadcrew.core.models import Prompt
from threadcrew.core.speech import spoken
from threadcrew.core.tools import RunContext
from threadcrew.core.transcript import Message, estimate_tokens
from threadcrew.core.wrapping import inert, wrap

from ..crew import Crew
from ..text import excerpts, prompting, scenes
from . import old_outputs

_IMAGES_SHOWN = 10
_SUMMARY_TOKENS = 1500
_ROOMS_HELD = 10  # outputs that have shrunk are still loaded for each run

log = logging.getLogger(__name__)


class Window:
    def __init__(self, crew: Crew, caller: RunContext) -> None:
        self._crew, self._caller = crew, caller
        self._entries = crew.store.transcript.window(caller.session)
        self._shrunk: list[int] | None = None

    @property
    def messages(self) -> list[Message]:
        return [entry.message for entry in self._entries]

    @property
    def shrunk(self) -> list[int]:
        """The positions of the outputs that a line may stand for. What a fork was given belongs to no run."""
        if self._shrunk is None:
            pairs = enumerate(pairwise(self._entries), 1)
            follow_ups = {position for position, (last, entry) in pairs if last.run not in (None, entry.run)}
            self._shrunk = shrinking.shrunk(self.messages, follow_ups)
        return self._shrunk

    def append(self, messages: Iterable[Message]) -> int:
        """Returns the id of the first one's entry."""
        entries = self._crew.store.transcript.append(self._caller.session.key, self._caller.run.id, messages)
        self._entries += entries
        self._shrunk = None
        return entries[0].id

    def drop_oldest(self, count: int, summary: str | None = None) -> None:
        """They stay in the log. A `summary` takes their place."""
        session = self._caller.session
        summary = session.summary if summary is None else summary
        with self._caller.owning():
            self._crew.store.sessions.update(session, window_start=self._entries[count].id, summary=summary)
        del self._entries[:count]
        self._shrunk = None

    async def fitted(self, room: int, *, shrink: bool, takes_images: bool, whole_outputs: bool) -> list[Message]:
        messages = self._recall(whole_outputs)
        size = estimate_tokens(messages)
        if shrink:
            room = min(room, size) // 2
        turns = 0 if self._caller.session.depth else sum(message.role == "user" for message in messages)
        held = estimate_tokens(self.messages) if self.shrunk else size
        if size > room or turns > compaction.MAX_TURNS or held > _ROOMS_HELD * room:
            await self._compact(room)
            messages = compaction.squeeze(self._recall(whole_outputs), room)
        return await self._with_images(messages, _IMAGES_SHOWN if takes_images and not shrink else 0)

    def _recall(self, whole_outputs: bool) -> list[Message]:
        messages, run = self._without_old_excerpts(), self._caller.run
        for position in () if whole_outputs else self.shrunk:
            messages[position] = old_outputs.line_for(self._entries[position])
        lead = [wrap("earlier", summary)] if (summary := self._caller.session.summary) else []
        if summary and not any(entry.run == run.id and entry.message.role == "user" for entry in self._entries):
            lead.append(f"Your task is still this:\n{inert(run.task)}")
        if not lead and (not messages or messages[0].role != "user"):
            lead.append(wrap("earlier", "The start of this conversation is left out."))
        if (scene := self._caller.session.scene) and not scenes.is_set_in(messages, scene):
            lead.insert(0, wrap("place", scene))
        return [Message("user", "\n\n".join(lead)), *messages] if lead else messages

    def _without_old_excerpts(self) -> list[Message]:
        """A long file is shown to the turn that brought it, and not paid for by every later one in the channel."""
        if self._caller.session.depth:
            return self.messages
        return [
            replace(entry.message, text=excerpts.left_out(entry.message.text))
            if entry.message.role == "user" and entry.run != self._caller.run.id and excerpts.MARK in entry.message.text
            else entry.message
            for entry in self._entries
        ]

    async def _compact(self, room: int) -> None:
        caller, messages = self._caller, self.messages
        start = compaction.tail_start(messages, room // 3, compaction.KEPT_MESSAGES)
        if not 0 < start < len(messages):
            return
        earlier = f"{caller.session.summary}\n\n{compaction.write_out(messages[:start], room // 2)}".strip()
        prompt = Prompt(prompting.template("summarise"), [Message("user", earlier)])
        try:
            summary = spoken((await self._crew.models.complete(caller.agent, caller.model, prompt, caller.meter)).text)
        except RunFailed as error:
            log.warning("run %s: no summary (%s); cutting the transcript instead", caller.run.id, error)
            summary = ""
        self.drop_oldest(start, summary=compaction.shorten(summary or earlier, min(_SUMMARY_TOKENS, room // 4)))

    async def _with_images(self, messages: list[Message], allowance: int) -> list[Message]:
        """The newest images are loaded. Older ones remain as the names in their messages."""
        for index in reversed([index for index, message in enumerate(messages) if message.images]):
            wanted = messages[index].images[:allowance]
            files = self._crew.store.files
            images = tuple([replace(image, data=data) for image in wanted if (data := await files.read(image.file))])
            messages[index] = replace(messages[index], images=images)
            allowance -= len(images)
        return messages
