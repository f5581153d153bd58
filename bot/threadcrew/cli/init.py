"""`threadcrew init`: a config and persona files to edit, and a systemd unit."""

import os
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path

import click

from threadcrew.config.errors import ConfigError

UNIT_TEMPLATE = """\
[Unit]
Description=threadcrew Discord bot
# Discord resets the token of a bot that logs in 1,000 times in a day. With the backoff below this limit is never
# reached; it stops a crash loop on systemd before 254, which has no RestartSteps.
StartLimitIntervalSec=1h
StartLimitBurst=30

[Service]
# The bot reads .env from this folder.
WorkingDirectory={folder}
Environment={home}
# systemd's own PATH lacks the folders where uv, npm and nvm put programs.
Environment={path}
ExecStart={program} run
ExecReload=kill -HUP $MAINPID
Restart=on-failure
RestartSec=5
RestartSteps=6
RestartMaxDelaySec=10min
# Exit 2 means that a token or key is missing, which no restart cures.
RestartPreventExitStatus=2
KillMode=mixed
# Lets the kernel cap the memory of each command.
Delegate=memory
TimeoutStopSec=15
UMask=0077

[Install]
WantedBy=default.target
"""


@click.command()
@click.option("--systemd", is_flag=True, help="Also write a systemd unit that keeps the bot running.")
@click.option(
    "--packages/--no-packages", default=None, help="Give the sandbox pandas, matplotlib and openpyxl. Unset: ask."
)
def init(systemd: bool, packages: bool | None) -> None:
    """Write a config and persona files to edit. Never overwrites a file."""
    from threadcrew.config.load.environment import CONFIG_NAME, find_home, read_environment

    try:
        home = find_home(env := read_environment())
        unit = _render_unit(home, Path.cwd()) if systemd else None
        if packages is None:
            packages = sys.stdin.isatty() and not (home / CONFIG_NAME).exists() and offer_packages()
        write_default_crew(home, packages=packages)
        if unit:
            _write_unless_exists(home / "threadcrew.service", unit)
    except ConfigError as error:
        raise click.ClickException(str(error)) from None
    except OSError as error:
        raise click.ClickException(f"Cannot write {error.filename or 'the files'}: {error.strerror}.") from None
    first = (
        "Next" if "DISCORD_BOT_TOKEN" in env else "Put DISCORD_BOT_TOKEN and a model key in .env in this folder, then"
    )
    click.echo(f"\n{first}:\n  threadcrew doctor")
    if systemd:
        click.echo(f"  systemctl --user enable --now {shlex.quote(str(home / 'threadcrew.service'))}")
        click.echo("  loginctl enable-linger  # keeps it running after you log out")
    else:
        click.echo("  threadcrew")


def offer_packages() -> bool:
    """Ask whether the sandbox shall have the packages for spreadsheets and charts."""
    click.echo("Agents can sum spreadsheets and draw charts if their sandbox has the Python packages for it.")
    return click.confirm("Have the bot install pandas, matplotlib and openpyxl (about 250 MB)?", default=True)


def write_default_crew(home: Path, *, packages: bool) -> None:
    """Write the built-in crew's config and personas into the home, with `sandbox.packages` set or commented out."""
    from threadcrew.config.load.agent_builder import BUILT_IN_CREW
    from threadcrew.config.load.environment import CONFIG_NAME
    from threadcrew.config.load.json_schema import SCHEMA_FILE

    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    home.chmod(0o700)
    if not (home / CONFIG_NAME).exists():  # an existing config's agents are not ours to give personas
        for persona in sorted(BUILT_IN_CREW.glob("*/*.md")):
            _write_unless_exists(
                home / "agents" / persona.parent.name / "workspace" / persona.name, persona.read_text("utf-8")
            )
    _write_unless_exists(home / SCHEMA_FILE.name, SCHEMA_FILE.read_text("utf-8"))
    config = (BUILT_IN_CREW / CONFIG_NAME).read_text("utf-8")
    _write_unless_exists(home / CONFIG_NAME, config.replace("// packages:", "packages:") if packages else config)


def _write_unless_exists(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # A new AGENTS.md would hide the operator's agents.md.
    if kept := next((other for other in path.parent.iterdir() if other.name.lower() == path.name.lower()), None):
        click.echo(f"Kept  {kept}")
        return
    with path.open("x", encoding="utf-8") as file:
        file.write(text)
    click.echo(f"Wrote {path}")


def _render_unit(home: Path, folder: Path) -> str:
    program = shutil.which("threadcrew", path=sysconfig.get_path("scripts")) or shutil.which("threadcrew")
    if not program:
        raise click.ClickException("Cannot find the threadcrew program. Put it on PATH, then try again.")
    if not f"{home}{folder}{program}".isprintable() or str(folder).endswith(("\\", " ")):
        raise click.ClickException("A systemd unit cannot name this folder. Run init from one with a plainer name.")
    # A relative entry would mean another folder to the service.
    searched = dict.fromkeys(each for each in os.get_exec_path() if Path(each).is_absolute() and each.isprintable())
    return UNIT_TEMPLATE.format(
        path=_quote_for_systemd(f"PATH={os.pathsep.join(searched)}"),
        folder=str(folder).replace("%", "%%"),
        home=_quote_for_systemd(f"THREADCREW_HOME={home}"),
        program=_quote_for_systemd(str(Path(program).absolute())),
    )


def _quote_for_systemd(word: str) -> str:
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'
