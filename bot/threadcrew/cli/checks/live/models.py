"""Has each model call a tool and then answer, within an allowance that is said beforehand."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from threadcrew.config.sections.limits import Tier
from threadcrew.config.sections.models import ModelChoice
from threadcrew.config.settings import Agent, Settings
from threadcrew.config.values import Thinking
from threadcrew.core.errors import LimitReached, RunFailed
from threadcrew.core.models import LEAST_OUTPUT, CostQuote, Models, Prompt, ToolSpec, Usage
from threadcrew.core.speech import spoken
from threadcrew.core.text import dollars, tokens
from threadcrew.core.transcript import Message
from threadcrew.providers.catalog import find_endpoint, own_models
from threadcrew.providers.connections import credentials
from threadcrew.providers.prices import Tokens

from ..finding import overheard
from .steps import Failed, anonymous

_CAP = 2048  # tokens for each call: Anthropic lets a model think only with more than 1,024
_INPUT = 1500 + _CAP  # for both calls: the second has the first one's reasoning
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
    spent: Usage = Usage()  # noqa: RUF009
    cap: int = 0
    pieces: int = 0
    rationed: bool = False
    warnings: list[str] = field(default_factory=list)

    async def reserve(self, quote: CostQuote) -> "Allowance":
        fit = min(_CAP, 2 * _CAP - self.spent.output_tokens)
        if quote.usd_per_output_token:
            fit = min(fit, int((self.usd - self.spent.usd - quote.prompt.usd) / quote.usd_per_output_token))
        if fit < min(LEAST_OUTPUT, quote.max_output):
            raise LimitReached("it used up what this check may spend")
        self.cap = min(fit, quote.max_output)
        return self

    def warn(self, text: str) -> None:
        self.warnings.append(text)

    def text(self, delta: str) -> None:
        self.pieces += 1

    def count(self, output_tokens: int) -> None:
        """The client cuts a stream at its cap."""

    def settle(self, usage: Usage) -> None:
        was = self.spent
        self.spent = Usage(
            was.input_tokens + usage.input_tokens, was.output_tokens + usage.output_tokens, was.usd + usage.usd
        )


class Trial:
    def __init__(self, agent: Agent, name: str, thinking: Thinking | None, most_usd: float) -> None:
        self._agent, self.name, self._thinking = agent, name, thinking
        endpoint = find_endpoint(agent, name)
        prompt, per_token = endpoint.dearest(Tokens(_INPUT))
        usd = prompt.usd + 2 * _CAP * per_token
        self.allowance, self.priced = Allowance(min(usd, most_usd or usd)), endpoint.traits.priced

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
        if not spoken(last.text).strip():
            raise Failed("it called the tool, but gave no answer after its result")
        spent = self.allowance.spent
        facts = (
            "called a tool and streamed an answer" if self.allowance.pieces else "called a tool and answered",
            "its reasoning made the round trip" if first.reasoning else "",
            "" if _WORD in last.text.lower() else "the answer ignores the tool's result",
            tokens(spent.input_tokens + spent.output_tokens) + (f", {dollars(spent.usd)}" if self.priced else ""),
        )
        return "; ".join(filter(None, facts))

    async def _ask(self, models: Models, messages: list[Message]) -> Message:
        prompt = Prompt(_SYSTEM, messages, (_TOOL,), self._thinking)
        with overheard() as log:
            try:
                return await models.complete(self._agent, ModelChoice(primary=self.name), prompt, self.allowance)
            except RunFailed as failure:
                said = [line for record in log if (line := record.getMessage()).startswith(f"{self.name} ")]
                details = f" In detail: {anonymous(said[-1].partition(': ')[2])}" if said else ""
                raise Failed(f"{failure}{details}") from None


def trials(settings: Settings) -> list[Trial]:
    """One for each model, and one more wherever an agent has its own key or another level of thinking for it."""
    found: dict[object, Trial] = {}
    for agent in settings.agents.values():
        for name, thinking in () if agent.acp else _uses(agent, settings.tiers):
            provider = find_endpoint(agent, name).provider
            key = name, thinking, provider.base_url, repr(credentials(provider))
            found[key] = found.get(key) or Trial(agent, name, thinking, settings.limits.usd_per_request)
    return list(found.values())


def _uses(agent: Agent, tiers: Sequence[Tier]) -> Iterator[tuple[str, Thinking | None]]:
    for name in own_models(agent, tiers):
        if name in agent.model.names or name not in agent.child_model.names:
            yield name, agent.thinking
        if name in agent.child_model.names:
            yield name, agent.subagents.thinking or agent.thinking


def forecast(planned: list[Trial]) -> str:
    unpriced = sorted({trial.name for trial in planned if not trial.priced})
    text = f"This will spend at most {dollars(sum(trial.allowance.usd for trial in planned))}"
    if unpriced:
        text += f", and about {tokens(_INPUT + 2 * _CAP)} at most on each model with no price ({', '.join(unpriced)})"
    return f"{text}: two short calls for each model, usually far less."
