"""Keeps an answer from claiming what did not happen: a call that was written as text, or that was refused."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from threadcrew.core.agent.loop import UNKNOWN_OUTCOME, parse_arguments, parse_tool_error
from threadcrew.core.errors import Refusal
from threadcrew.core.formatting import close_code_block, escape_markdown
from threadcrew.core.i18n import N_, join
from threadcrew.core.llm.parts import Part
from threadcrew.core.llm.prompt_tags import wrap_in_tag
from threadcrew.core.llm.transcript import Message, ToolCall
from threadcrew.core.llm.visible_text import extract_visible_text, find_written_calls
from threadcrew.core.policy.views import OPERATOR, render_messages
from threadcrew.core.records import InboxItem, Run
from threadcrew.core.sources import BOT
from threadcrew.engine.crew import Crew
from threadcrew.engine.posts import outcomes

from .tool_call import SKIPPED, translate_refusal

NOTHING_RUN = N_("-# ⚠️ Nothing was run: the model wrote its tool call as text.")
ONE_NOT_RUN = N_("⚠️ A tool call was not run: the model wrote it as text.")  # beside others that were
_ASK_AGAIN = wrap_in_tag(
    "not_run",
    "Your last message had a tool call written as text. That call was not run, and nobody saw the message.",
)
_ASK_AGAIN += "\nIf the call is still needed, make it as a real tool call. Otherwise answer in full, without it."
_ENTRIES = 400
_SENTENCE_END = re.compile(r"(?<=\.) |(?<=。)")


def has_written_call(reply: Message, offered: Collection[str]) -> bool:
    """Whether the reply holds a tool call written as text.

    Some servers leave in the text a call that they have parsed too, and that one does not count.
    """
    made = {call.name for call in reply.calls}
    return any(not any(name in text for name in made) for text in find_written_calls(reply.text, offered))


def request_real_call(crew: Crew, run: Run) -> bool:
    """Tell the model that its written call was not run. Returns False if that is the last thing that it was told."""
    told = [message.text for message in _load_run_messages(crew, run) if message.role == "user"]
    if told and told[-1].endswith(_ASK_AGAIN):
        return False
    crew.store.inbox.add(InboxItem(session=run.session, run=run.id, parts=(Part(_ASK_AGAIN, BOT),)))
    outcomes.delete_draft(crew, run)
    return True


def strip_written_calls(reply: Message, offered: Collection[str]) -> Message:
    return replace(reply, text=close_code_block(extract_visible_text(reply.text, offered)))


def add_refusal_footnotes(crew: Crew, run: Run) -> None:
    """Add a footnote for each kind of call that was refused, unless calls of a later step made up for it."""
    if run.progress.steps < 2:
        return  # it called no tool
    owed: dict[str, list[str]] = {}  # by line, the reasons
    for step in _pair_calls_with_results(_load_run_messages(crew, run)):
        reasons: dict[str, list[str | None]] = {}
        for call, result in step:
            if (line := _get_refusal_line(crew, call)) and (reason := parse_tool_error(result)) not in (
                SKIPPED,
                UNKNOWN_OUTCOME,
            ):
                reasons.setdefault(line, []).append(reason)
        for line, outcomes_of_step in reasons.items():
            refused = [reason for reason in outcomes_of_step if reason is not None]
            # Each call of this step is taken for another try at one that was refused before.
            owed[line] = [*owed.get(line, [])[len(outcomes_of_step) :], *refused]
    may_quote = not crew.store.sessions[run.session].is_confined_elsewhere(
        crew.store.requests[run.request].place.channel
    )
    for line, left in owed.items():
        if left:
            why = _SENTENCE_END.split(translate_refusal(crew, left[-1]), 1)[0] if may_quote else ""
            crew.store.footnotes.add(run, join(" ", ["⚠️", line, escape_markdown(why.replace("`", ""), 200)]))


def _load_run_messages(crew: Crew, run: Run) -> list[Message]:
    return render_messages(crew.store.transcript.latest_of_run(run.session, run.id, _ENTRIES), OPERATOR)


def _pair_calls_with_results(messages: Sequence[Message]) -> Iterator[list[tuple[ToolCall, str]]]:
    """Yield each step's calls with their results, which follow it in order. Twins count once."""
    for position, message in enumerate(messages):
        results = messages[position + 1 : position + 1 + len(message.calls)]
        pairs = zip(message.calls, results, strict=False)
        yield list({(call.name, call.arguments, result.text): (call, result.text) for call, result in pairs}.values())


def _get_refusal_line(crew: Crew, call: ToolCall) -> str:
    """Return what people are told if this call was refused.

    Any built-in tool counts, since one that is not offered is refused too.
    """
    if not (tool := next((tool for tool in crew.tools if tool.spec.name == call.name), None)):
        return ""
    try:
        return tool.if_refused(parse_arguments(call))
    except Refusal:
        return tool.if_refused({})
