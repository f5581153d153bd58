"""`threadcrew chat` and `threadcrew demo`: talk to the crew in the terminal, with no Discord."""

import sys
from pathlib import Path

import click

from .output import EXIT_NO_RESTART, config_option, explain_errors


@click.command()
@config_option
def chat(config: Path | None) -> None:
    """Talk to your agents in the terminal, with no Discord.

    Piped in, each line is a message or a command, and the answers are plain text.
    """
    from threadcrew.config.load.environment import read_environment

    from .config_file import load_config
    from .terminal_chat import run_chat

    with explain_errors(EXIT_NO_RESTART):
        loaded = load_config(config, read_environment(), need_token=False)
        run_chat(loaded, None if _has_terminal() else _read_piped_lines())


@click.command()
def demo() -> None:
    """Try the crew on a scripted model, with no account."""
    from .terminal_chat import run_demo

    with explain_errors(EXIT_NO_RESTART):
        run_demo(on_screen=_has_terminal())


def _has_terminal() -> bool:
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout))


def _read_piped_lines() -> list[str]:
    text = sys.stdin.buffer.read().decode("utf-8-sig", "replace") if sys.stdin and not sys.stdin.isatty() else ""
    if not text.strip():
        raise click.UsageError("chat needs a terminal, or messages piped in: echo 'Hello' | threadcrew chat")
    return text.split("\n")
