import contextlib
from types import SimpleNamespace

import pytest
from aiohttp import web

from tests.workdirs.support import FakeMemo, make_agent
from threadcrew.config.settings import Settings
from threadcrew.tools.builtin import builtin_tools
from threadcrew.workdirs.local import LocalWorkdirs


class ToolRunner:
    """Calls the real tools on a real directory, and stands in for the run that would call them."""

    def __init__(self, folder):
        self.folder, self.agent = folder, make_agent(folder)
        self.workdir = LocalWorkdirs(folder / "home/work", {}).open("s", self.agent, FakeMemo(), sandboxed=False)
        self.session = SimpleNamespace(sandboxed=False, depth=1, model=None)
        self.request = SimpleNamespace(member=SimpleNamespace(id="ann"))
        self.model, self.meter = self.agent.model, None
        self.approved = []
        self.call = SimpleNamespace(require_approval=self.approved.append)
        self.takes_images, self.is_lean, self.max_text_bytes = False, False, 200_000
        self.configure()

    def configure(self, models=None, **sections):
        settings = Settings(home=self.folder, agents={}, default_agent="coder", accounts={}, **sections)
        self.tools = {tool.spec.name: tool for tool in builtin_tools(settings, models)}

    async def __call__(self, tool, /, **arguments):
        return await self.tools[tool].call(self, arguments)


@pytest.fixture
def runner(tmp_path):
    return ToolRunner(tmp_path)


@pytest.fixture
async def serve():
    """Starts a loopback server that answers every request with one handler, and gives its URL."""
    async with contextlib.AsyncExitStack() as stack:

        async def start(handler):
            runner = web.ServerRunner(web.Server(handler, handler_cancellation=True))
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            return f"http://127.0.0.1:{runner.addresses[0][1]}"

        yield start
