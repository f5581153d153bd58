"""Plugs schedules into the engine."""

from threadcrew.core.agent.tools import RunContext
from threadcrew.core.chat.people import Member, Place
from threadcrew.core.i18n import localize
from threadcrew.core.llm.prompt_tags import wrap_in_tag
from threadcrew.engine.crew import Crew
from threadcrew.engine.feature import Feature
from threadcrew.engine.policy import permissions
from threadcrew.engine.text.prompt_text import format_time
from threadcrew.store.table_rules import Kept, OfMember, TableRule

from . import commands, firing, rules, task, tool
from .tables import Schedules


def _describe_help(crew: Crew, place: Place, member: Member) -> str:
    denied = permissions.get_permit(crew, place, member).denies_command(rules.TOOL, rules.GROUP)
    return "" if denied else localize(commands.HELP)


async def _tell_local_time(crew: Crew, ctx: RunContext) -> str:
    """Tell the model the asker's own time, beside the request, so that no other member's prompt shows their zone."""
    zone = crew.store[Schedules].get_zone(ctx.request.member.id)
    if not zone or zone == crew.zone:
        return ""
    return wrap_in_tag("local_time", f"The asker's time, when they asked: {format_time(ctx.request.created_at, zone)}")


FEATURE = Feature(
    name="schedules",
    tables=(
        TableRule("schedules", erase=OfMember("member"), expire=Kept("a schedule lasts until it ends or is removed")),
        TableRule("zones", erase=OfMember("member", guild=None), expire=Kept("a time zone lasts until it is changed")),
    ),
    commands=(commands,),
    help=_describe_help,
    tools=lambda crew: [tool.make_cron_tool(crew)],
    context=_tell_local_time,
    on_run_end=firing.record_outcome,
    on_policy=task.apply_policy,
    task=task.run_schedules,
)
