"""The `update_plan` tool, with which a child shows its plan on the board."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, get_args

from pydantic import WithJsonSchema

from threadcrew.core.agent.tools import RunContext, Tool, ToolArguments, ToolContext, define_tool
from threadcrew.core.errors import Refusal
from threadcrew.core.records import PlanStatus, PlanStep
from threadcrew.engine.crew import Crew
from threadcrew.engine.posts import cards
from threadcrew.engine.text.activity import to_board_text

MAX_PLAN_STEPS = 50

# Written out, since the generated schema is twice as long.
_SCHEMA = {
    "type": "array",
    "items": {
        "type": "object",
        "properties": {"step": {"type": "string"}, "status": {"type": "string", "enum": list(get_args(PlanStatus))}},
    },
}


class PlanArguments(ToolArguments):
    """Show the channel your plan. Only for work of several steps; call it beside other tools."""

    plan: Annotated[list[PlanStep], WithJsonSchema(_SCHEMA)]


def make_plan_tool(crew: Crew) -> Tool:
    return define_tool(
        "update_plan",
        PlanArguments,
        partial(_update_plan, crew),
        repeatable=True,
        overlaps=True,
        only_confirms=True,
        usable=lambda agent, session: session.depth > 0,
    )


async def _update_plan(crew: Crew, ctx: ToolContext, args: PlanArguments) -> str:
    if len(args.plan) > MAX_PLAN_STEPS:
        raise Refusal(f"A plan has at most {MAX_PLAN_STEPS} steps.")
    show_plan(crew, ctx, args.plan)
    return "Shown."


def show_plan(crew: Crew, ctx: RunContext, plan: Sequence[PlanStep]) -> None:
    """Replace the plan that the board shows for the run."""
    steps = tuple(
        PlanStep(to_board_text(each.step, crew.settings.secrets), each.status) for each in plan[:MAX_PLAN_STEPS]
    )
    with ctx.transaction_if_running() as run:
        crew.store.runs.update(run, plan=steps)
        cards.refresh_card(crew, run)
