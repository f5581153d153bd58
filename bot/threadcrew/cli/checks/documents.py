"""The documents that agents search, and their index."""

from collections.abc import Iterator

from threadcrew.config.settings import Settings
from threadcrew.core.formatting import pluralize
from threadcrew.search.index import NoIndex, find_changes, index_path, open_index
from threadcrew.search.sources import SUFFIXES, list_files, source_key

from .finding import Finding, note, ok, warning

_MOST_PROBLEMS = 10
_UPDATE = "The bot sees to that as it runs, and so does `threadcrew memory search QUERY`."


def check_documents(settings: Settings) -> Iterator[Finding]:
    """Only reads."""
    if not settings.documents:
        guilds = (guild for account in settings.accounts.values() for guild in account.guilds.values())
        if any(channel.helpdesk for guild in guilds for channel in guild.channels.values()):
            yield warning("documents: A help desk has none to answer from.", "List them in memory.search.extraPaths.")
        return
    for source in settings.documents:
        if not source.path.exists():
            yield warning(f"documents: {source.path} does not exist.", "Correct memory.search.extraPaths.")
        elif not any(list_files(source, settings.home)):
            remedy = f"Check its pattern and its permissions. These are read: {' '.join(SUFFIXES)}."
            yield warning(f"documents: {source.path} holds nothing to index.", remedy)
    paths = {source_key(source): source.path for source in settings.documents}
    try:
        with open_index(settings.home) as index:
            due = find_changes(index, settings.documents, settings.home)
            ((count,),) = index.execute("SELECT count(*) FROM documents WHERE problem = ''")
            problems = index.execute("SELECT source, name, problem FROM documents WHERE problem != ''").fetchall()
    except NoIndex:
        yield note("documents: The index is not built yet.", _UPDATE)
        return
    holds = f"documents: The index holds {pluralize(count, 'file')}"
    if due:
        yield note(f"{holds}, and is behind: {len(due.fresh)} to read, {len(due.outdated)} to drop.", _UPDATE)
    else:
        yield ok(f"{holds} in {index_path(settings.home).stat().st_size / 2**20:,.1f} MiB, and is up to date.")
    for key, name, problem in [row for row in problems if row[0] in paths][:_MOST_PROBLEMS]:
        yield warning(f"documents: {paths[key] / name} is left out. {problem}", "Mend the file, or move it away.")
