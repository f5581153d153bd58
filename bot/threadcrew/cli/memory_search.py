"""`threadcrew memory search`: shows what an agent finds in its documents."""

import asyncio
import json
import sqlite3
from pathlib import Path

import click

from threadcrew.config.errors import suggest_choice

from .output import CommandError, config_option, escape_controls, explain_errors


@click.group()
def memory() -> None:
    """Search the documents as an agent does."""


@memory.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.argument("query", nargs=-1, required=True)
@click.option("--agent", "agent_id", metavar="ID", help="Whose documents. Default: the default agent's.")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON array, for programs.")
@config_option
def search(query: tuple[str, ...], agent_id: str | None, as_json: bool, config: Path | None) -> None:
    """Show what an agent finds for QUERY.

    It brings the index up to date first, needs no token or key, and is safe while the bot runs. Memories are left
    out: each has its own audience.
    """
    from threadcrew.config.load.environment import read_environment
    from threadcrew.search import indexer, retrieval
    from threadcrew.search.index import NoIndex, index_path
    from threadcrew.search.retrieval import SearchResults

    from .config_file import load_config

    with explain_errors():
        settings = load_config(config, read_environment(), need_token=False, need_model=False).settings
        name = (agent_id or settings.default_agent).strip().lower()
        agent = next((agent for agent in settings.agents.values() if name in (agent.id, *agent.aliases)), None)
        if agent is None:
            raise CommandError(f'There is no agent "{name}". {suggest_choice(name, settings.agents)}')
        if not agent.documents:
            remedy = "List them in memory.search.extraPaths." if agent.memory_group else "Its memory.enabled is false."
            raise CommandError(f"The agent {agent.id} has no documents. {remedy}")
        for root in agent.documents:
            if not root.path.exists():
                click.echo(escape_controls(f"{root.path} does not exist. Correct memory.search.extraPaths."), err=True)
        try:
            asyncio.run(indexer.update_index(settings.home, settings.documents))
            hits = retrieval.search_documents(settings.home, agent.documents, " ".join(query), None)
        except NoIndex:
            raise CommandError("The index was damaged, and is gone. Run this again to rebuild it.") from None
        except sqlite3.Error as error:
            raise CommandError(f"Cannot use {index_path(settings.home)}: {error}.") from None
    rows = [
        {"path": hit.path, "startLine": hit.first, "endLine": hit.last, "heading": hit.heading, "url": hit.url or None}
        | {"text": hit.text}
        for hit in hits
    ]
    click.echo(json.dumps(rows, ensure_ascii=False) if as_json else escape_controls(SearchResults(hits).render()))
