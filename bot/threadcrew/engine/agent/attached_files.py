"""Keeps the files that a run has attached up to date with its working directory."""

from threadcrew.core.agent.tools import RunContext
from threadcrew.core.chat.posts import File
from threadcrew.core.errors import Forbidden, Refusal
from threadcrew.core.files.workdir import FileTooLarge
from threadcrew.core.i18n import _
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy import disk_space
from threadcrew.engine.posts.result_files import attach_files


async def refresh_attached_files(crew: Crew, ctx: RunContext) -> None:
    """Attach again each file that has changed since `attach`.

    One that is gone stays as it was attached, and one that the run may no longer read is not sent. Nor is one
    that an earlier run attached and that is gone: it may have been erased, and with it the record of who may see it.
    """
    files = crew.store.files
    for file in files.list_attached(ctx.run.session, ctx.run.id):
        try:
            if (data := await ctx.workdir.read(file.origin)) != await files.read(file.id):
                await _attach_again(crew, ctx, file, data)
        except Forbidden:
            closed = _("This conversation holds files that may not be shown here. Start a new run instead.")
            _hold_back(crew, ctx, file, closed)
        except FileTooLarge:
            with ctx.transaction_if_running() as run:
                note = _("⚠️ An attached file lacks its latest changes, as it has grown too large to send.")
                crew.store.footnotes.add(run, note)
        except Refusal:
            if files.is_unchecked(file.id):
                _hold_back(crew, ctx, file, _("⚠️ A file that was attached earlier is no longer there."))
        if files.is_unchecked(file.id):
            with ctx.transaction_if_running() as run:
                files.move(file.id, run.id)


def _hold_back(crew: Crew, ctx: RunContext, file: File, why: str) -> None:
    with ctx.transaction_if_running() as run:
        crew.store.files.detach(run.session, run.id, file.name)
        crew.store.footnotes.add(run, why)


async def _attach_again(crew: Crew, ctx: RunContext, file: File, data: bytes) -> None:
    if await disk_space.make_room(crew, ctx.run.member, len(data)):
        with ctx.transaction_if_running() as run:
            note = _("⚠️ An attached file lacks its latest changes, as the bot's disk is nearly full.")
            crew.store.footnotes.add(run, note)
        return
    async with crew.store.files.stage([data]) as contents:
        with ctx.transaction_if_running() as run:
            attach_files(crew, run, [file], contents)
