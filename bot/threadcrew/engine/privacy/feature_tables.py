"""The rules of the tables of schedules and pull requests."""

from threadcrew.engine.background_work import WorkSteps
from threadcrew.engine.crew import Crew
from threadcrew.engine.schedules.keeping import ScheduleKeeper
from threadcrew.store.erasure import BATCH_ROWS, Erasure
from threadcrew.store.table_rules import Kept, OfMember, TableRule


def _erase_schedules(crew: Crew, erasure: Erasure) -> WorkSteps:
    while ScheduleKeeper(crew).forget(erasure.member, erasure.guild, BATCH_ROWS):
        yield


FEATURE_TABLES: tuple[TableRule[Crew], ...] = (
    TableRule("schedules", erase=_erase_schedules, expire=Kept("a schedule lasts until it ends or is removed")),
    TableRule("zones", erase=OfMember("member", guild=None), expire=Kept("a time zone lasts until it is changed")),
)
