"""Plugs teaching into the engine."""

from threadcrew.core.chat.people import Member, Place
from threadcrew.engine.crew import Crew
from threadcrew.engine.feature import Feature
from threadcrew.store.table_rules import Kept, TableRule

from . import commands, footer, search
from .tables import TaughtPairs


async def _export_pairs(crew: Crew, member: Member, here: Place) -> list[object]:
    """List the member's own part of each pair: all that they taught, or the side that they had written."""
    found: list[object] = []
    for pair in crew.store[TaughtPairs].list_with_words_of(member.id):
        own = {"answer" if each.id == pair.message else "question" for each in pair.sources if each.member == member.id}
        names = ("question", "answer") if pair.teacher == member.id else sorted(own)
        found.append({"id": pair.id, "link": pair.link} | {name: getattr(pair, name) for name in names})
    return found


FEATURE = Feature(
    name="teaching",
    tables=(
        TableRule(
            "taught",
            erase=Kept("a pair goes by its sources"),
            expire=Kept("a pair lasts until it is erased"),
            export=_export_pairs,
        ),
    ),
    sourced_tables=(TaughtPairs,),
    commands=(commands,),
    help=commands.describe_help,
    search=search.search_taught,
    decorate=footer.name_cited_pairs,
)
