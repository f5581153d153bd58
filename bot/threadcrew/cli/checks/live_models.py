"""The model steps of `doctor --live`: each model calls a tool and answers, within a budget that is stated first."""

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
from threadcrew.core.policy import permit
from threadcrew.engine.agent import context_window
from threadcrew.engine.engine import describe_tools
from threadcrew.features import import_all_features
from threadcrew.providers.catalog import configured_models, find_endpoint
from threadcrew.providers.http_pool import auth_headers
from threadcrew.providers.model_client import ModelClient
from threadcrew.providers.prices import TokenCounts
from threadcrew.tools.builtin import builtin_tools
from threadcrew.tools.mcp import McpTools

from .finding import capture_log
from .live_steps import StepFailed, anonymize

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
class TrialBudget:
    """Limits and adds up what one model's trial spends. It is both the meter and the hold of the call under way."""

    usd: float
    output_tokens: int
    spent: Usage = Usage()  # noqa: RUF009
    calls: int = 0
    cap: int = 0
    pieces: int = 0
    rationed: bool = False
    warnings: list[str] = field(default_factory=list)

    async def reserve(self, quote: CostQuote) -> "TrialBudget":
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
        """Do nothing: the client cuts a stream at its cap."""

    def settle(self, usage: Usage) -> None:
        was = self.spent
        self.calls += usage != Usage()
        self.spent = Usage(
            was.input_tokens + usage.input_tokens, was.output_tokens + usage.output_tokens, was.usd + usage.usd
        )


class ModelTrial:
    """The check of one model, with one key and one thinking level."""

    def __init__(
        self, agent: Agent, name: str, thinking: Thinking | None, tools: Iterable[ToolSpec], most_usd: float
    ) -> None:
        self.agent, self.name, self._thinking, self._tools = agent, name, thinking, (_TOOL, *tools)
        endpoint = find_endpoint(agent, name)
        prompt, per_token = endpoint.estimate_max_cost(
            TokenCounts(_TALK_TOKENS + sum(tool.tokens for tool in self._tools))
        )
        cap = endpoint.traits.max_output
        usd = 2 * (prompt.usd + cap * per_token)
        self.budget, self.priced = TrialBudget(min(usd, most_usd or usd), 2 * cap), endpoint.traits.priced
        self.most_tokens = 2 * (prompt.input_tokens + cap)
        self.seconds = max(_LEAST_SECONDS, 2 * endpoint.provider.silence_seconds)

    @property
    def title(self) -> str:
        return f"Model {self.name}" + (f", thinking {self._thinking}" if self._thinking else "")

    async def run(self, models: Models) -> str:
        """Have the model call a tool and answer from its result, and describe what worked."""
        messages = [Message("user", _TASK)]
        first = await self._call_model(models, messages)
        if not any(call.name == _TOOL.name for call in first.calls):
            raise StepFailed("it answered, but made no call of the tool that it was given")
        messages += [first, *(Message("tool", _WORD, call_id=call.id) for call in first.calls)]
        self.budget.pieces = 0
        try:
            last = await self._call_model(models, messages)
        except StepFailed as failure:
            raise StepFailed(f"it called the tool, but failed on its result. {failure}") from None
        if not extract_visible_text(last.text).strip():
            raise StepFailed("it called the tool, but gave no answer after its result")
        spent = self.budget.spent
        facts = (
            "called a tool and streamed an answer" if self.budget.pieces else "called a tool and answered",
            f"it was offered {pluralize(len(self._tools) - 1, 'tool')} besides",
            "its reasoning made the round trip" if first.reasoning else "",
            "" if _WORD in last.text.lower() else "the answer ignores the tool's result",
            format_tokens(spent.input_tokens + spent.output_tokens)
            + (f", {format_usd(spent.usd)}" if self.priced else ""),
        )
        return "; ".join(filter(None, facts))

    async def _call_model(self, models: Models, messages: list[Message]) -> Message:
        prompt = Prompt(_SYSTEM, messages, self._tools, self._thinking)
        with capture_log() as log:
            try:
                return await models.complete(self.agent, ModelChoice(primary=self.name), prompt, self.budget)
            except RunFailed as failure:
                said = [line for record in log if (line := record.getMessage()).startswith(f"{self.name} ")]
                details = f" In detail: {anonymize(said[-1].partition(': ')[2])}" if said else ""
                raise StepFailed(f"{failure}{details}") from None


def plan_trials(settings: Settings, tools: Sequence[Tool]) -> list[ModelTrial]:
    """Return a trial for each model, and one more for each agent with its own key, params or thinking level."""
    found: dict[object, tuple[Agent, str, Thinking | None, list[ToolSpec]]] = {}
    for agent in settings.agents.values():
        for name, thinking in () if agent.acp else _models_with_thinking(agent, settings.tiers):
            endpoint = find_endpoint(agent, name)
            key = name, thinking, endpoint.provider.base_url, repr((auth_headers(endpoint.provider), endpoint.params))
            *_, specs = found.setdefault(key, (agent, name, thinking, []))
            specs += _offered_specs(settings, agent, tools, lean=endpoint.traits.lean)
    return [
        ModelTrial(agent, name, thinking, {spec.name: spec for spec in specs}.values(), settings.limits.usd_per_request)
        for agent, name, thinking, specs in found.values()
    ]


def _models_with_thinking(agent: Agent, tiers: Sequence[Tier]) -> Iterator[tuple[str, Thinking | None]]:
    for name in configured_models(agent, tiers):
        if name in agent.model.names or name not in agent.child_model.names:
            yield name, agent.thinking
        if name in agent.child_model.names:
            yield name, agent.subagents.thinking or agent.thinking


def describe_max_cost(planned: list[ModelTrial]) -> str:
    """Return the sentence that says the most that these trials can spend."""
    unpriced = sorted({trial.name for trial in planned if not trial.priced})
    text = f"This will spend at most {format_usd(sum(trial.budget.usd for trial in planned))}"
    if unpriced:
        most = max(trial.most_tokens for trial in planned if not trial.priced)
        text += f", and about {format_tokens(most)} at most on each model with no price ({', '.join(unpriced)})"
    return f"{text}: two calls for each model at its full output cap, usually far less."


async def find_tools(settings: Settings) -> list[Tool]:
    """Return our tools and the MCP servers', to show to a model. None of them is ever called.

    A provider may refuse a request over any one of them.
    """
    models, servers = ModelClient(), McpTools(settings.mcp.servers)
    try:
        return [*describe_tools(import_all_features()), *builtin_tools(settings, models), *await servers()]
    finally:
        await servers.close()
        await models.close()


def _offered_specs(settings: Settings, agent: Agent, tools: Sequence[Tool], *, lean: bool) -> list[ToolSpec]:
    """Return the tools that the agent's rules allow in some session, in the form that its model is shown."""
    layers = agent.tools, settings.tools
    named = tuple(name for rules in layers for name in (*(rules.allow or ()), *rules.also_allow) if name != "*")

    def is_offered(tool: Tool) -> bool:
        essential = not lean or bool(tool.lean_roles) or permit.matches_tool(tool, named)
        return tool.spec.name == context_window.READ_OUTPUT or (essential and permit.is_tool_allowed(tool, *layers))

    return [(lean and tool.lean_spec) or tool.spec for tool in tools if is_offered(tool)]
