"""What one model call costs this process: `python -m tests.providers.measure_overhead`. Linux only."""

import asyncio
import resource
import sys
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

from tests.providers.caller import READ, Caller
from tests.providers.fake_provider import FakeProvider
from tests.providers.scripted_streams import CHAT, STREAMS, ScriptedAnswer
from threadcrew.core.llm.transcript import Message

THROUGH_SDK = "openai-completions through pydantic-ai"
TOOLS = tuple(replace(READ, name=f"tool_{number}", description="Does a thing. " * 15) for number in range(12))
TURNS = [Message("assistant" if number % 2 else "user", "Some words. " * 40) for number in range(9)]


def use_the_sdk():
    """Swaps the lean path for pydantic-ai's, over the same connections."""
    from openai import AsyncOpenAI
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    from threadcrew.providers import model_client, sdk_format
    from threadcrew.providers.sdk_format import make_http_client

    def open_wire_format(endpoint, connections):
        http = make_http_client(endpoint.provider, connections)
        openai = AsyncOpenAI(api_key="-", base_url=endpoint.provider.base_url, http_client=http)
        profile = {"json_schema_transformer": None}
        return sdk_format.SdkFormat(
            OpenAIChatModel("one", provider=OpenAIProvider(openai_client=openai), profile=profile), {}
        )

    model_client.ChatCompletionsFormat = open_wire_format


async def measure(path, url):
    started = time.process_time()
    if path == THROUGH_SDK:
        use_the_sdk()
    caller = Caller(SimpleNamespace(url=url), CHAT if path == THROUGH_SDK else path)
    await caller.complete(*TURNS, tools=TOOLS)
    first, started = time.process_time() - started, time.process_time()
    for _ in range(300):
        await caller.complete(*TURNS, tools=TOOLS)
    each, memory, started = (time.process_time() - started) / 300, peak_mib(), time.process_time()
    await asyncio.gather(*(caller.complete(*TURNS, tools=TOOLS) for _ in range(1000)))
    crowded = (time.process_time() - started) / 1000
    print(
        f"{path}: first call {first * 1000:.0f} ms, then {each * 1000:.2f} ms each in {memory} MiB; "
        f"1,000 at once {crowded * 1000:.2f} ms each in {peak_mib()} MiB, {len(caller.waits)} retries"
    )
    await caller.client.close()


def peak_mib():
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) // 1024


async def compare():
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    async with FakeProvider() as server:
        server.replies = [ScriptedAnswer(("word ",) * 20)]
        for path in (THROUGH_SDK, *STREAMS):
            process = await asyncio.create_subprocess_exec(sys.executable, "-m", __spec__.name, path, server.url)
            await process.wait()
            server.seen.clear()


if __name__ == "__main__":
    asyncio.run(measure(*sys.argv[1:]) if sys.argv[1:] else compare())
