"""Keeps each external agent from starting in a folder where another agent can write.

An external agent takes its settings, approvals included, from files in, above and below the folder where it starts.
Their names differ from one external agent and release to the next, so the rule is about folders.
"""

from dataclasses import replace
from pathlib import Path

from ..errors import ConfigError
from ..settings import Agent, Settings
from .load_context import LoadContext

_RISK = "where a file could become the external agent's settings"


def separate_external_agents(settings: Settings, context: LoadContext) -> Settings:
    """Return the settings with each external agent whose folder overlaps another agent's moved to its session's own."""
    agents = dict(settings.agents)
    for agent in settings.agents.values():
        if not agent.acp:
            continue
        others = {
            other.id: cwd for other in settings.agents.values() if other is not agent and (cwd := _effective_cwd(other))
        }
        start = own = _effective_cwd(agent)
        if own and (sharers := [name for name, cwd in others.items() if _contains(cwd, own) or _contains(own, cwd)]):
            problem = f"It shares {own} with {', '.join(sharers)}, {_RISK}."
            remedy = "Give it a runtime.acp.cwd that no other agent's cwd holds or lies in."
            if settings.workers.temporal:  # its session's own folder is on a worker
                raise ConfigError(f"agent {agent.id}: {problem} {remedy}")
            outcome = "So it starts in a folder of its own, and is told where the shared one is."
            context.add_note(f"agent {agent.id}", f"{problem} {outcome}", remedy, warn=True)
            launch, start = agent.acp.model_copy(update={"cwd": None}), None
            agents[agent.id] = replace(agent, cwd=None, acp=launch, shared_folder=own)
        home = Path(agent.acp.env["HOME"].get_secret_value()) if "HOME" in agent.acp.env else Path.home()
        for name, cwd in others.items():
            if _contains(cwd, home) or _contains(cwd, start or settings.home / "work"):
                raise ConfigError(
                    f"agent {name}: Its cwd, {cwd}, holds the HOME or the working directories of the external agent "
                    f"{agent.id}, {_RISK}. Give {name} a narrower cwd."
                )
    return replace(settings, agents=agents)


def _effective_cwd(agent: Agent) -> Path | None:
    return (agent.acp.cwd if agent.acp else None) or agent.cwd


def _contains(outer: Path, inner: Path) -> bool:
    """Whether `inner` lies in `outer`, as written or with links resolved, since a link on the way could be replaced."""
    return inner.is_relative_to(outer) or inner.resolve().is_relative_to(outer.resolve())
