"""Cuts a model call or a tool call that new settings no longer allow, and no other. The run itself goes on."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from threadcrew.core.errors import Forbidden, Refusal
from threadcrew.core.host import Host
from threadcrew.core.tools import Tool

from ..crew import Crew
from ..policy import permits
from ..scheduler import Seat

WITHDRAWN = "The operator withdrew this tool, so the call was stopped. It may have taken effect in part."


def cut_model_call(crew: Crew, host: Host) -> None:
    """The step then starts again, on a model that is allowed."""
    with suppress(Refusal):
        allowed = permits.check_run(crew, host.run)
        if host.agent.acp or allowed.may_call(crew.settings.agents[host.run.agent], host.session, host.run.model):
            return
    crew.scheduler.interrupt(host.run)


@asynccontextmanager
async def while_allowed(crew: Crew, host: Host, seat: Seat, tool: Tool) -> AsyncIterator[None]:
    def look() -> None:
        agent = crew.settings.agents.get(host.run.agent)
        if not (cut.expired() or (agent and permits.of_run(crew, host.run).tools(agent, host.session, [tool]))):
            cut.reschedule(0)

    try:
        async with asyncio.timeout(None) as cut:
            with seat.on_new_settings(look):
                yield
    except TimeoutError:
        if not cut.expired():
            raise
        raise Forbidden(WITHDRAWN) from None
