"""Checks the standing jobs and the webhooks, and gives their agents their ids."""

from collections.abc import Iterator

from ..automation import HookMapping, Hooks, StandingJob
from ..values import is_unset
from .agents import Roster
from .syntax import Key


def build_schedules(roster: Roster) -> Iterator[StandingJob]:
    taken: set[str] = set()
    for index, job in enumerate(roster.config.schedules):
        key: Key = ("schedules", index)
        if job.id.lower() in taken or job.id.isdigit():
            raise roster.source.error((*key, "id"), "each job needs a name of its own, and not just a number.")
        taken.add(job.id.lower())
        yield job.model_copy(update={"agent_id": _agent(roster, job.agent_id, key)})


def build_hooks(roster: Roster) -> Hooks:
    hooks, source = roster.config.hooks, roster.source
    if not hooks.port:
        return hooks
    if not hooks.host.strip():
        raise source.error(("hooks", "host"), 'it is empty. Write "0.0.0.0" to listen on every address.')
    if not (hooks.token or hooks.mappings) and roster.findings.need_model:
        raise source.error(("hooks", "port"), "nothing could be called. Add hooks.token, or hooks.mappings.")
    mappings = [_mapping(roster, each, ("hooks", "mappings", index)) for index, each in enumerate(hooks.mappings)]
    agents = hooks.allowed_agent_ids and roster.allowed(hooks.allowed_agent_ids, ("hooks", "allowedAgentIds"))
    return hooks.model_copy(update={"mappings": tuple(mappings), "allowed_agent_ids": agents})


def _mapping(roster: Roster, mapping: HookMapping, key: Key) -> HookMapping:
    if mapping.match.path == "agent":
        raise roster.source.error((*key, "match", "path"), "/hooks/agent is built in. Choose another name.")
    # An offline check leaves out a secret whose variable is unset.
    if not (mapping.secret or roster.config.hooks.token) and roster.findings.need_model:
        raise roster.source.error(key, "anyone could call it. Give it a secret, or set hooks.token.")
    return mapping.model_copy(update={"agent_id": _agent(roster, mapping.agent_id, key)})


def _agent(roster: Roster, written: str | None, key: Key) -> str | None:
    return roster.id_of(written, (*key, "agentId")) if written and not is_unset(written) else None
