"""A world with threadcrew configured in it: three agents, each on a model of its own name."""

import asyncio
import contextlib
import json
import os
import sqlite3
import sys

from .activity import PATIENCE_S
from .barrier import settle
from .scripts import Tool
from .stage import inherited_environment
from .world import World

COMMAND = [sys.executable, "-m", "threadcrew"]
AGENTS = ("main", "coder", "reviewer")
YIELD = Tool("sessions_yield")


def spawn(task, agent="coder", **options):
    return Tool("sessions_spawn", {"task": task, "agentId": agent, **options})


def provider(world, *models):
    cost = {"input": 10, "output": 100, "cacheRead": 0, "cacheWrite": 0}  # USD per million: $0.02 a call
    traits = {"reasoning": True, "contextWindow": 200000, "maxTokens": 4096, "cost": cost}
    return {
        "baseUrl": world.model_url, "apiKey": "rig-key", "api": "openai-completions",
        "models": [{"id": model, "name": model, **traits} for model in models],
    }  # fmt: skip


def threadcrew(world, config):
    """Write the config; return the command and the environment that run the bot on it."""
    (world.home / "threadcrew.json5").write_text(json.dumps(config, indent=1))
    return [*COMMAND, "run", "--config", "threadcrew.json5"], {"THREADCREW_HOME": str(world.home / "data")}


class Crew(World):
    """Change `config`, or its parts `agents`, `subagents`, `limits` and `discord`, before `start`."""

    forks = None  # with a `Forks` here, `start` spares the bot its imports

    async def __aenter__(self):
        await super().__aenter__()
        self.rest.acknowledge_within = PATIENCE_S  # a busy machine must not fail a test
        self.database = self.home / "data/threadcrew.db"
        self.scripts = self.model.scripts
        self.agents = {}
        for name in AGENTS:
            self.workspace(name).mkdir(parents=True)
            (self.workspace(name) / "SOUL.md").write_text(f"You are SOUL-{name}.")
            self.agents[name] = {
                "id": name, "model": f"rig/{name}", "workspace": str(self.workspace(name)),
                "agentDir": str(self.home / name / "agent"), "subagents": {"allowAgents": ["*"]},
            }  # fmt: skip
        self.agents["main"]["default"] = True
        self.subagents, self.limits = {}, {}
        self.discord = {"token": self.token, "guilds": {self.guild.id: {"requireMention": True}}}
        self.config = {
            "models": {"providers": {"rig": provider(self, *AGENTS, "big")}},
            "agents": {"defaults": {"subagents": self.subagents}, "list": list(self.agents.values())},
            "channels": {"discord": self.discord},
            "limits": self.limits,
        }
        return self

    def workspace(self, agent):
        return self.home / agent / "workspace"

    def cwd(self, agent):
        """Give all of the agent's sessions one working directory, where a test can look."""
        path = self.home / agent / "work"
        path.mkdir(exist_ok=True)
        self.agents[agent]["cwd"] = str(path)
        return path

    def write_config(self):
        return threadcrew(self, self.config)

    async def start(self, **scripts):
        self.scripts.update(scripts)
        command, env = self.write_config()
        if not self._can_fork(command):
            await self.launch(command, env)
            return
        arguments = command[len(COMMAND) :]
        self.process = await self.forks.start(arguments, self.home, self._environment(env), self.home / "bot.log")
        await self._wait_until_online()

    def _can_fork(self, command):
        is_plain = command[: len(COMMAND)] == COMMAND and not (self.home / ".env").exists()
        return self.forks and is_plain and self.forks.has_environment(inherited_environment())

    async def restart(self):
        await self.crash()
        await self.start()

    async def cli(self, *arguments, stdout_only=False):
        """Run a command to its end, with no secrets set: its exit code and its output, which holds no traceback."""
        env = {name: os.environ[name] for name in ("PATH", "SSL_CERT_FILE") if name in os.environ}
        env |= {"HOME": str(self.home), "DISCORD_API_URL": self.api_url}
        process = await asyncio.create_subprocess_exec(
            *COMMAND, *arguments, cwd=self.home, env=env | {"THREADCREW_HOME": str(self.home / "data")},
            stdin=asyncio.subprocess.DEVNULL, stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.PIPE,
        )  # fmt: skip
        try:
            stdout, stderr = await asyncio.wait_for(process.communicate(), 2 * PATIENCE_S)
        finally:
            if process.returncode is None:
                process.kill()
                await process.wait()
        output = (stdout + stderr).decode()
        assert "Traceback" not in output, output
        return process.returncode, stdout.decode() if stdout_only else output

    def query(self, sql, *parameters):
        """Rows from the bot's database, which is opened read-only."""
        with contextlib.closing(sqlite3.connect(f"{self.database.as_uri()}?mode=ro", uri=True)) as db:
            return db.execute(sql, parameters).fetchall()

    async def calls(self, model, count=1, timeout=PATIENCE_S):
        """Wait until the model has been called `count` times; return all its prompts."""
        await self.until(lambda: len(self.model.of(model)) >= count, timeout, f"{count} calls of {model}")
        return self.model.of(model)

    async def quiet(self, *, timeout=PATIENCE_S):
        """Wait until the bot has done all that it will do unprompted, short of its timeouts."""
        await settle(self, self.database, timeout)

    async def once(self, text, channel=None, timeout=PATIENCE_S):
        """The one message with `text`, once no second one can follow."""
        await self.sees(text, channel, timeout)
        await self.quiet(timeout=timeout)
        posts = self.shown(text, channel)
        assert len(posts) == 1, f"{len(posts)} messages show {text!r}"
        return posts[0]

    async def notice(self, word, channel=None):
        """Like `sees`, in any letter case: for the bot's own wording."""
        found = await self.until(lambda: [p for p in self.shown("", channel) if word in p.text.lower()], what=word)
        return found[0]

    async def command(self, user, channel, path, /, **values):
        """Use a slash command and return it once it has a reply."""
        interaction = await self.slash(user, channel, path, **values)
        await self.until(lambda: interaction.text, what=f"a reply to /{path}")
        return interaction

    async def delegate(self, task, user=None, channel=None, agent="coder", **options):
        user, channel = user or self.member, channel or self.general
        return await self.command(user, channel, "subagents spawn", agent=agent, task=task, **options)

    async def thread(self):
        return (await self.until(lambda: self.guild.threads, what="a thread"))[-1]["id"]

    async def button(self, label):
        """The first public message that has an enabled button with this label."""

        def offering():
            return [p for p in self.shown() if any(label in (b.get("label") or "") for b in p.buttons)]

        return (await self.until(offering, what=label))[0]
