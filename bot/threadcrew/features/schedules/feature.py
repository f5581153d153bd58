"""Plugs schedules into the engine."""

from threadcrew.core.chat.people import Member, Place
from threadcrew.core.i18n import localize
from threadcrew.engine.crew import Crew
from threadcrew.engine.feature import Feature
from threadcrew.engine.policy import permissions
from threadcrew.store.table_rules import Kept, OfMember, TableRule

from . import commands, firing, rules, task, tool
from .tables import Schedules


def _describe_help(crew: Crew, place: Place, member: Member) -> str:
    denied = permissions.get_permit(crew, place, member).denies_command(rules.TOOL, rules.GROUP)
    return "" if denied else localize(commands.HELP)


FEATURE = Feature(
    name="schedules",
    tables=(
        TableRule("schedules", erase=OfMember("member"), expire=Kept("a schedule lasts until it ends or is removed")),
        TableRule("zones", erase=OfMember("member", guild=None), expire=Kept("a time zone lasts until it is changed")),
    ),
    commands=(commands,),
    help=_describe_help,
    tools=lambda crew: [tool.make_cron_tool(crew)],
    time_zone=lambda crew, member: crew.store[Schedules].get_zone(member),
    on_run_end=firing.record_outcome,
    on_policy=task.apply_policy,
    task=task.run_schedules,
)
