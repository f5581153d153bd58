"""Builds the bot accounts, and the bindings that lead from them to agents."""

from collections.abc import Iterator

from ..errors import nearest, suggest
from ..sections.discord import Account, Binding, GuildRule
from ..settings import Agent
from ..values import BotToken
from .agents import Roster, inherit
from .document import Document
from .findings import Findings
from .schema import AccountEntry, ConfigFile, Discord
from .syntax import Key, dotted
from .tool_rules import checked_place

DISCORD: Key = ("channels", "discord")
TOKEN = "DISCORD_BOT_TOKEN"


def build_accounts(discord: Discord, source: Document, findings: Findings) -> dict[str, Account]:
    entries = {name.lower(): ((*DISCORD, "accounts", name), entry) for name, entry in discord.accounts.items()}
    if len(entries) < len(discord.accounts):
        raise source.error((*DISCORD, "accounts"), "two accounts differ only in letter case.")
    shared_token = discord.token or findings.checked_variable(TOKEN, BotToken)
    if not entries or (shared_token and all(entry.token != shared_token for entry in discord.accounts.values())):
        entries = {"default": (DISCORD, AccountEntry())} | entries
    else:
        _drop_idle_default(entries, findings)
    accounts: dict[str, Account] = {}
    for name, (key, entry) in entries.items():
        if not (discord.enabled and entry.enabled):
            continue
        values = dict(written := inherit(discord, entry))
        values["token"] = entry.token or (shared_token if name == "default" else None)
        where = (*(key if "guilds" in entry.model_fields_set else DISCORD), "guilds")
        values["guilds"] = {
            id_: _guild(rule, (*where, id_), source, findings) for id_, rule in values["guilds"].items()
        }
        values["thread_bindings"] = inherit(discord.thread_bindings, entry.thread_bindings)
        accounts[name] = Account.model_construct(**{field: values[field] for field in Account.model_fields})
        if "group_policy" in written.model_fields_set and accounts[name].serves_owners_servers:
            _warn_of_empty_allowlist(key if "group_policy" in entry.model_fields_set else DISCORD, findings)
        if not values["token"]:
            _ask_for_token(name, (*key, "token"), source, findings)
    if not accounts:
        if findings.need_token:
            raise source.error(DISCORD, "no account is enabled.")
        return {"default": Account()}
    tokens = [account.token for account in accounts.values() if account.token]
    if len(set(tokens)) < len(tokens):
        raise source.error((*DISCORD, "accounts"), "two accounts have the same token. Each needs a bot of its own.")
    return accounts


def _drop_idle_default(entries: dict[str, tuple[Key, AccountEntry]], findings: Findings) -> None:
    """OpenClaw leaves settings in `accounts.default` when named accounts are added. With no token, it is no bot."""
    key, default = entries.get("default", (DISCORD, None))
    named = [entry for name, (_, entry) in entries.items() if name != "default" and entry.enabled]
    if default and default.enabled and not default.token and named:
        del entries["default"]
        message = "It has no token of its own, so it starts no bot, and the named accounts do not take its settings."
        findings.note(dotted(key), message, "Move those that all should share to channels.discord.", warn=True)


def _warn_of_empty_allowlist(key: Key, findings: Findings) -> None:
    message = '"allowlist" with no guilds serves the servers that its owner is in, where OpenClaw serves none.'
    remedy = 'List the servers in guilds, or set it to "disabled" to serve none.'
    findings.note(dotted((*key, "groupPolicy")), message, remedy, warn=True)


def _guild(rule: GuildRule, key: Key, source: Document, findings: Findings) -> GuildRule:
    channels = {
        name: checked_place(channel, (*key, "channels", name), source, findings)
        for name, channel in rule.channels.items()
    }
    return checked_place(rule, key, source, findings).model_copy(update={"channels": channels})


def _ask_for_token(account: str, key: Key, source: Document, findings: Findings) -> None:
    what = f"{TOKEN}, from the Bot page of your application at https://discord.com/developers/applications"
    if account != "default":
        if findings.need_token and TOKEN not in findings.missing:
            raise source.error(key, f"is required: {TOKEN} serves only the account named default.")
    elif findings.need_token:
        findings.missing[TOKEN] = what
    else:
        findings.note("environment", f"To run, the bot needs {TOKEN}.", "Add it to .env.")


def default_account(discord: Discord, accounts: dict[str, Account], source: Document) -> str:
    named = (discord.default_account or "").lower()
    if named == "default" and named not in accounts and (entry := discord.accounts.get(named)) and entry.enabled:
        named = ""  # it only holds settings
    if named and named not in accounts:
        raise source.error((*DISCORD, "defaultAccount"), f'no enabled account is "{named}". {suggest(named, accounts)}')
    return named or ("default" if "default" in accounts else next(iter(accounts)))


def build_bindings(
    config: ConfigFile, roster: Roster, agents: dict[str, Agent], accounts: dict[str, Account]
) -> Iterator[Binding]:
    source, findings = roster.source, roster.findings
    known = {"*", "default", *accounts, *(name.lower() for name in config.channels.discord.accounts)}
    for index, binding in enumerate(config.bindings):
        key, match = ("bindings", index), binding.match
        if match.channel.lower() != "discord":
            if nearest(match.channel, ["discord"]):
                raise source.error((*key, "match", "channel"), 'unknown channel. Did you mean "discord"?')
            findings.note(dotted(key), f"It is for {match.channel}, so it is ignored.", "You can remove it.")
            continue
        agent = roster.id_of(binding.agent_id, (*key, "agentId"))
        account = (match.account_id or "").lower() or None
        if account and account not in known:
            cause = f'there is no account "{match.account_id}". {suggest(account, accounts)}'
            raise source.error((*key, "match", "accountId"), cause)
        if account == "default" and account not in accounts and account not in config.channels.discord.accounts:
            account = None
        if binding.type == "acp" and not agents[agent].acp:
            raise source.error((*key, "type"), f'the agent {agent} needs runtime: {{ type: "acp", acp: {{ … }} }}.')
        match = match.model_copy(update={"channel": "discord", "account_id": account})
        yield binding.model_copy(update={"agent_id": agent, "match": match})
