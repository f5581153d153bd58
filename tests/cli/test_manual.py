"""The manual describes the real commands and options."""

import re
from pathlib import Path

import click
import pytest

from threadcrew.cli import main

ROOT = Path(__file__).parents[2]
CONTEXT = click.Context(main)


def options_of(command):
    own = {flag for parameter in command.params for flag in parameter.opts if flag[0] == "-"}
    return own.union(*map(options_of, getattr(command, "commands", {}).values()))


OPTIONS = {name: options_of(main.get_command(CONTEXT, name)) for name in main.list_commands(CONTEXT)}


def test_the_table_of_commands_has_every_command_and_option_and_no_other():
    rows = re.findall(r"^\| `threadcrew (\w+)([^`]*)`", (ROOT / "docs/commands.md").read_text(), re.M)
    assert {name: set(re.findall(r"--[\w-]+", rest)) for name, rest in rows} == OPTIONS


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_every_command_line_in_the_manual_would_be_understood(page):
    text = page.read_text()
    blocks = "".join(re.findall(r"^```(?:sh|bash|console)\n(.*?)^```", text, re.M | re.S))
    lines = re.findall(r"`(?:uv run )?threadcrew ([a-z]+)([^`]*)`", text)
    lines += re.findall(r"^(?:\$ )?(?:uv run )?threadcrew ([a-z]+)([^#|\n]*)", blocks, re.M)
    for name, rest in lines:
        assert set(re.findall(r"--[\w-]+", rest)) <= OPTIONS[name] | {"--help"}, name + rest
