"""Has a run that reaches a limit write up its work, in the one call that is kept back for that."""

import logging
from dataclasses import replace

from threadcrew.core.agent.loop import UNKNOWN_OUTCOME
from threadcrew.core.errors import ContextOverflow, LimitReached, RunFailed
from threadcrew.core.llm import compaction
from threadcrew.core.llm.models import Prompt
from threadcrew.core.llm.prompt_tags import wrap_in_tag
from threadcrew.core.llm.transcript import Message, estimate_text_tokens, estimate_tokens
from threadcrew.core.llm.visible_text import extract_visible_text
from threadcrew.core.policy.kept_back import SHORTEST_PROMPT
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy import budget

from .host import RunHost
from .run_context import ActiveContext

_REQUEST = Message(
    "user",
    "This run has reached a limit, and this is its last message. Call no tool. Write up what you found or changed, "
    "with the specifics, then what is unchecked or left to do. The work can be continued from there.",
)
_RECALLED_TOKENS, _LEAST_OUTPUT_TOKENS = 20_000, 200

log = logging.getLogger(__name__)


def is_owed(ctx: ActiveContext) -> bool:
    """Whether the run has work to write up. An external agent's calls are its own, and a kill allows none."""
    return bool(ctx.run.progress.steps) and not (ctx.agent.acp or ctx.run.progress.report_only)


async def request_write_up(crew: Crew, host: RunHost) -> Message | None:
    """Ask the model what it found and what is left. Returns None if no such call fits, or it gives no text."""
    if not is_owed(host.ctx):
        return None
    if step := host.unfinished_step():
        with host.ctx.transaction_if_running():
            host.move_to_transcript(step, UNKNOWN_OUTCOME)
    try:
        reply = await _call_model(crew, host)
    except (LimitReached, RunFailed) as why:
        log.info("run %s: no write-up: %s", host.ctx.run.id, why)
        return None
    return reply if extract_visible_text(reply.text, host.tool_names) else None


async def _call_model(crew: Crew, host: RunHost) -> Message:
    """Make the last call, on less and less of the transcript until it fits. A call that does not fit is never sent."""
    ctx, tokens, may_recall = host.ctx, None, True
    while True:
        await host.read_inbox()
        async with host.interruptible():
            whole = await host.build_prompt(is_last=True)
            prompt = _shorten(whole, tokens) if tokens else whole
            recalled = _recall_outputs(crew, host, whole) if may_recall else ""
            request = replace(_REQUEST, text=recalled + _REQUEST.text)
            prompt = replace(prompt, messages=[*prompt.messages, request], text_only=True)
            try:
                return await crew.models.complete(ctx.agent, ctx.model, prompt, host.make_answer_meter("write-up"))
            except (LimitReached, ContextOverflow):
                may_recall = False
                if recalled:
                    continue
                if (size := tokens or estimate_tokens(whole.messages)) <= SHORTEST_PROMPT:
                    raise
                tokens = max(size // 2, SHORTEST_PROMPT)


def _recall_outputs(crew: Crew, host: RunHost, prompt: Prompt) -> str:
    """Return the old outputs that the prompt hides, cut to the room that the window and the budget have left.

    They go at its end, so that the provider's cache holds.
    """
    if not (outputs := host.list_hidden_outputs()):
        return ""
    overhead = estimate_text_tokens(prompt.system) + sum(spec.tokens for spec in prompt.tools)
    room = compaction.count_available_tokens(host.ctx.traits, overhead) - estimate_tokens(prompt.messages)
    room = budget.count_spare_tokens(crew, host.ctx.run, min(room, _RECALLED_TOKENS))
    if not (count := min(len(outputs), room // _LEAST_OUTPUT_TOKENS)):
        return ""
    cut = ((key, compaction.shorten_text(text, room // count)) for key, text in outputs[-count:])
    return "".join(f"{wrap_in_tag('old_output', text, id=key)}\n\n" for key, text in cut)


def _shorten(prompt: Prompt, tokens: int) -> Prompt:
    return replace(prompt, messages=[Message("user", compaction.format_for_summary(prompt.messages, tokens))])
