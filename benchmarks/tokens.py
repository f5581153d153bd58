"""What a 30-step coding run and its follow-up send to the model, and what that would cost."""

import argparse
import asyncio
import itertools
import json
import tempfile
from pathlib import Path

from tests.rig import Prompt, Tool, World
from tests.rig.scripts import Reply

from . import contenders
from .coding import Script, write_project
from .figures import Figures, report
from .isolation import isolate

BYTES_PER_TOKEN = 4
USD_PER_MILLION = {"input": 3.0, "cache_write": 3.75, "cache_read": 0.30}  # Claude Sonnet 4.5's list prices
SCRIPTS = {"threadcrew": Script(), "nanobot": Script("read_file", "edit_file", "old_text", "new_text")}
PATIENCE_S = 300


def _launch(name: str, world: World, project: Path, options: argparse.Namespace) -> contenders.Launch:
    if name == "nanobot":
        return contenders.nanobot(world)
    agents = {"defaults": {"model": "rig/main"}, "list": [{"id": "main", "cwd": str(project)}]}
    tools = {"deny": ["read_output"]} if options.whole_outputs else {}
    command, env = contenders.threadcrew(world, agents=agents, tools=tools)
    return [options.command, *command[command.index("run") :]] if options.command else command, env


async def _work(world: World, request: str, steps: list[Tool | str]) -> list[Prompt]:
    first, left = len(world.model.prompts), iter(steps)

    def reply(prompt: Prompt) -> Reply:
        """A call without the tools asks for a summary."""
        return next(left) if "exec" in prompt.tools else "A note on the work so far. " * 60

    world.model.scripts["main"] = reply
    world.ask(world.member, world.general, request)
    await world.sees(str(steps[-1]), timeout=PATIENCE_S)
    return world.model.prompts[first:]


def _parts(prompt: Prompt) -> list[str]:
    """In the order in which a provider caches them."""
    return [json.dumps(part) for part in (prompt.body.get("tools", []), *prompt.body["messages"])]


def _shared_bytes(one: list[str], other: list[str]) -> int:
    same = itertools.takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False))
    return sum(len(part) for part, _ in same)


def _figures(prompts: list[Prompt]) -> Figures:
    """A cache that never expires serves the most whole messages with which any earlier call began."""
    calls = [_parts(prompt) for prompt in prompts]
    sizes = [sum(map(len, call)) for call in calls]
    hits = [max((_shared_bytes(call, other) for other in calls[:n]), default=0) for n, call in enumerate(calls)]
    sent, cached = sum(sizes), sum(hits)
    usd = {kind: price / BYTES_PER_TOKEN / 1e6 for kind, price in USD_PER_MILLION.items()}
    return {
        "calls": len(calls),
        "sent_kib": sent / 1024,
        "cached_share": cached / sent,
        "cache_breaks": sum(hit < before for hit, before in zip(hits[1:], sizes, strict=False)),
        "usd": cached * usd["cache_read"] + (sent - cached) * usd["cache_write"],
        "usd_without_cache": sent * usd["input"],
    }


async def measure(name: str, options: argparse.Namespace) -> Figures:
    with tempfile.TemporaryDirectory() as home:
        async with World(Path(home)) as world:
            write_project(project := world.home / "workspace")
            await world.launch(*_launch(name, world, project, options), timeout=PATIENCE_S)
            await asyncio.sleep(3)  # some bots drop what arrives just after they connect
            run = await _work(world, "The tests fail. Find out why and fix it.", SCRIPTS[name].run())
            follow_up = await _work(world, "Fix the coupons too.", SCRIPTS[name].follow_up())
    # A bot whose tools only refused would send very little.
    assert "FAILED (failures=1)" in "".join(run[-1].results[-2:]), "the run's edits or tests did not work"
    assert "\nOK" in follow_up[-1].results[-1], "the follow-up's edit or tests did not work"
    return {"name": name, **_figures(run + follow_up), "follow_up_kib": _figures(follow_up)["sent_kib"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="name", help=f"of {', '.join(SCRIPTS)}; by default all installed")
    parser.add_argument("--command", help="the `threadcrew` program of another version, to measure in place of this")
    parser.add_argument("--whole-outputs", action="store_true", help="keep old outputs from shrinking")
    options = parser.parse_args()
    installed = [name for name in SCRIPTS if name == "threadcrew" or (contenders.PEERS / name).exists()]
    if missing := [name for name in options.names if name not in installed]:
        parser.error(f"unknown, or not in {contenders.PEERS} (see benchmarks/install-peers): {' '.join(missing)}")
    if (names := options.names or installed) != ["threadcrew"]:
        isolate()
    for name in names:
        report(asyncio.run(measure(name, options)))


if __name__ == "__main__":
    main()
