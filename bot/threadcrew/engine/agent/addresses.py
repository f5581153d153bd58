"""Keeps a planted instruction from sending private words out in an address that a model composes."""

import asyncio
import hashlib
import re
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from threadcrew.core.agent.tools import ToolContext
from threadcrew.core.chat.people import AUTOMATION_ID, format_mention
from threadcrew.core.chat.posts import Button, Post
from threadcrew.core.errors import Forbidden, Refusal
from threadcrew.core.formatting import UNSPACED_LETTERS, code_block, inline_code
from threadcrew.core.i18n import _
from threadcrew.core.llm.parts import join_parts
from threadcrew.core.llm.transcript import ToolCall
from threadcrew.core.policy import access
from threadcrew.core.records import APPROVE, DENY, Run, TranscriptEntry
from threadcrew.core.sources import MESSAGE_KINDS
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy import viewers
from threadcrew.engine.runs import questions
from threadcrew.engine.text import wording

MAX_SHOWN = 1500  # so that the whole address stands in one message with its buttons
_ADDRESS_ARGUMENTS = {"web_fetch": "url", "checkout": "repo"}
_WEB_TOOLS = ("web_fetch", "web_search")
_PEOPLES_WORDS = (*MESSAGE_KINDS, "place")
_ADDRESS = re.compile(r"[^/]*//(([^/?#]*)[^#]*)")  # what is sent, and in that the host
_ADDRESS_IN_TEXT = re.compile(r"https?://\S*[\w/]", re.IGNORECASE)
_UNSPACED = rf"{UNSPACED_LETTERS}\u3000-\u303f\uff00-\uff65"  # with their punctuation; such prose runs up to an address
_START = rf"(?:(?<![\w.@-])|(?<=[{_UNSPACED}]))"
_END = rf"(?=[.,;:!?*_'|]*(?:[\s)\]<>#\"`{_UNSPACED}]|$))"
_MAX_IN_QUERY = 10
_USUAL_REF = re.compile(r"(main|master|(pr|run)/[0-9]{1,9})?")
_WHY = "This run has read words that not everyone may see, and no person, search or page gave that address."


async def check_address(crew: Crew, ctx: ToolContext, tool: str, arguments: dict[str, Any]) -> bool:
    """Return True if the call may go ahead. Otherwise ask the requester, make the run wait, and return False.

    Raises `Forbidden` if they said no, or if there is nobody to ask.
    """
    if tool != "web_search" or crew.settings.tools.web.search.provider:
        return await _check_argument(crew, ctx, tool, arguments)
    addresses = _ADDRESS_IN_TEXT.findall(str(arguments.get("query")))  # a provider's own search can open them
    if len(addresses) > _MAX_IN_QUERY:
        raise Refusal(f"A query may hold at most {_MAX_IN_QUERY} addresses.")
    for address in addresses:
        if not await _check_argument(crew, ctx, "web_fetch", {"url": address}):
            return False
    return True


async def _check_argument(crew: Crew, ctx: ToolContext, tool: str, arguments: dict[str, Any]) -> bool:
    address = str(arguments.get(_ADDRESS_ARGUMENTS.get(tool, "")) or "").strip().strip("<>")
    if tool not in _ADDRESS_ARGUMENTS or not (found := _ADDRESS.match(address)):
        return True
    if access.find_repo_name(address, crew.settings.repos):
        return True
    sent, host, store, request = [found[1].rstrip("/")], found[2].lower(), crew.store, ctx.request
    if tool == "checkout" and not _USUAL_REF.fullmatch(ref := str(arguments.get("ref") or "").strip()):
        sent.append(ref)  # git tells the host that too
        address += f" {ref}"
    # The step's reads, since a run that has just woken has built no prompt yet.
    is_private = await viewers.holds_private_words(crew, request, ctx.session, store.steps[ctx.run.id].reads)
    if not is_private or all([await _was_given(crew, ctx, each) for each in sent]):
        return True
    if request.unattended or request.member.id == AUTOMATION_ID or request.member.bot:
        raise Forbidden(
            f"{_WHY} It would need a person's click, which automation cannot give. Use one that you were given."
        )
    key = f"address {hashlib.sha256(host.encode(errors='replace')).hexdigest()}"  # a host's name can hold words too
    with ctx.transaction_if_running() as run:
        asked = [store.questions.find_by_key(each.id, key) for each in store.runs.of_request(request.id)]
        if any(question and question.answer == APPROVE for question in asked):
            return True
        if own := store.questions.find_by_key(run.id, key):
            raise Forbidden(f"{_WHY} The requester {'denied it' if own.answer else 'did not allow it in time'}.")
        if len(address) > MAX_SHOWN:
            raise Refusal(f"{_WHY} It is too long to show for approval: the limit is {MAX_SHOWN:,} characters.")
        questions.request_custom_approval(crew, run, key, ctx.call.position, partial(_build_post, run, address, host))
    return False


async def _was_given(crew: Crew, ctx: ToolContext, text: str) -> bool:
    """Whether a person, a search or a page gave this text whole, to this session or to another of its request."""
    store, whole = crew.store, re.compile(f"{_START}{re.escape(text)}/?{_END}")
    for key in dict.fromkeys([ctx.session.key, *(run.session for run in store.runs.of_request(ctx.request.id))]):
        if session := store.sessions.get(key):
            texts = _list_outside_texts(store.transcript.window(session, ctx.run.member), text)
            if await asyncio.to_thread(any, map(whole.search, [each for each in texts if text in each])):
                return True
    return False


def _list_outside_texts(entries: Iterable[TranscriptEntry], wanted: str) -> Iterator[str]:
    """Yield the texts that no model of ours wrote. A result may echo its call, so none whose call has `wanted`."""
    calls: dict[str | None, ToolCall] = {}
    for entry in entries:
        message = entry.message
        calls |= {call.id: call for call in message.calls}
        call = calls.get(message.call_id) if message.role == "tool" else None
        if call and call.name in _WEB_TOOLS and wanted not in call.arguments.replace("\\/", "/"):
            yield message.text + join_parts(entry.parts)
        elif message.role == "user" or (call and call.name == "message"):
            for part in entry.parts:
                if part.sources and all(source.kind in _PEOPLES_WORDS for source in part.sources):
                    yield part.text


def _build_post(run: Run, address: str, host: str, target: str) -> Post:
    buttons = [
        Button(_("Allow"), "let_fetch", target, APPROVE, style="good"),
        Button(_("Deny"), "let_fetch", target, DENY, style="danger"),
    ]
    heading = _(
        "🔐 {member}, {run} has read words that not everyone may see, and wants to open an address that it composed:",
        member=format_mention(run.member),
        run=wording.format_name(run),
    )
    note = wording.format_subtext(_("Allow opens all of {host} to this request.", host=inline_code(host)))
    return Post(f"{heading}\n{code_block(address)}\n{note}", wording.arrange_buttons(buttons), ping=run.member)
