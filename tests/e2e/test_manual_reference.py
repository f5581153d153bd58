"""Holds the manual to the commands and tools that the bot really has."""

import re
from pathlib import Path

from tests.rig import steps

ROOT = Path(__file__).parents[2]
SUBCOMMAND, CHAT_INPUT = 1, 1


def rows(*pages):
    """The code spans in the first two cells of each table row."""
    lines = [line for page in pages for line in (ROOT / "docs" / page).read_text().splitlines()]
    return [[re.findall("`(.*?)`", cell) for cell in line.split("|")[1:3]] for line in lines if line.startswith("| `")]


async def test_the_manual_lists_exactly_the_real_commands_options_and_tools(crew):
    crew.subagents["maxSpawnDepth"] = 2
    crew.config["tools"] = {"web": {"search": {"provider": "searxng", "baseUrl": crew.rest.url}}}
    (crew.home / "docs").mkdir()
    crew.config["memory"] = {"search": {"extraPaths": ["docs"]}}
    crew.config["repos"] = {"app": {"url": f"{crew.rest.url}/team/app.git", "publish": {"token": "the-write-token"}}}
    await crew.start(coder=steps("RESULT"))
    await crew.delegate("job")
    (prompt,) = await crew.calls("coder")

    (registered,) = [call.body for call in crew.rest.calls if call.method == "PUT" and call.path.endswith("/commands")]
    real = {}
    for command in (each for each in registered if each["type"] == CHAT_INPUT):
        leaves = [(f" {sub['name']}", sub) for sub in command["options"] if sub["type"] == SUBCOMMAND] or [
            ("", command)
        ]
        real |= {f"/{command['name']}{name}": [option["name"] for option in leaf["options"]] for name, leaf in leaves}
    documented = {names[0]: options for names, options in rows("commands.md") if names and names[0] in real}
    assert documented == real

    named = {name for names, _ in rows("agents.md") for name in names}
    (spawn,) = [tool["function"] for tool in prompt.body["tools"] if tool["function"]["name"] == "sessions_spawn"]
    assert named == prompt.tools | set(spawn["parameters"]["properties"]) | {"<server>__<tool>"}


def test_every_link_in_the_manual_leads_somewhere():
    for page in (*ROOT.glob("*.md"), ROOT / "benchmarks/README.md", *(ROOT / "docs").glob("*.md")):
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], page.name
