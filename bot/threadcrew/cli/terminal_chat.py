"""Runs `chat` or `demo`: an engine on the terminal's surface, full-screen or as plain text."""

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
from threadcrew.core.i18n import ENGLISH, _, use_locale
from threadcrew.core.llm.models import Models
from threadcrew.terminal.demo import HANDBOOK, MODEL, SUGGESTIONS, ScriptedModels, play_tour
from threadcrew.terminal.plain_text import PlainPrinter, submit_lines
from threadcrew.terminal.scrollback import Scrollback, persist_scrollback
from threadcrew.terminal.surface import TerminalSurface, terminal_settings
from threadcrew.terminal.user import TerminalUser

from .assembly import open_engine
from .log_setup import start_logging
from .own_spend import CHAT_HOME

_PLAIN_PACE = 0.1


def run_chat(loaded: LoadedConfig, lines: list[str] | None) -> None:
    """Run `threadcrew chat`: full-screen, or as plain text if there are `lines` to send."""
    settings = terminal_settings(loaded.settings, loaded.settings.home / CHAT_HOME)
    start_logging(loaded.secrets)
    with use_locale(settings.locale or ENGLISH):
        run_until_signal(_chat_session(settings, lines))


def run_demo(*, on_screen: bool) -> None:
    """Run `threadcrew demo` in a temporary home, in the system's language."""
    locale = next(filter(None, map(os.environ.get, ("LC_ALL", "LC_MESSAGES", "LANG"))), ENGLISH)
    with TemporaryDirectory(prefix="crew-") as home, use_locale(locale):
        run_until_signal(_demo_session(replace(demo_settings(Path(home)), locale=locale), on_screen))


def demo_settings(home: Path) -> Settings:
    """Return the settings of the built-in crew on the scripted model, with the demo's handbook."""
    never_called = Provider.model_construct(base_url="http://scripted.invalid", models=(ModelSpec(id="scripted"),))
    settings = built_in_settings(home, {"demo": never_called}, MODEL)
    agents = {name: replace(agent, documents=(HANDBOOK,)) for name, agent in settings.agents.items()}
    return terminal_settings(replace(settings, agents=agents), home)


@asynccontextmanager
async def open_terminal_chat(
    settings: Settings, models: Models | None = None, *, plain: bool = False
) -> AsyncIterator[TerminalUser]:
    """Start an engine on the terminal's surface, restore the scrollback, and yield the user."""
    surface = TerminalSurface(settings)
    async with open_engine(settings, surface, models, install_packages=True) as engine:
        with nullcontext() if plain else _redirect_stderr(settings.home / "log"):
            engine.start()  # nothing is posted before the next await, by when the scrollback is restored
            with persist_scrollback(surface.scrollback, settings, engine.retention_cutoff()):
                async with _print_as_text(surface.scrollback) if plain else nullcontext():
                    yield TerminalUser(engine, surface)


@asynccontextmanager
async def _print_as_text(scrollback: Scrollback) -> AsyncIterator[None]:
    """Print what is posted. If a write fails, as after `| head`, end the block with its error.

    Left to the engine, that error would be an outage, and the post would be tried again for ever.
    """
    failures: list[OSError] = []

    def write(text: str) -> None:
        try:
            click.echo(text)
        except OSError as error:
            if not failures:
                deadline.reschedule(0)
            failures.append(error)

    try:
        async with asyncio.timeout(None) as deadline:
            printer = PlainPrinter(scrollback, write)
            try:
                yield
            finally:
                printer.close()
    finally:
        if failures:
            raise failures[0]


async def _chat_session(settings: Settings, lines: list[str] | None) -> None:
    async with open_terminal_chat(settings, plain=lines is not None) as user:
        if lines is not None:
            await submit_lines(user, lines)
            return
        agent = settings.agents[settings.default_agent]
        persona, log = inline_code(str(agent.workspace), 300), inline_code(str(settings.home / "log"), 300)
        welcome = f"Edits to the persona in {persona} apply at the next message. `/talk` picks another agent."
        user.scrollback.add_note(user.channel, f"{welcome}\n-# The log is {log}")
        await _run_app(user, "threadcrew chat")


async def _demo_session(settings: Settings, on_screen: bool) -> None:
    async with open_terminal_chat(
        settings, ScriptedModels(1 if on_screen else _PLAIN_PACE), plain=not on_screen
    ) as user:
        if on_screen:
            await _run_app(user, _("demo · scripted model"), with_tour=True)
            return
        await play_tour(user, pace=_PLAIN_PACE)
        user.scrollback.add_note(user.channel, _("Run `threadcrew demo` in a terminal to take part."))


async def _run_app(user: TerminalUser, label: str, *, with_tour: bool = False) -> None:
    from threadcrew.terminal.app import CrewApp

    async def play_intro(app: CrewApp) -> None:
        await play_tour(user, show_room=app.show_room)
        user.scrollback.add_note(user.channel, _("**Your turn.**\n{suggestions}", suggestions=SUGGESTIONS))

    app = CrewApp(user, label, play_intro if with_tour else None)
    _call_on_stop_signals(app.exit)
    await app.run_async()
    if app.return_code:
        raise click.ClickException("The screen broke. For chat, terminal/log in the home has the details.")


def run_until_signal(session: Awaitable[None]) -> None:
    async def main() -> None:
        task = asyncio.current_task()
        assert task
        with suppress(RuntimeError):  # only the main thread gets signals
            _call_on_stop_signals(task.cancel)
        await session

    with suppress(asyncio.CancelledError):
        asyncio.run(main())


def _call_on_stop_signals(stop: Callable[[], object]) -> None:
    """Call `stop` on SIGTERM, SIGINT and SIGHUP. Closing the terminal's window is an orderly exit too."""
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, stop)


@contextmanager
def _redirect_stderr(path: Path) -> Iterator[None]:
    """Send standard error to a file.

    This is done by descriptor, since MCP servers inherit it and would write over the screen.
    """
    sys.stderr.flush()
    with path.open("w") as log, os.fdopen(os.dup(2), "w") as original:
        os.dup2(log.fileno(), 2)
        try:
            yield
        finally:
            sys.stderr.flush()
            os.dup2(original.fileno(), 2)
