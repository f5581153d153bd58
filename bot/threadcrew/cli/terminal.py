"""`threadcrew chat` and `threadcrew demo`."""

from pathlib import Path

import click


@click.command()
@click.option(
    "--config", type=click.Path(path_type=Path), help="The config file. Default: threadcrew.json5 in the home."
)
def chat(config: Path | None) -> None:
    """Talk to your agents in the terminal, with no Discord."""
    raise click.ClickException("chat is not in this build.")


@click.command()
def demo() -> None:
    """Try the crew on a scripted model, with no account."""
    raise click.ClickException("demo is not in this build.")
