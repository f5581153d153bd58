"""Has each model call a tool and then answer, within an allowance that is said beforehand."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from threadcrew.config.sections.limits import Tier
from threadcrew.config.sections.models import ModelChoice
from threadcrew.config.settings import Agent, Settings
from threadcrew.config.values import Thinking
from threadcrew.core.agent.tools import Tool
from threadcrew.core.errors import LimitReached, RunFailed
from threadcrew.core.formatting import format_tokens, format_usd, pluralize
from threadcrew.core.llm.models import MIN_OUTPUT_TOKENS, CostQuote, Models, Prompt, ToolSpec, Usage
from threadcrew.core.llm.transcript import Message
from threadcrew.core.llm.visible_text import extract_visible_text
from threadcrew.providers.catalog import find_endpoint, own_models
from threadcrew.providers.connections import credentials
from threadcrew.providers.prices import Tokens

from ..finding import overheard
from .steps import Failed, anonymous
from .tools import offerable

_TALK_TOKENS = 2000  # of a prompt, besides the tools: the second has the first call's reasoning
_LEAST_SECONDS = 300
_TOOL = ToolSpec(
    "get_word",
    "Gives the word of the day.",
    {"type": "object", "properties": {"language": {"type": "string"}}, "additionalProperties": False},
)
_SYSTEM = "You are part of a connection test. Be brief."
_TASK = "Call the tool get_word once. Then reply with the word that it gave, and nothing else."
_WORD = "marmalade"


@dataclass
class Allowance:
    """The meter of one model's calls and retries, and the hold of the one under way."""

    usd: float
    output_tokens: int
    spent: Usage = Usage()  # noqa: RUF009
    cap: int = 0
    pieces: int = 0
    rationed: bool = False
    warnings: list[str] = field(default_factory=list)

    async def reserve(self, quote: CostQuote) -> "Allowance":
        fit = self.output_tokens - self.spent.output_tokens
        if quote.usd_per_output_token:
            fit = min(fit, int((self.usd - self.spent.usd - quote.prompt.usd) / quote.usd_per_output_token))
        if fit < min(MIN_OUTPUT_TOKENS, quote.max_output):
            raise LimitReached("it used up what this check may spend")
        self.cap = min(fit, quote.max_output)
        return self

    def warn(self, text: str) -> None:
        self.warnings.append(text)

    def add_text(self, delta: str) -> None:
        self.pieces += 1

    def report_output(self, output_tokens: int) -> None:
        """The client cuts a stream at its cap."""

    def settle(self, usage: Usage) -> None:
        was = self.spent
        self.spent = Usage(
            was.input_tokens + usage.input_tokens, was.output_tokens + usage.output_tokens, was.usd + usage.usd
        )


class Trial:
    def __init__(
        self, agent: Agent, name: str, thinking: Thinking | None, tools: Iterable[ToolSpec], most_usd: float
    ) -> None:
        self._agent, self.name, self._thinking, self._tools = agent, name, thinking, (_TOOL, *tools)
        endpoint = find_endpoint(agent, name)
        prompt, per_token = endpoint.dearest(Tokens(_TALK_TOKENS + sum(tool.tokens for tool in self._tools)))
        cap = endpoint.traits.max_output
        usd = 2 * (prompt.usd + cap * per_token)
        self.allowance, self.priced = Allowance(min(usd, most_usd or usd), 2 * cap), endpoint.traits.priced
        self.most_tokens = 2 * (prompt.input_tokens + cap)
        self.seconds = max(_LEAST_SECONDS, 2 * endpoint.provider.silence_seconds)

    @property
    def title(self) -> str:
        return f"Model {self.name}" + (f", thinking {self._thinking}" if self._thinking else "")

    async def run(self, models: Models) -> str:
        messages = [Message("user", _TASK)]
        first = await self._ask(models, messages)
        if not any(call.name == _TOOL.name for call in first.calls):
            raise Failed("it answered, but made no call of the tool that it was given")
        messages += [first, *(Message("tool", _WORD, call_id=call.id) for call in first.calls)]
        self.allowance.pieces = 0
        try:
            last = await self._ask(models, messages)
        except Failed as failure:
            raise Failed(f"it called the tool, but failed on its result. {failure}") from None
        if not extract_visible_text(last.text).strip():
            raise Failed("it called the tool, but gave no answer after its result")
        spent = self.allowance.spent
        facts = (
            "called a tool and streamed an answer" if self.allowance.pieces else "called a tool and answered",
            f"it was offered {pluralize(len(self._tools) - 1, 'tool')} besides",
            "its reasoning made the round trip" if first.reasoning else "",
            "" if _WORD in last.text.lower() else "the answer ignores the tool's result",
            format_tokens(spent.input_tokens + spent.output_tokens)
            + (f", {format_usd(spent.usd)}" if self.priced else ""),
        )
        return "; ".join(filter(None, facts))

    async def _ask(self, models: Models, messages: list[Message]) -> Message:
        prompt = Prompt(_SYSTEM, messages, self._tools, self._thinking)
        with overheard() as log:
            try:
                return await models.complete(self._agent, ModelChoice(primary=self.name), prompt, self.allowance)
            except RunFailed as failure:
                said = [line for record in log if (line := record.getMessage()).startswith(f"{self.name} ")]
                details = f" In detail: {anonymous(said[-1].partition(': ')[2])}" if said else ""
                raise Failed(f"{failure}{details}") from None


def trials(settings: Settings, tools: Sequence[Tool]) -> list[Trial]:
    """One for each model, and one more wherever an agent has its own key, params or level of thinking for it."""
    found: dict[object, tuple[Agent, str, Thinking | None, list[ToolSpec]]] = {}
    for agent in settings.agents.values():
        for name, thinking in () if agent.acp else _uses(agent, settings.tiers):
            endpoint = find_endpoint(agent, name)
            key = name, thinking, endpoint.provider.base_url, repr((credentials(endpoint.provider), endpoint.params))
            *_, specs = found.setdefault(key, (agent, name, thinking, []))
            specs += offerable(settings, agent, tools, lean=endpoint.traits.lean)
    return [
        Trial(agent, name, thinking, {spec.name: spec for spec in specs}.values(), settings.limits.usd_per_request)
        for agent, name, thinking, specs in found.values()
    ]


def _uses(agent: Agent, tiers: Sequence[Tier]) -> Iterator[tuple[str, Thinking | None]]:
    for name in own_models(agent, tiers):
        if name in agent.model.names or name not in agent.child_model.names:
            yield name, agent.thinking
        if name in agent.child_model.names:
            yield name, agent.subagents.thinking or agent.thinking


def forecast(planned: list[Trial]) -> str:
    unpriced = sorted({trial.name for trial in planned if not trial.priced})
    text = f"This will spend at most {format_usd(sum(trial.allowance.usd for trial in planned))}"
    if unpriced:
        most = max(trial.most_tokens for trial in planned if not trial.priced)
        text += f", and about {format_tokens(most)} at most on each model with no price ({', '.join(unpriced)})"
    return f"{text}: two calls for each model at its full output cap, usually far less."
