"""`threadcrew doctor`: runs the checks and prints their findings."""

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

from .checks.finding import Finding, Level, error
from .log_setup import Redactor
from .output import config_option, explain_errors

if TYPE_CHECKING:
    from threadcrew.config.load.loader import LoadedConfig
    from threadcrew.config.settings import Settings


def _parse_id(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) < 2**63):
        raise ValueError(f"{text!r} is not an id. Copy it in Discord's developer mode.")
    return int(text)


@click.command()
@config_option
@click.option("--offline", is_flag=True, help="Check only the config and the agents' files. Needs no secrets.")
@click.option("--live", is_flag=True, help="Do the main job for real: post in --channel, and call each model twice.")
@click.option("--member", type=_parse_id, metavar="ID", help="Explain what they may do in --channel.")
@click.option("--channel", type=_parse_id, metavar="ID", help="The channel for --live or --member.")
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
        report.print_heading("Live check" if live else "Config")
    with explain_errors():
        if loaded := _load_config(config, report, offline=offline, need_model=not member):
            report.redact = Redactor(loaded.secrets)
            if member and not report.counts[Level.ERROR]:
                from .checks.member_check import explain_member

                asyncio.run(explain_member(loaded, str(member), str(channel), report.print_section))
            elif not channel:
                _run_checks(loaded, report, offline=offline)
            elif not report.counts[Level.ERROR]:
                from .checks.live_check import check_live

                check_live(
                    loaded.settings,
                    str(channel),
                    report.print_heading,
                    lambda finding: report.print_findings([finding]),
                )
    errors, warnings = report.counts[Level.ERROR], report.counts[Level.WARNING]
    click.echo(f"\n{pluralize(errors, 'error')}, {pluralize(warnings, 'warning')}.")
    raise SystemExit(1 if errors else 0)


class _Report:
    """Prints findings under headings, and counts them by level."""

    def __init__(self) -> None:
        self.redact = Redactor(())
        self.counts: Counter[Level] = Counter()

    def print_heading(self, title: str) -> None:
        click.secho(f"\n{title}" if self.counts else title, bold=True)

    def print_section(self, title: str, findings: Iterable[Finding]) -> None:
        self.print_heading(title)
        self.print_findings(findings)

    def print_findings(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            self.counts[finding.level] += 1
            finding.show(self.redact)


def _load_config(config: Path | None, report: _Report, *, offline: bool, need_model: bool) -> "LoadedConfig | None":
    from threadcrew.config.load.environment import read_environment

    from .config_file import load_config

    try:
        env = read_environment()
        try:
            return load_config(config, env, need_token=not offline, need_model=need_model and not offline)
        except MissingSetup as missing:  # the rest can still be checked
            report.print_findings([error(str(missing), "Or run `threadcrew` in a terminal, which asks for them.")])
            loaded = load_config(config, env, need_token=False, need_model=False)
            return replace(loaded, notes=tuple(note for note in loaded.notes if note.key != "environment"))
    except ConfigError as exc:
        report.print_findings(
            [error(str(exc), "Correct that, then run `threadcrew doctor` again for the other checks.")]
        )
        return None


def _run_checks(loaded: "LoadedConfig", report: _Report, *, offline: bool) -> None:
    from .checks.local_files import check_config, check_documents

    report.print_findings(check_config(loaded))
    report.print_findings(check_documents(loaded.settings))
    if not offline:
        asyncio.run(_run_online_checks(loaded.settings, report))


async def _run_online_checks(settings: "Settings", report: _Report) -> None:
    from .checks.discord_setup import check_accounts
    from .checks.local_files import check_home
    from .checks.model_providers import check_models
    from .checks.proxy_routes import check_proxy
    from .checks.tool_backends import check_tools

    if routes := check_proxy(settings):
        report.print_heading("Proxy")
        report.print_findings(routes)
    checks = {"Discord": check_accounts, "Models": check_models, "Tools": check_tools, "Home": check_home}
    for title, check in checks.items():
        report.print_heading(title)
        async for finding in check(settings):
            report.print_findings([finding])
