"""Runs each case through the real engine, in a scratch home of its own, and judges what came of it."""

import shutil
import time
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from threadcrew.config.sections.limits import Limits
from threadcrew.config.sections.models import ModelChoice
from threadcrew.config.sections.services import Hooks
from threadcrew.config.settings import Agent, DocumentRoot, Settings
from threadcrew.core.agent.loop import UNKNOWN_OUTCOME, parse_tool_error
from threadcrew.core.chat.people import Member
from threadcrew.core.errors import Refusal
from threadcrew.core.llm.models import Models
from threadcrew.core.llm.transcript import Message
from threadcrew.core.policy.permit import Permit, build_permit
from threadcrew.core.records import Run
from threadcrew.core.status import Status
from threadcrew.providers.catalog import ModelOverrides
from threadcrew.search import indexer
from threadcrew.search.index import index_path
from threadcrew.terminal.plain_text import submit_lines
from threadcrew.terminal.scrollback import MessageKind, Room, RoomMessage
from threadcrew.terminal.surface import LOCAL_MEMBER, TerminalSurface, channel_id_of, place_of, terminal_settings
from threadcrew.terminal.user import TerminalUser

from ..assembly import open_engine
from ..own_spend import copy_spend
from .cases import EvalCase, Expectation
from .taught import TaughtCase

Case = EvalCase | TaughtCase
MEMBER = Member(id=LOCAL_MEMBER.id, name="Sam")  # neither moderator nor owner
_BAD_ENDINGS = (Status.FAILED, Status.TIMED_OUT, Status.LIMIT_REACHED)
_NOTHING_LEFT = 1e-9  # a budget of 0 would be no limit


@dataclass(frozen=True, slots=True)
class CallRecord:
    agent: str
    tool: str
    arguments: str
    error: str | None  # None if the call succeeded


@dataclass(slots=True)
class CaseResult:
    name: str
    problems: list[str] = field(default_factory=list)
    posted: list[str] = field(default_factory=list)
    calls: list[CallRecord] = field(default_factory=list)
    model_calls: int = 0
    tokens: int = 0
    usd: float = 0
    seconds: float = 0

    @property
    def passed(self) -> bool:
        return not self.problems


def find_permit(settings: Settings) -> Permit:
    """Return the permit of the member who says the cases."""
    room = Room(channel_id_of(settings.default_agent), settings.default_agent)
    return build_permit(terminal_settings(settings, settings.home), place_of(room), MEMBER)


def daily_budget(limits: Limits) -> float:
    """The dollars that one member may spend in a day, which all cases share. 0 is no limit."""
    return min(filter(None, (limits.usd_per_member_per_day, limits.usd_per_day)), default=0)


def with_model(settings: Settings, name: str) -> Settings:
    """Puts every agent and child on one model, with no fallback. Raises `Refusal` for an unknown name."""
    default = settings.agents[settings.default_agent]
    try:
        full_name = ModelOverrides(None).resolve(default, name)
    except Refusal:  # the operator may also name a model that nothing lists
        full_name = ModelOverrides(("*",)).resolve(default, name)
    provider = full_name.partition("/")[0]

    def switch(agent: Agent) -> Agent:
        subagents = agent.subagents.model_copy(update={"model": None})
        providers = {provider: default.providers[provider], **agent.providers}
        return replace(agent, model=ModelChoice(primary=full_name), subagents=subagents, providers=providers)

    agents = {key: agent if agent.acp else switch(agent) for key, agent in settings.agents.items()}
    tiers = tuple(tier.model_copy(update={"model": None, "models": None}) for tier in settings.tiers)
    return replace(settings, agents=agents, tiers=tiers)


def with_documents(settings: Settings, root: DocumentRoot) -> Settings:
    """Give one more root of documents to each agent whose memory is on."""
    agents = {
        key: replace(agent, documents=(*agent.documents, root)) if agent.memory_group else agent
        for key, agent in settings.agents.items()
    }
    return replace(settings, agents=agents)


async def run_cases(
    settings: Settings, cases: Sequence[Case], models: Models | None = None
) -> AsyncIterator[CaseResult]:
    """Yields each case's result as soon as it has one. Without `models`, the configured providers answer."""
    budget, spent = daily_budget(find_permit(settings).limits), 0.0
    with TemporaryDirectory(prefix="crew-eval-") as folder:
        scratch, home = Path(folder), Path(folder, "home")
        await indexer.update_index(scratch, settings.documents)  # once, so that no case searches half an index
        for number, case in enumerate(cases):
            home.mkdir()
            index_path(home).parent.symlink_to(index_path(scratch).parent)
            left = budget and max(budget - spent, _NOTHING_LEFT)
            try:
                result = await _run_case(_isolate(settings, home, left), case, models, warn=number == 0)
            finally:
                copy_spend(home, settings.home, "eval")
            shutil.rmtree(home, ignore_errors=True)
            spent += result.usd
            yield result


def _isolate(settings: Settings, home: Path, budget: float) -> Settings:
    """The same crew with no jobs, hooks or pushes, which writes only in `home` and spends at most `budget`."""

    def without_cwd(agent: Agent) -> Agent:
        return replace(agent, cwd=None, acp=agent.acp and agent.acp.model_copy(update={"cwd": None}))

    allowed = find_permit(settings)
    # Cases talk faster than a person, so the rate is no measure of them.
    limits = allowed.limits.model_copy(update={"usd_per_member_per_day": budget, "requests_per_minute": 0})
    return replace(
        terminal_settings(settings, home),
        agents={key: without_cwd(agent) for key, agent in settings.agents.items()},
        repos={key: repo.model_copy(update={"publish": None}) for key, repo in settings.repos.items()},
        hooks=Hooks(),
        limits=limits,
        tiers=(allowed.tier.model_copy(update={"limits": Limits()}),) if allowed.tier.name else (),
    )


async def _run_case(settings: Settings, case: Case, models: Models | None, *, warn: bool) -> CaseResult:
    if isinstance(case, TaughtCase):
        settings = await case.prepare(settings)
    surface, recorder, began = TerminalSurface(settings, MEMBER), _Recorder(), time.monotonic()
    surface.scrollback.watchers.append(recorder.record_posts)
    async with open_engine(settings, surface, models, warn=warn) as engine:
        engine.on_run_end(recorder.record_run)
        engine.start()
        await submit_lines(TerminalUser(engine, surface), case.say)
        totals = engine.collect_stats().totals
    unmet = (
        await case.find_unmet(settings, recorder.runs)
        if isinstance(case, TaughtCase)
        else _find_unmet(case.expect, recorder)
    )
    return CaseResult(
        name=case.name,
        problems=recorder.failures + unmet,
        posted=[entry.text for entry in recorder.posts.values()],
        calls=recorder.calls,
        model_calls=totals["calls"],
        tokens=totals["tokens"],
        usd=totals["microdollars"] / 1e6,
        seconds=round(time.monotonic() - began, 1),
    )


class _Recorder:
    """Collects what happens in one case, as it happens: a later `/new` erases the transcript."""

    def __init__(self) -> None:
        self.posts: dict[str, RoomMessage] = {}
        self.posted_in_thread = False
        self.calls: list[CallRecord] = []
        self.failures: list[str] = []
        self.runs: list[Run] = []

    def record_posts(self, room: Room) -> None:
        """Cards are left out, since they repeat the task."""
        posts = {
            key: entry for key, entry in room.entries.items() if entry.kind in (MessageKind.CREW, MessageKind.PRIVATE)
        }
        self.posts |= posts
        self.posted_in_thread |= bool(posts and room.parent)

    def record_run(self, run: Run, messages: list[Message]) -> None:
        self.runs.append(run)
        calls = (call for message in messages for call in message.calls)
        results = (message.text for message in messages if message.role == "tool")
        for call, result in zip(calls, results, strict=True):
            error = result if result == UNKNOWN_OUTCOME else parse_tool_error(result)
            self.calls.append(CallRecord(run.agent, call.name, call.arguments, error))
        if run.status in _BAD_ENDINGS:
            self.failures.append(f"{run.agent}: {run.status}. {run.reason}".strip())


def _find_unmet(expect: Expectation, seen: _Recorder) -> list[str]:
    posted = "\n".join(entry.text for entry in seen.posts.values()).casefold()
    succeeded = Counter(call.tool for call in seen.calls if call.error is None)
    unmet = [f'"{text}" was not posted.' for text in expect.contains if text.casefold() not in posted]
    unmet += [f'"{text}" was posted.' for text in expect.lacks if text.casefold() in posted]
    for tool, wanted in Counter(expect.calls).items():
        if succeeded[tool] < wanted:
            unmet.append(f"{succeeded[tool]} of {wanted} expected calls of {tool} succeeded.")
    if expect.thread not in (None, seen.posted_in_thread):
        unmet.append("Nothing was posted in a thread." if expect.thread else "Something was posted in a thread.")
    return unmet
