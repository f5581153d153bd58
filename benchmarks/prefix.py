"""Whether providers can cache the prompt: how much of it stays the same between turns, and Anthropic's marks."""

import asyncio
import itertools
import json
import tempfile
from pathlib import Path

from aiohttp import web
from aiohttp.test_utils import RawTestServer

from tests.rig import Crew, Gate, spawn, steps
from tests.rig.api import Json

from .figures import Figures, report

TURNS = 6


async def _chat_completions(crew: Crew) -> Figures:
    """Two members take turns while a child starts, runs and ends. Each is shown their own steps, so has a prefix."""
    gate = Gate("The child's result.")
    await crew.start(main=steps("Hello.", spawn("job"), "Noted."), coder=gate)
    histories: dict[str, list[list[Json]]] = {crew.member: [], crew.other: []}
    for turn in range(TURNS):
        if turn == TURNS - 2:
            gate.open()
        asker, before = crew.other if turn % 2 else crew.member, len(crew.model.of("main"))
        crew.ask(asker, crew.general, f"message {turn}")
        await crew.quiet()
        histories[asker] += [prompt.body["messages"] for prompt in crew.model.of("main")[before:]]
    prompts = crew.model.of("main")
    pairs = [pair for history in histories.values() for pair in itertools.pairwise(history)]
    return {
        "calls": len(prompts),
        "system_prompts": len({prompt.system for prompt in prompts}),
        "tool_lists": len({json.dumps(prompt.body["tools"]) for prompt in prompts}),
        "messages_rewritten_max": max(_rewritten(*pair) for pair in pairs),
    }


def _rewritten(earlier: list[Json], later: list[Json]) -> int:
    """How many messages at the end of one call are not at the same place in the next."""
    kept = itertools.takewhile(lambda pair: pair[0] == pair[1], zip(earlier, later, strict=False))
    return len(earlier) - len(list(kept))


async def _anthropic(crew: Crew) -> Figures:
    """Only the request matters here, so the server refuses it."""
    bodies = []

    async def record(request: web.BaseRequest) -> web.Response:
        bodies.append(await request.json())
        return web.json_response({"type": "error", "error": {"type": "not_found_error", "message": ""}}, status=404)

    async with RawTestServer(record) as server:
        crew.config["models"]["providers"]["rig"] |= {"api": "anthropic-messages", "baseUrl": str(server.make_url(""))}
        await crew.restart()
        crew.ask(crew.member, crew.general, "and now?")
        body = (await crew.until(lambda: bodies, what="a call to Anthropic's API"))[0]
    return {"anthropic_cache_marks": [key for key, part in body.items() if "cache_control" in json.dumps({key: part})]}


async def measure() -> Figures:
    with tempfile.TemporaryDirectory() as home:
        async with Crew(Path(home)) as crew:
            return await _chat_completions(crew) | await _anthropic(crew)


if __name__ == "__main__":
    report(asyncio.run(measure()))
