"""Plugs schedules into the engine."""

from threadcrew.engine.feature import Feature
from threadcrew.store.table_rules import Kept, OfMember, TableRule

from . import commands, firing, task, tool
from .tables import Schedules

FEATURE = Feature(
    name="schedules",
    tables=(
        TableRule("schedules", erase=OfMember("member"), expire=Kept("a schedule lasts until it ends or is removed")),
        TableRule("zones", erase=OfMember("member", guild=None), expire=Kept("a time zone lasts until it is changed")),
    ),
    commands=(commands,),
    help=commands.HELP,
    tools=lambda crew: [tool.make_cron_tool(crew)],
    time_zone=lambda crew, member: crew.store[Schedules].get_zone(member),
    on_run_end=firing.record_outcome,
    on_policy=task.apply_policy,
    task=task.run_schedules,
)
