"""Rewrites OpenClaw's ways to say a thing into threadcrew's, in place, just before each table is read."""

import re
from collections.abc import Callable
from typing import Any

from pydantic.alias_generators import to_camel, to_snake

from .. import automation
from ..errors import nearest
from ..sections.agents import Subagents
from ..sections.base import Section
from ..sections.discord import ChannelRule, Peer
from ..sections.memory import Memory
from ..sections.models import Params
from ..sections.tools import AgentTools, Mcp, ToolRules, Tools
from . import schema
from .document import Document
from .findings import Findings
from .openclaw_keys import FOREIGN, dig
from .presets import PRESETS
from .syntax import Key, Table, dotted

_OTHER_APIS = (
    "openai-chatgpt-responses",
    "openai-codex-responses",
    "azure-openai-responses",
    "google-generative-ai",
    "google-vertex",
    "github-copilot",
    "bedrock-converse-stream",
    "pi-messages",
)
# A call's cost is reserved by these, so `extra_body` may not change them.
_OWN_FIELDS = re.compile(r"model|messages|input|system|instructions|tools|stream|n|max_(\w+_)?tokens")


class Respeller:
    def __init__(self, document: Document, findings: Findings) -> None:
        self.document, self.findings = document, findings
        self._rules: dict[type[Section], Callable[[Table, Key], None]] = {
            schema.ConfigFile: self._root,
            schema.Models: self._providers,
            schema.AuthProfiles: self._profiles,
            schema.AgentDefaults: self._agent,
            schema.AgentEntry: self._agent,
            schema.Channels: self._channels,
            schema.Discord: self._account,
            schema.AccountEntry: self._account,
            Subagents: self._thinking,
            Params: self._params,
            ChannelRule: self._channel,
            Memory: self._memory,
            Peer: self._peer,
            Tools: self._tools,
            ToolRules: self._tools,
            AgentTools: self._tools,
            Mcp: self._servers,
            automation.HookMapping: self._hook,
        }

    def respell(self, shape: type[Section], table: Table, key: Key) -> None:
        if rule := self._rules.get(shape):
            rule(table, key)

    def _note(self, key: Key, message: str, remedy: str, *, warn: bool = False) -> None:
        self.findings.from_openclaw = True
        self.findings.note(dotted(key), message, remedy, warn=warn)

    def _root(self, root: Table, key: Key) -> None:
        inline = root.pop("env", None)
        variables = {**_table(inline), **_table(dig(inline, "vars"))}
        texts = {name: value for name, value in variables.items() if isinstance(value, str) and "${" not in value}
        self.findings.env = texts | dict(self.findings.env)
        if policy := dig(root, "channels", "defaults", "groupPolicy"):
            _default(root, "channels", "discord", "groupPolicy", to=policy)
        for name in ("idleHours", "maxAgeHours"):
            if hours := dig(root, "session", "threadBindings", name):
                _default(root, "channels", "discord", "threadBindings", name, to=hours)
        if (models := dig(root, "agents", "defaults", "modelPolicy", "allow")) and not dig(root, "limits", "models"):
            _default(root, "limits", "models", to=models)
            del root["agents"]["defaults"]["modelPolicy"]
        self._harnesses(root)
        self._hooks(root)

    def _hooks(self, root: Table) -> None:
        """OpenClaw serves them on its gateway's port, so a section without one of its own is not meant for us."""
        hooks = _table(root.get("hooks"))
        if "hooks" in root and (hooks.pop("enabled", True) is False or hooks.get("port") is None):
            del root["hooks"]
            self._note(("hooks",), "It is ignored, and nothing listens.", "Set hooks.port to take webhooks.")

    def _hook(self, mapping: Table, key: Key) -> None:
        _move(mapping, "channelId", mapping, "to")
        for name in filter(None, (mapping.pop("id", None), mapping.pop("name", None))):
            _default(mapping, "match", "path", to=name)
        if source := _table(mapping.get("match")).pop("source", None):
            _default(mapping, "match", "payload", "source", to=source)

    def _harnesses(self, root: Table) -> None:
        rules = _table(root.get("acp"))
        enabled, allowed, default = (rules.pop(name, None) for name in ("enabled", "allowedAgents", "defaultAgent"))
        listed = dig(root, "agents", "list")
        for agent in (*_table(dig(root, "agents", "entries")).values(), *(listed if isinstance(listed, list) else ())):
            if dig(agent, "runtime", "type") != "acp":
                continue
            if default and not dig(agent, "runtime", "acp", "command"):
                _default(agent, "runtime", "acp", "agent", to=default)
            if enabled is False or dig(rules, "dispatch", "enabled") is False:
                raise self.document.error(
                    ("acp",), "is switched off, yet an agent's runtime is acp. Remove one of them."
                )
            if allowed and isinstance(allowed, list) and dig(agent, "runtime", "acp", "agent") not in allowed:
                raise self.document.error(
                    ("acp", "allowedAgents"), "lacks an agent's harness. Add it, or remove the agent."
                )

    def _providers(self, models: Table, key: Key) -> None:
        providers = _table(models.get("providers"))
        for name, provider in list(providers.items()):
            api, url, secret = (dig(provider, field) for field in ("api", "baseUrl", "apiKey"))
            if isinstance(secret, str) and re.fullmatch(r"[A-Z][A-Z0-9_]*_API_KEY", secret):
                provider["apiKey"] = f"${{{secret}}}"
            if (name, api) == ("google", "google-generative-ai") and "generativelanguage." in str(url):
                provider.update(api="openai-completions", baseUrl=PRESETS["google"].base_url)
            elif api in _OTHER_APIS:
                del providers[name]
                self.findings.unspoken[name] = api
                remedy = "Point it at an OpenAI-compatible address, or remove it."
                self._note((*key, "providers", name), f"threadcrew does not speak {api}.", remedy, warn=True)

    def _params(self, params: Table, key: Key) -> None:
        """OpenClaw takes any name here, and many of them are switches of its own that no provider knows."""
        for name in list(params):
            if to_snake(name) not in Params.model_fields:
                del params[name]
                self._note((*key, name), "It is not sent.", "If the provider takes it, put it in extra_body.")
            elif "_" in name:
                _move(params, name, params, to_camel(name))
        if isinstance(params.get("stop"), str):
            params["stop"] = [params["stop"]]
        for name in list(filter(_OWN_FIELDS.fullmatch, _table(params.get("extraBody")))):
            del params["extraBody"][name]
            remedy = "Remove it. maxTokens sets the output cap."
            self._note((*key, "extra_body", name), "It is not sent: threadcrew sets this field.", remedy, warn=True)

    def _profiles(self, file: Table, key: Key) -> None:
        profiles = _table(file.get("profiles"))
        for name, profile in list(profiles.items()):
            if dig(profile, "type") in ("oauth", "token"):
                del profiles[name]
                place = (str(self.document.path), name)
                self._note(place, "Only API keys are used, not sign-ins.", "Give the provider an API key.", warn=True)
            elif dig(profile, "keyRef"):
                _move(profile, "keyRef", profile, "key")

    def _agent(self, agent: Table, key: Key) -> None:
        self._thinking(agent, key)
        older = _table(agent.get("memorySearch"))
        for name in {"enabled", "extraPaths"} & older.keys():
            _default(agent, "memory", "search", name, to=older.pop(name))
            if not older:
                del agent["memorySearch"]

    def _memory(self, memory: Table, key: Key) -> None:
        if "enabled" in (search := _table(memory.get("search"))):
            _default(memory, "enabled", to=search.pop("enabled"))

    def _thinking(self, table: Table, key: Key) -> None:
        for name in ("thinking", "thinkingDefault"):
            if table.get(name) in ("adaptive", "max", "ultra"):
                table[name] = None if table[name] == "adaptive" else "xhigh"
                self._note((*key, name), f"It is read as {table[name] or 'unset'}.", "Choose from none to xhigh.")

    def _channels(self, channels: Table, key: Key) -> None:
        for name in list(channels):
            if name not in FOREIGN[schema.Channels] and not nearest(name, ["discord"]):
                del channels[name]
                self._note((*key, name), "It is ignored: threadcrew serves only Discord.", "You can remove it.")

    def _account(self, account: Table, key: Key) -> None:
        if dm := _table(account.get("dm")):
            _move(dm, "policy", account, "dmPolicy")
            _move(dm, "allowFrom", account, "allowFrom")
            if dm.pop("enabled", None) is False:
                account["dmPolicy"] = "disabled"
            if not dm:
                del account["dm"]
        if account.get("dmPolicy") == "pairing":
            account["dmPolicy"] = "allowlist"
            self._note((*key, "dmPolicy"), "pairing is read as allowlist.", "Put paired members' ids in allowFrom.")
        members = account.get("allowFrom")
        if account.get("dmPolicy") == "open" and members and isinstance(members, list) and "*" not in members:
            cause = 'lets anyone write, which allowFrom contradicts. Choose "allowlist", or add "*" to allowFrom.'
            raise self.document.error((*key, "dmPolicy"), cause)

    def _channel(self, channel: Table, key: Key) -> None:
        if channel.get("allow") is False:
            channel["enabled"] = False
        _move(channel, "allow", channel, "enabled")

    def _peer(self, peer: Table, key: Key) -> None:
        if peer.get("kind") in ("group", "dm"):
            peer["kind"] = "channel" if peer["kind"] == "group" else "direct"

    def _tools(self, tools: Table, key: Key) -> None:
        rules, denied = _table(tools.get("exec")), []
        for name in ("security", "mode"):
            if rules.get(name) == "deny":
                del rules[name]
                rules.pop("ask", None)
                denied.append("exec")
        for name in ("search", "fetch"):
            if _table(dig(tools, "web", name)).pop("enabled", None) is False:
                denied.append(f"web_{name}")
        if denied and isinstance(written := tools.get("deny") or [], list):
            tools["deny"] = written + denied
        service = dig(tools, "web", "search", "provider")
        if isinstance(service, str) and "${" not in service and not nearest(service, ["brave", "searxng"]):
            del tools["web"]["search"]
            message = f"threadcrew has no {service} search, so it uses the model provider's own."
            self._note((*key, "web", "search"), message, "Choose brave or searxng.", warn=True)

    def _servers(self, mcp: Table, key: Key) -> None:
        servers = _table(mcp.get("servers"))
        for name, server in list(servers.items()):
            if isinstance(dig(server, "enabled"), bool) and not server.pop("enabled"):
                del servers[name]


def _table(value: Any) -> Table:
    return value if isinstance(value, Table) else Table()


def _move(source: Table, old: str, target: Table, new: str) -> None:
    """The newer spelling wins where both are given."""
    if old in source:
        target.setdefault(new, source.pop(old))
        target.files.setdefault(new, source.files[old])
        target.lines.setdefault(new, source.lines[old])


def _default(table: Any, *path: str, to: Any) -> None:
    for name in path:
        if not isinstance(table, Table):  # reading it will say so
            return
        if table.get(name) is None:
            table[name] = to if name == path[-1] else Table()
        table = table[name]
