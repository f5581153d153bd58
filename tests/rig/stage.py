"""The two servers on a loopback port, one Discord server with its people, and a bot process attached."""

import asyncio
import base64
import contextlib
import os
import signal
from pathlib import Path
from typing import Self

from aiohttp import web

from .activity import Activity
from .api import Json
from .gateway import Gateway
from .guild import Guild
from .model import Model
from .permissions import BOT, MODERATOR
from .rest import Rest
from .state import Application, State

# Never inherited by the bot: they could lead it to a real account, or away from loopback.
REAL_SETTINGS = ("DISCORD_", "ANTHROPIC_", "OPENAI_", "OPENROUTER_", "THREADCREW_", "HTTP_PROXY", "HTTPS_PROXY")
REAL_SETTINGS += ("GEMINI_", "DEEPSEEK_", "XAI_", "GROQ_", "MISTRAL_", "OLLAMA_")


def inherited_environment() -> dict[str, str]:
    return {key: value for key, value in os.environ.items() if not key.upper().startswith(REAL_SETTINGS)}


class Stage:
    def __init__(self, home: Path) -> None:
        self.home = home
        self.activity, self.state = Activity(), State()
        self.until = self.activity.until
        self.gateway = Gateway(self.state, self.activity)
        self.rest = Rest(self.state, self.gateway, self.activity)
        self.model = Model(self.activity)
        self.guild = guild = Guild(self.state, "Test server")
        self.general, self.dev, self.staff = (guild.add_channel(name) for name in ("general", "dev", "staff"))
        self.forum = guild.add_forum("help")
        self.member, self.other = guild.add_user("member"), guild.add_user("other")
        self.moderator = guild.add_user("moderator", (guild.add_role("moderators", MODERATOR),))
        self.bot, self.token = self.add_bot("crew")
        self.application = self.state.applications[self.bot]
        self.process: asyncio.subprocess.Process | None = None

    async def __aenter__(self) -> Self:
        app = web.Application(client_max_size=64 << 20)
        app.router.add_get("/gateway", self.gateway.serve)
        app.router.add_get("/gateway/", self.gateway.serve)
        app.router.add_get("/attachments/{id}/{name}", self._attachment)
        app.router.add_post("/v1/chat/completions", self.model.serve)
        app.router.add_post("/v1/messages", self.model.serve)
        app.router.add_get("/v1/models", self.model.listing)
        app.router.add_route("*", "/api/{path:.*}", self.rest.serve)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=4096).start()
        address = f"127.0.0.1:{self._runner.addresses[0][1]}"
        self.rest.url, self.gateway.url = f"http://{address}", f"ws://{address}/gateway"
        self.api_url, self.model_url = f"http://{address}/api/v10", f"http://{address}/v1"
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.crash()
        await self._runner.cleanup()

    async def _attachment(self, request: web.Request) -> web.Response:
        data = self.rest.uploads.get(request.match_info["id"])
        if data is None or request.query.get("ex") != f"{self.rest.expiry:x}":
            raise web.HTTPNotFound
        return web.Response(body=data)

    def add_bot(self, name: str) -> tuple[str, str]:
        """Another bot account in the first server: its id and its token."""
        bot = self.guild.add_user(name, bot=True)
        self.guild.invite_bot(bot, BOT)
        self.state.applications[bot] = Application(self.guild.owner)
        token = f"{base64.b64encode(bot.encode()).decode().rstrip('=')}.loopback.{'x' * 27}"
        self.gateway.tokens[token] = bot
        return bot, token

    def add_guild(self, name: str, owner: str | None = None) -> Guild:
        """Another server with the bot in it, owned by a stranger by default. Add it before the bot starts."""
        guild = Guild(self.state, name, owner)
        guild.invite_bot(self.bot, BOT)
        return guild

    def role_of(self, bot: str) -> Json:
        return self.guild.roles[self.guild.members[bot]["roles"][0]]

    @property
    def log(self) -> str:
        path = self.home / "bot.log"
        return path.read_text(errors="replace") if path.exists() else ""

    async def launch(self, command: list[str], env: dict[str, str], timeout: float = 60) -> None:
        """Start the bot in a process group of its own, and wait until every account is online."""
        await self.begin(command, env)
        await self._wait_until_online(timeout)

    async def _wait_until_online(self, timeout: float = 60) -> None:
        process, bots = self.process, self.gateway.tokens.values()
        await self.until(lambda: process.returncode is not None or all(map(self.gateway.online, bots)), timeout)
        assert process.returncode is None, f"the bot exited at start:\n{self.log[-2000:]}"

    async def begin(self, command: list[str], env: dict[str, str]) -> None:
        """Start the bot without waiting for it."""
        with (self.home / "bot.log").open("ab") as log:
            self.process = await asyncio.create_subprocess_exec(
                *command, cwd=self.home, env=self._environment(env),
                stdin=asyncio.subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True,
            )  # fmt: skip

    def _environment(self, env: dict[str, str]) -> dict[str, str]:
        return {**inherited_environment(), "DISCORD_API_URL": self.api_url, **env}

    async def crash(self) -> None:
        """kill -9."""
        if self.process:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            await self.process.wait()
            await self.until(lambda: not any(map(self.gateway.online, self.gateway.tokens.values())))
            self.process = None

    def transcript(self) -> str:
        """What happened, for a failure report."""
        names = {key: channel.get("name", "DM") for key, channel in self.state.channels.items()}
        events = [(p.at, f"#{names.get(p.channel)} {p.author}: {p.text[:200]!r}") for p in self.state.posts.values()]
        events += [(p.at, f"model {p.model} <- {p.fresh[-200:]!r}") for p in self.model.prompts]
        events += [(c.at, f"{c.status} {c.method} {c.path} {c.error}") for c in self.rest.calls if c.status >= 400]
        start = min((at for at, _ in events), default=0)
        return "\n".join(f"{at - start:7.3f} {line}" for at, line in sorted(events)[-80:])
