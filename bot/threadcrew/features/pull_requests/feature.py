"""Plugs pull requests into the engine."""

from threadcrew.core.i18n import _
from threadcrew.engine.background_work import WorkSteps
from threadcrew.engine.crew import Crew
from threadcrew.engine.feature import Feature
from threadcrew.store.erasure import BATCH_ROWS, Erasure
from threadcrew.store.table_rules import Kept, TableRule

from . import commands, publishing, tool
from .tables import Publications


def _erase_publications(crew: Crew, erasure: Erasure) -> WorkSteps:
    """Stop the pending publications that the member asked for or approved. Their rows go with their patch."""
    for publication in crew.store[Publications].pending():
        runs = [run for run in publishing.list_runs(crew, publication) if erasure.guild in (None, run.guild)]
        people = {run.member for run in runs}
        if runs and publication.approver and erasure.member in {*people, publication.approver.id}:
            publishing.stop_publication(crew, publication, _("Data that it needs is being erased."))
    yield from _delete_unapproved(crew)


def _delete_unapproved(crew: Crew, cutoff: float = 0) -> WorkSteps:
    while crew.store[Publications].delete_unapproved(BATCH_ROWS):
        yield


FEATURE = Feature(
    name="pull_requests",
    tables=(
        TableRule(
            "publications",
            erase=_erase_publications,
            expire=_delete_unapproved,
            export=Kept("a pull request is on its forge"),
        ),
    ),
    commands=(commands,),
    help=commands.describe_help,
    tools=lambda crew: [tool.make_publish_tool(crew)],
    decorate=commands.add_buttons,
    stop=publishing.stop_unpushed,
    on_policy=publishing.recheck_approvals,
    task=publishing.supervise_tasks,
)
