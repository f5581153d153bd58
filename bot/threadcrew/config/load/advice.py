"""Adds notes on a config that is valid, but may not do what its author expects."""

from collections.abc import Iterator
from pathlib import Path

from ..settings import Settings
from ..values import has_unset_variable
from .config_document import KeyPath, format_key
from .load_context import LoadContext
from .schema import ConfigFile

_COPY_ID = "Use the id: turn on Developer Mode in Discord, then right-click and Copy ID."


def warn_of_names_for_ids(config: ConfigFile, context: LoadContext) -> None:
    """Warn of each member, role or channel that is given by name. Anyone can take another's name, so only ids match."""
    for key, entries in (*_ids_in_accounts(config), *_other_ids(config)):
        for entry in entries or ():
            if entry is not None and not (entry.isdecimal() or entry == "*" or has_unset_variable(entry)):
                context.add_note(
                    format_key(key), f'"{entry}" is not an id, so it matches nothing.', _COPY_ID, warn=True
                )


def _other_ids(config: ConfigFile) -> Iterator[tuple[KeyPath, tuple[str | None, ...] | None]]:
    yield ("moderation",), (*config.moderation.roles, config.moderation.log_channel)
    yield ("tools", "exec", "approvers"), config.tools.exec.approvers
    for name, repo in config.repos.items():
        yield ("repos", name), (*(repo.roles or ()), *(repo.users or ()))
        if repo.publish:
            yield ("repos", name, "publish"), (*(repo.publish.roles or ()), *(repo.publish.users or ()))
    for index, match in enumerate(binding.match for binding in config.bindings):
        if match.channel.lower() == "discord":
            yield ("bindings", index, "match"), (*match.roles, match.guild_id, match.peer.id if match.peer else None)


def _ids_in_accounts(config: ConfigFile) -> Iterator[tuple[KeyPath, tuple[str | None, ...] | None]]:
    discord, root = config.channels.discord, ("channels", "discord")
    for key, account in (
        (root, discord),
        *(((*root, "accounts", name), own) for name, own in discord.accounts.items()),
    ):
        yield (*key, "allowFrom"), account.allow_from
        for server, guild in account.guilds.items():
            place = (*key, "guilds", server)
            yield from (((*place, "users"), guild.users), ((*place, "roles"), guild.roles))
            for name, channel in guild.channels.items():
                yield (*place, "channels", name, "users"), channel.users
                yield (*place, "channels", name, "roles"), channel.roles
                if channel.helpdesk:
                    yield (*place, "channels", name, "helpdesk", "escalateTo"), (channel.helpdesk.escalate_to,)


def warn_of_ollama_window(settings: Settings, context: LoadContext) -> None:
    """Warn of each Ollama model that has no `contextWindow`.

    Ollama drops the start of a prompt that passes its window, and says nothing.
    """
    message = "Its context window is taken to be 4,096 tokens, which is Ollama's default on most machines."
    remedy = "Start it with OLLAMA_CONTEXT_LENGTH=32768 or more, and give the model that contextWindow."
    for agent in (agent for agent in settings.agents.values() if not agent.acp):
        choices = filter(None, (agent.model, agent.child_model, *(tier.model for tier in settings.tiers)))
        for name in (name for choice in choices for name in choice.names):
            provider_id, _, model = name.partition("/")
            provider = agent.providers.get(provider_id)
            if not (provider and provider.runs_on_ollama(name)):
                continue
            if not any(spec.id == model and spec.context_window for spec in provider.models):
                context.add_note(name, message, remedy, warn=True)


def warn_of_exposed_files(settings: Settings, path: Path | None, context: LoadContext) -> None:
    """Warn of each workspace or cwd that holds private files.

    A session can read all of its workspace and cwd, and tell any member what it found.
    """
    private = {settings.home / "agents": "the bot's home"} | ({path: "the config"} if path else {})
    if (env_file := Path(".env").absolute()).is_file():
        private[env_file] = ".env"
    holders = {folder: what for inside, what in private.items() for folder in inside.parents}
    for agent in settings.agents.values():
        holders |= {up: f"the workspace of {agent.id}" for up in agent.workspace.parents if up not in holders}
    for agent in settings.agents.values():
        for name, folder in (("workspace", agent.workspace), ("cwd", agent.cwd)):
            if folder in holders and holders[folder] != f"the workspace of {agent.id}":
                message = f"Its {name} holds {holders[folder]}, which its sessions can read."
                context.add_note(f"agent {agent.id}", message, "Give it a folder of its own.", warn=True)


def note_openclaw_differences(config: ConfigFile, settings: Settings, context: LoadContext) -> None:
    """Note each default that differs from OpenClaw's, for someone who brings this file from there."""
    defaults, discord = config.agents.defaults, config.channels.discord
    entries = (*config.agents.list, *config.agents.entries.values())
    subagents, home = defaults.subagents.model_fields_set, settings.home
    differences = {
        "agents.defaults.subagents.maxSpawnDepth": "max_spawn_depth" not in subagents
        and ("Children cannot spawn here; in OpenClaw they nest 5 deep.", "Set it to 2 or more for orchestrators."),
        "agents.defaults.subagents.runTimeoutSeconds": "run_timeout_seconds" not in subagents
        and ("A run ends after 900 seconds; OpenClaw sets no limit.", "Set it to 0 for none."),
        "agents.defaults.sandbox.mode": not defaults.sandbox.mode
        and (
            "Commands run in a sandbox with no network; in OpenClaw they run on the host.",
            'Set sandbox.network, or "off" to approve each command.',
        ),
        "agents.defaults.models": bool(defaults.models and config.limits.models is None)
        and ("It gives aliases for this file only, and is no allowlist.", "List allowed models in limits.models."),
        "agents": not entries
        and ("With no agents listed, main, coder, researcher and reviewer apply.", "List main alone to have one."),
        "workspace": any(agent.workspace.is_relative_to(home) for agent in settings.agents.values())
        and (
            f"An agent that names none uses {home}/agents/<id>/workspace, not OpenClaw's folder.",
            "Set each agent's workspace, or copy its persona files there.",
        ),
        "agentDir": (
            "OpenClaw's stored sign-ins, keys, sessions and memory are not read, nor is ~/.openclaw/.env.",
            "Put API keys in .env in the current folder.",
        ),
        "cwd": not all(agent.cwd for agent in settings.agents.values())
        and ("Each session writes in a folder of its own, and only reads the workspace.", "Set cwd to share one."),
        "limits": not config.limits.model_fields_set - {"models"}
        and (
            f"Spending stops at ${config.limits.usd_per_request:g} a request and ${config.limits.usd_per_day:g} a day.",
            "Raise the limits, or set one to 0 to turn it off.",
        ),
        "tools.agentToAgent.enabled": len(entries) > 1
        and "enabled" not in config.tools.agent_to_agent.model_fields_set
        and ("Agents cannot reach each other's sessions; in OpenClaw they can.", "Set it to true, with allow."),
        "tools.profile": any(rules.profile == "messaging" for rules in (config.tools, *(e.tools for e in entries)))
        and ("messaging has no session tools here.", 'Add "group:sessions" to alsoAllow.'),
        "channels.discord.dmPolicy": "dm_policy" not in discord.model_fields_set
        and ("There is no pairing: the application's owner and allowFrom may write.", "Put members' ids in allowFrom."),
        "channels.discord.guilds": any(account.serves_owners_servers for account in settings.accounts.values())
        and ("With none listed, the bot serves the servers that its owner manages.", "List servers to change that."),
        "channels.discord.threadBindings.idleHours": "idle_hours" not in discord.thread_bindings.model_fields_set
        and ("An idle thread stays bound; OpenClaw lets go after 24 hours.", "Set it to 24 for the same."),
    }
    for key, difference in differences.items():
        if difference:
            context.add_note(key, *difference)
