"""How to start this project's bot and each peer against the rig, and what its spawn tool is called.

Peers are unmodified registry packages under $PEERS (see install-peers). Their update checks, web
tools and background model calls are switched off, and their concurrency limits raised.
"""

import json
import os
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tests.rig import Tool, World, crew
from tests.rig.api import Json

PEERS = Path(os.environ.get("PEERS") or Path(tempfile.gettempdir(), "threadcrew-peers"))
QUOTAS = ("runsPerMember", "requestsPerMinute", "usdPerDay", "usdPerMemberPerDay", "queuedRuns", "queuedTurns")
Launch = tuple[list[str], dict[str, str]]


@dataclass
class Contender:
    prepare: Callable[[World], Launch]
    spawn: Callable[[list[str]], list[Tool]]


def _one_agent_config(world: World) -> Json:
    return {
        "models": {"providers": {"rig": crew.provider(world, "main")}},
        "agents": {"defaults": {"model": "rig/main", "maxConcurrent": 64, "subagents": {"maxConcurrent": 2000}}},
        "channels": {"discord": {"token": world.token, "guilds": {world.guild.id: {"requireMention": True}}}},
    }


def threadcrew(world: World, **config: Json) -> Launch:
    return crew.threadcrew(world, _one_agent_config(world) | {"limits": dict.fromkeys(QUOTAS, 0)} | config)


def threadcrew_anthropic(world: World) -> Launch:
    provider = crew.provider(world, "main") | {"api": "anthropic-messages"}
    return threadcrew(world, models={"providers": {"rig": provider}})


def openclaw(world: World) -> Launch:
    state = world.home / "state"
    if not state.exists():
        shutil.copytree(PEERS / "oc-home/state/state", state / "state")
        (state / "npm").symlink_to(PEERS / "oc-home/state/npm")
    config = _one_agent_config(world)
    config["models"] |= {"mode": "replace", "catalogRefresh": {"enabled": False}}
    config["agents"]["defaults"] |= {"skipBootstrap": True, "heartbeat": {"every": "0m"}}
    config["channels"]["discord"] |= {"joinIntro": False, "allowFrom": [world.member]}
    auth = {"mode": "token", "token": "rig-token"}
    config |= {
        "gateway": {"mode": "local", "bind": "loopback", "auth": auth, "controlUi": {"enabled": False}},
        "tools": {"toolSearch": False, "deny": ["group:web", "browser"]},
        "plugins": {"allow": ["discord"], "entries": {"discord": {"enabled": True}}, "slots": {"memory": "none"}},
        "memory": {"search": {"enabled": False}}, "cron": {"enabled": False}, "update": {"checkOnStart": False},
        "telemetry": {"enabled": False}, "discovery": {"mdns": {"mode": "off"}},
        "logging": {"file": str(world.home / "openclaw.log")},
    }  # fmt: skip
    (state / "openclaw.json").write_text(json.dumps(config))
    env = dict.fromkeys(
        ["OPENCLAW_NO_AUTO_UPDATE", "DO_NOT_TRACK", "OPENCLAW_DISABLE_BONJOUR", "OPENCLAW_OFFLINE"], "1"
    )
    env |= {
        "OPENCLAW_HOME": str(world.home),
        "OPENCLAW_STATE_DIR": str(state),
        "PATH": f"{PEERS}/node/bin:/usr/bin:/bin",
    }
    return [str(PEERS / "openclaw/node_modules/.bin/openclaw"), "gateway", "run"], env


def _redirect_discord_py(world: World) -> dict[str, str]:
    (world.home / "sitecustomize.py").write_text(
        "import discord.gateway, discord.http, yarl\n"
        f"discord.http.Route.BASE = {world.api_url!r}\n"
        f"discord.gateway.DiscordWebSocket.DEFAULT_GATEWAY = yarl.URL({world.gateway.url!r})\n"
    )
    return {"PYTHONPATH": str(world.home), "HOME": str(world.home)}


def nanobot(world: World, provider: str = "custom") -> Launch:
    address = world.model_url.removesuffix("/v1") if provider == "anthropic" else world.model_url
    defaults = {
        "provider": provider, "model": "main", "workspace": str(world.home / "workspace"),
        "maxConcurrentSubagents": 2000, "idleCompactAfterMinutes": 0, "dream": {"enabled": False},
    }  # fmt: skip
    discord = {"enabled": True, "token": world.token, "allowFrom": ["*"], "groupPolicy": "mention"}
    config = {
        "providers": {provider: {"apiKey": "rig-key", "apiBase": address}},
        "agents": {"defaults": defaults},
        "channels": {
            "sendProgress": False,
            "sendToolHints": False,
            "websocket": {"enabled": False},
            "discord": discord,
        },
        "gateway": {"heartbeat": {"enabled": False}},
        "tools": {"web": {"enable": False}, "cliApps": {"enable": False}},
    }
    (world.home / "config.json").write_text(json.dumps(config))
    env = {"TIKTOKEN_CACHE_DIR": str(PEERS / "tiktoken-cache"), "NANOBOT_MAX_CONCURRENT_REQUESTS": "64"}
    command = [
        str(PEERS / "nanobot/bin/nanobot"),
        "gateway",
        "--foreground",
        "--config",
        str(world.home / "config.json"),
    ]
    return command, env | _redirect_discord_py(world)


def hermes(world: World) -> Launch:
    off = {"enabled": False}
    config = {
        "model": {
            "provider": "custom", "default": "main", "base_url": world.model_url, "api_key": "rig-key",
            "api_mode": "chat_completions", "context_length": 200000, "ollama_num_ctx": 0,
        },
        "delegation": {"max_concurrent_children": 2000}, "platform_toolsets": {"discord": ["delegation", "file"]},
        "auxiliary": {"title_generation": off}, "security": {"tirith_enabled": False, "allow_lazy_installs": False},
        "model_catalog": off, "curator": off, "lsp": off, "memory": {"nudge_interval": 0},
        "skills": {"creation_nudge_interval": 0}, "display": {"tool_progress": "off"},
        "onboarding": {"profile_build": "off"},
    }  # fmt: skip
    (world.home / "cache").mkdir(exist_ok=True)
    (world.home / "config.yaml").write_text(json.dumps(config))
    (world.home / "models_dev_cache.json").write_text('{"main": {"models": {}}}')
    (world.home / "cache/openrouter_model_metadata.json").write_text('{"main": {"context_length": 200000}}')
    env = {
        "HERMES_HOME": str(world.home), "DISCORD_BOT_TOKEN": world.token, "DISCORD_ALLOW_ALL_USERS": "true",
        "DISCORD_AUTO_THREAD": "false", "DISCORD_HOME_CHANNEL": world.general, "HERMES_DISABLE_LAZY_INSTALLS": "1",
        "DISCORD_COMMAND_SYNC_POLICY": "bulk", "HERMES_DISCORD_TEXT_BATCH_DELAY_SECONDS": "0",
    }  # fmt: skip
    return [str(PEERS / "hermes/bin/hermes"), "gateway", "run"], env | _redirect_discord_py(world)


def _each(name: str) -> Callable[[list[str]], list[Tool]]:
    return lambda tasks: [Tool(name, {"task": task}) for task in tasks]


CONTENDERS = {
    "threadcrew": Contender(threadcrew, _each("sessions_spawn")),
    "threadcrew:anthropic": Contender(threadcrew_anthropic, _each("sessions_spawn")),
    "openclaw": Contender(openclaw, _each("sessions_spawn")),
    "nanobot": Contender(nanobot, _each("spawn")),
    "nanobot:anthropic": Contender(partial(nanobot, provider="anthropic"), _each("spawn")),
    "hermes": Contender(hermes, lambda tasks: [Tool("delegate_task", {"tasks": [{"goal": t} for t in tasks]})]),
}
