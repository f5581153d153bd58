"""One sitting of `chat` or `demo`: an engine on the terminal's surface, full-screen or as plain text."""

import asyncio
import os
import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from threadcrew.config.load.loader import LoadedConfig, built_in_settings
from threadcrew.config.sections.models import ModelSpec, Provider
from threadcrew.config.settings import Settings
from threadcrew.core.formatting import inline_code
from threadcrew.core.llm.models import Models
from threadcrew.terminal import scrollback, tour
from threadcrew.terminal.person import Person
from threadcrew.terminal.plain import Printer, converse
from threadcrew.terminal.scripted import HANDBOOK, MODEL, SUGGESTIONS, ScriptedModels
from threadcrew.terminal.surface import TerminalSurface, for_terminal

from .assembly import assembled
from .logs import start_logging

_PLAIN_PACE = 0.1


def chat(loaded: LoadedConfig, lines: list[str] | None) -> None:
    """Full-screen, unless there are `lines` to say."""
    settings = for_terminal(loaded.settings, loaded.settings.home / "terminal")
    start_logging(loaded.secrets)
    _run(_chat(settings, lines))


def demo(*, on_screen: bool) -> None:
    with TemporaryDirectory(prefix="crew-") as home:
        _run(_demo(demo_settings(Path(home)), on_screen))


def demo_settings(home: Path) -> Settings:
    never_called = Provider.model_construct(base_url="http://scripted.invalid", models=(ModelSpec(id="scripted"),))
    settings = built_in_settings(home, {"demo": never_called}, MODEL)
    agents = {name: replace(agent, documents=(HANDBOOK,)) for name, agent in settings.agents.items()}
    return for_terminal(replace(settings, agents=agents), home)


@asynccontextmanager
async def seated(settings: Settings, models: Models | None = None, *, plain: bool = False) -> AsyncIterator[Person]:
    surface = TerminalSurface(settings)
    async with assembled(settings, surface, models) as engine:
        with nullcontext() if plain else _errors_to(settings.home / "log"):
            engine.start()  # nothing is posted before the next await, by when the board is restored
            with scrollback.kept(surface.board, settings, engine.retention_cutoff()):
                person = Person(engine, surface)
                if plain:
                    Printer(surface.board, click.echo)
                yield person


async def _chat(settings: Settings, lines: list[str] | None) -> None:
    async with seated(settings, plain=lines is not None) as person:
        if lines is not None:
            await converse(person, lines)
            return
        agent = settings.agents[settings.default_agent]
        persona, log = inline_code(str(agent.workspace), 300), inline_code(str(settings.home / "log"), 300)
        welcome = f"Edits to the persona in {persona} apply at the next message. `/talk` picks another agent."
        person.board.note(person.channel, f"{welcome}\n-# The log is {log}")
        await _show(person, "threadcrew chat")


async def _demo(settings: Settings, on_screen: bool) -> None:
    async with seated(settings, ScriptedModels(1 if on_screen else _PLAIN_PACE), plain=not on_screen) as person:
        if on_screen:
            await _show(person, "demo · scripted model", with_tour=True)
            return
        await tour.play(person, pace=_PLAIN_PACE)
        person.board.note(person.channel, "Run `threadcrew demo` in a terminal to take part.")


async def _show(person: Person, label: str, *, with_tour: bool = False) -> None:
    from threadcrew.terminal.app import CrewApp

    async def opening(app: CrewApp) -> None:
        await tour.play(person, look_at=app.look_at)
        person.board.note(person.channel, f"**Your turn.**\n{SUGGESTIONS}")

    app = CrewApp(person, label, opening if with_tour else None)
    _on_signals(app.exit)
    await app.run_async()
    if app.return_code:
        raise click.ClickException("The screen broke. For chat, terminal/log in the home has the details.")


def _run(sitting: Awaitable[None]) -> None:
    async def main() -> None:
        task = asyncio.current_task()
        assert task
        _on_signals(task.cancel)
        await sitting

    with suppress(asyncio.CancelledError):
        asyncio.run(main())


def _on_signals(stop: Callable[[], object]) -> None:
    """Closing the terminal's window is an orderly exit too."""
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, stop)


@contextmanager
def _errors_to(path: Path) -> Iterator[None]:
    """By descriptor, since MCP servers inherit it and would write over the screen."""
    sys.stderr.flush()
    with path.open("w") as log, os.fdopen(os.dup(2), "w") as original:
        os.dup2(log.fileno(), 2)
        try:
            yield
        finally:
            sys.stderr.flush()
            os.dup2(original.fileno(), 2)
