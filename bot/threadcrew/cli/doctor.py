"""`threadcrew doctor`."""

import asyncio
import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from threadcrew.config.errors import ConfigError, MissingSetup
from threadcrew.core.formatting import pluralize

from .boundary import config_option, explained
from .checks.finding import Finding, Level, error
from .logs import Redactor

if TYPE_CHECKING:
    from threadcrew.config.load.loader import LoadedConfig
    from threadcrew.config.settings import Settings


def _id(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) < 2**63):
        raise ValueError(f"{text!r} is not an id. Copy it in Discord's developer mode.")
    return int(text)


@click.command()
@config_option
@click.option("--offline", is_flag=True, help="Check only the config and the agents' files. Needs no secrets.")
@click.option("--live", is_flag=True, help="Do the main job for real: post in --channel, and call each model twice.")
@click.option("--member", type=_id, metavar="ID", help="Explain what they may do in --channel.")
@click.option("--channel", type=_id, metavar="ID", help="The channel for --live or --member.")
def doctor(config: Path | None, offline: bool, live: bool, member: int | None, channel: int | None) -> None:
    """Check the config, Discord, the models and the sandbox.

    Each finding comes with its remedy. It exits 1 on an error. Without --live it spends nothing, and is safe while
    the bot runs.
    """
    if live + bool(member) != bool(channel) or (channel and offline):
        raise click.UsageError("--channel ID goes with either --live or --member ID, and not with --offline.")
    logging.getLogger().addHandler(logging.NullHandler())  # what matters of the log becomes a finding
    report = _Report()
    if not member:
        report.heading("Live check" if live else "Config")
    with explained():
        if loaded := _load(config, report, offline=offline, need_model=not member):
            report.redact = Redactor(loaded.secrets)
            if member and not report.counts[Level.ERROR]:
                from .checks.member.member import explain

                asyncio.run(explain(loaded, str(member), str(channel), report.section))
            elif not channel:
                _check(loaded, report, offline=offline)
            elif not report.counts[Level.ERROR]:
                from .checks.live.live import check_live

                check_live(loaded.settings, str(channel), report.heading, lambda finding: report.add([finding]))
    errors, warnings = report.counts[Level.ERROR], report.counts[Level.WARNING]
    click.echo(f"\n{pluralize(errors, 'error')}, {pluralize(warnings, 'warning')}.")
    raise SystemExit(1 if errors else 0)


class _Report:
    def __init__(self) -> None:
        self.redact = Redactor(())
        self.counts: Counter[Level] = Counter()

    def heading(self, title: str) -> None:
        click.secho(f"\n{title}" if self.counts else title, bold=True)

    def section(self, title: str, findings: Iterable[Finding]) -> None:
        self.heading(title)
        self.add(findings)

    def add(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            self.counts[finding.level] += 1
            finding.show(self.redact)


def _load(config: Path | None, report: _Report, *, offline: bool, need_model: bool) -> "LoadedConfig | None":
    from threadcrew.config.load.environment import read_environment
    from threadcrew.config.load.loader import load_config

    try:
        env = read_environment()
        try:
            return load_config(config, env, need_token=not offline, need_model=need_model and not offline)
        except MissingSetup as lack:  # the rest can still be checked
            report.add([error(str(lack), "Or run `threadcrew` in a terminal, which asks for them.")])
            loaded = load_config(config, env, need_token=False, need_model=False)
            return replace(loaded, notes=tuple(note for note in loaded.notes if note.key != "environment"))
    except ConfigError as trouble:
        report.add([error(str(trouble), "Correct that, then run `threadcrew doctor` again for the other checks.")])
        return None


def _check(loaded: "LoadedConfig", report: _Report, *, offline: bool) -> None:
    from .checks.documents import check_documents
    from .checks.files import check_config

    report.add(check_config(loaded))
    report.add(check_documents(loaded.settings))
    if not offline:
        asyncio.run(_check_surroundings(loaded.settings, report))


async def _check_surroundings(settings: "Settings", report: _Report) -> None:
    from .checks.accounts import check_accounts
    from .checks.files import check_home
    from .checks.models import check_models
    from .checks.proxy import check_proxy
    from .checks.tools import check_tools

    if ways := check_proxy(settings):
        report.heading("Proxy")
        report.add(ways)
    checks = {"Discord": check_accounts, "Models": check_models, "Tools": check_tools, "Home": check_home}
    for title, check in checks.items():
        report.heading(title)
        async for finding in check(settings):
            report.add([finding])
