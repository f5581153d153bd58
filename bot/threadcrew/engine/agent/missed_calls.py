"""Keeps an answer from claiming what did not happen: a call that was written as text, or that was refused."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from threadcrew.core.errors import Refusal
from threadcrew.core.loop import UNKNOWN_OUTCOME, failure_reason, parse_arguments
from threadcrew.core.records import Letter, Run
from threadcrew.core.speech import spoken, written_calls
from threadcrew.core.text import closed, plain
from threadcrew.core.transcript import Message, ToolCall
from threadcrew.core.wrapping import wrap

from ..crew import Crew
from ..posts import outcomes
from ..provenance import pass_words
from .call import SKIPPED

NOTHING_RUN = "-# ⚠️ Nothing was run: the model wrote its tool call as text."
ONE_NOT_RUN = "⚠️ A tool call was not run: the model wrote it as text."  # beside others that were
_ASK_AGAIN = wrap(
    "not_run",
    "Your last message had a tool call written as text. That call was not run, and nobody saw the message.",
)
_ASK_AGAIN += "\nIf the call is still needed, make it as a real tool call. Otherwise answer in full, without it."
_ENTRIES = 400


def has_written_call(reply: Message, offered: Collection[str]) -> bool:
    """Some servers leave in the text a call that they have parsed too, and that one does not count."""
    made = {call.name for call in reply.calls}
    return any(not any(name in text for name in made) for text in written_calls(reply.text, offered))


def ask_again(crew: Crew, run: Run) -> bool:
    """Tells the model that its written call was not run. False if that is the last thing that it was told."""
    told = [message.text for message in _messages_of(crew, run) if message.role == "user"]
    if told and told[-1].endswith(_ASK_AGAIN):
        return False
    pass_words(crew, Letter(session=run.session, run=run.id, text=_ASK_AGAIN))
    outcomes.withdraw_draft(crew, run)
    return True


def with_warning(reply: Message, offered: Collection[str]) -> Message:
    """The reply without its written calls, and with a line that says so."""
    return replace(reply, text=f"{closed(spoken(reply.text, offered))}\n{NOTHING_RUN}".lstrip())


def note_refusals(crew: Crew, run: Run) -> None:
    """Adds a footnote for each kind of call that was refused, unless calls of a later step made up for it."""
    if run.steps < 2:
        return  # it called no tool
    owed: dict[str, list[str]] = {}  # by line, the reasons
    for step in _steps(_messages_of(crew, run)):
        reasons: dict[str, list[str | None]] = {}
        for call, result in step:
            if (line := _line_for(crew, call)) and (reason := failure_reason(result)) not in (SKIPPED, UNKNOWN_OUTCOME):
                reasons.setdefault(line, []).append(reason)
        for line, outcomes_of_step in reasons.items():
            refused = [reason for reason in outcomes_of_step if reason is not None]
            # Each call of this step is taken for another try at one that was refused before.
            owed[line] = [*owed.get(line, [])[len(outcomes_of_step) :], *refused]
    may_quote = not crew.store.sessions[run.session].is_closed_to(crew.store.requests[run.request].place.channel)
    for line, left in owed.items():
        if left:
            why = plain(left[-1].partition(". ")[0].replace("`", ""), 200).rstrip(".") if may_quote else ""
            crew.store.footnotes.add(run, f"⚠️ {line}. {why}." if why else f"⚠️ {line}.")


def _messages_of(crew: Crew, run: Run) -> list[Message]:
    return [entry.message for entry in crew.store.transcript.last_of_run(run.session, run.id, _ENTRIES)]


def _steps(messages: Sequence[Message]) -> Iterator[list[tuple[ToolCall, str]]]:
    """Each step's calls with their results, which follow it in order. Twins count once."""
    for position, message in enumerate(messages):
        results = messages[position + 1 : position + 1 + len(message.calls)]
        pairs = zip(message.calls, results, strict=False)
        yield list({(call.name, call.arguments, result.text): (call, result.text) for call, result in pairs}.values())


def _line_for(crew: Crew, call: ToolCall) -> str:
    """Of any built-in tool, since one that is not offered is refused too."""
    if not (tool := next((tool for tool in crew.tools if tool.spec.name == call.name), None)):
        return ""
    try:
        return tool.if_refused(parse_arguments(call))
    except Refusal:
        return tool.if_refused({})
