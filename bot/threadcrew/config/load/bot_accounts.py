"""Builds the bot accounts, and the bindings that lead from them to agents."""

from collections.abc import Iterator

from ..errors import closest_match, suggest_choice
from ..sections.discord import Account, Binding, GuildRule
from ..settings import Agent
from ..values import BotToken
from .agent_builder import AgentBuilder, inherit
from .config_document import ConfigDocument, KeyPath, format_key
from .load_context import LoadContext
from .schema import AccountEntry, ConfigFile, Discord
from .tool_rules import normalize_place_rules

DISCORD_KEY: KeyPath = ("channels", "discord")
TOKEN_VARIABLE = "DISCORD_BOT_TOKEN"


def build_accounts(discord: Discord, document: ConfigDocument, context: LoadContext) -> dict[str, Account]:
    """Build each enabled bot account, by name, with what it inherits from `channels.discord`."""
    entries = {name.lower(): ((*DISCORD_KEY, "accounts", name), entry) for name, entry in discord.accounts.items()}
    if len(entries) < len(discord.accounts):
        raise document.error((*DISCORD_KEY, "accounts"), "two accounts differ only in letter case.")
    shared_token = discord.token or context.parse_variable(TOKEN_VARIABLE, BotToken)
    if not entries or (shared_token and all(entry.token != shared_token for entry in discord.accounts.values())):
        entries = {"default": (DISCORD_KEY, AccountEntry())} | entries
    else:
        _drop_tokenless_default(entries, context)
    accounts: dict[str, Account] = {}
    for name, (key, entry) in entries.items():
        if not (discord.enabled and entry.enabled):
            continue
        values = dict(written := inherit(discord, entry))
        values["token"] = entry.token or (shared_token if name == "default" else None)
        where = (*(key if "guilds" in entry.model_fields_set else DISCORD_KEY), "guilds")
        values["guilds"] = {
            id_: _normalize_guild_rule(rule, (*where, id_), document, context) for id_, rule in values["guilds"].items()
        }
        values["thread_bindings"] = inherit(discord.thread_bindings, entry.thread_bindings)
        accounts[name] = Account.model_construct(**{field: values[field] for field in Account.model_fields})
        if "group_policy" in written.model_fields_set and accounts[name].serves_owners_servers:
            _warn_of_empty_allowlist(key if "group_policy" in entry.model_fields_set else DISCORD_KEY, context)
        if not values["token"]:
            _report_missing_token(name, (*key, "token"), document, context)
    if not accounts:
        if context.need_token:
            raise document.error(DISCORD_KEY, "no account is enabled.")
        return {"default": Account()}
    tokens = [account.token for account in accounts.values() if account.token]
    if len(set(tokens)) < len(tokens):
        raise document.error(
            (*DISCORD_KEY, "accounts"), "two accounts have the same token. Each needs a bot of its own."
        )
    return accounts


def _drop_tokenless_default(entries: dict[str, tuple[KeyPath, AccountEntry]], context: LoadContext) -> None:
    """Remove a default account that has no token and stands beside named ones.

    OpenClaw leaves settings in `accounts.default` when named accounts are added.
    """
    key, default = entries.get("default", (DISCORD_KEY, None))
    named = [entry for name, (_, entry) in entries.items() if name != "default" and entry.enabled]
    if default and default.enabled and not default.token and named:
        del entries["default"]
        message = "It has no token of its own, so it starts no bot, and the named accounts do not take its settings."
        context.add_note(format_key(key), message, "Move those that all should share to channels.discord.", warn=True)


def _warn_of_empty_allowlist(key: KeyPath, context: LoadContext) -> None:
    message = '"allowlist" with no guilds serves the servers that its owner manages, where OpenClaw serves none.'
    remedy = 'List the servers in guilds, or set it to "disabled" to serve none.'
    context.add_note(format_key((*key, "groupPolicy")), message, remedy, warn=True)


def _normalize_guild_rule(rule: GuildRule, key: KeyPath, document: ConfigDocument, context: LoadContext) -> GuildRule:
    channels = {
        name: normalize_place_rules(channel, (*key, "channels", name), document, context)
        for name, channel in rule.channels.items()
    }
    return normalize_place_rules(rule, key, document, context).model_copy(update={"channels": channels})


def _report_missing_token(account: str, key: KeyPath, document: ConfigDocument, context: LoadContext) -> None:
    what = f"{TOKEN_VARIABLE}, from the Bot page of your application at https://discord.com/developers/applications"
    if account != "default":
        if context.need_token and TOKEN_VARIABLE not in context.missing:
            raise document.error(key, f"is required: {TOKEN_VARIABLE} serves only the account named default.")
    elif context.need_token:
        context.missing[TOKEN_VARIABLE] = what
    else:
        context.add_note("environment", f"To run, the bot needs {TOKEN_VARIABLE}.", "Add it to .env.")


def choose_default_account(discord: Discord, accounts: dict[str, Account], document: ConfigDocument) -> str:
    """Return the name of the default account: the one that `defaultAccount` names, else "default", else the first."""
    named = (discord.default_account or "").lower()
    if named == "default" and named not in accounts and (entry := discord.accounts.get(named)) and entry.enabled:
        named = ""  # it only holds settings
    if named and named not in accounts:
        raise document.error(
            (*DISCORD_KEY, "defaultAccount"), f'no enabled account is "{named}". {suggest_choice(named, accounts)}'
        )
    return named or ("default" if "default" in accounts else next(iter(accounts)))


def build_bindings(
    config: ConfigFile, builder: AgentBuilder, agents: dict[str, Agent], accounts: dict[str, Account]
) -> Iterator[Binding]:
    """Yield the bindings that are for Discord, with their agents and accounts checked and resolved."""
    document, context = builder.document, builder.context
    known = {"*", "default", *accounts, *(name.lower() for name in config.channels.discord.accounts)}
    for index, binding in enumerate(config.bindings):
        key, match = ("bindings", index), binding.match
        if match.channel.lower() != "discord":
            if closest_match(match.channel, ["discord"]):
                raise document.error((*key, "match", "channel"), 'unknown channel. Did you mean "discord"?')
            context.add_note(format_key(key), f"It is for {match.channel}, so it is ignored.", "You can remove it.")
            continue
        agent = builder.resolve_id(binding.agent_id, (*key, "agentId"))
        account = (match.account_id or "").lower() or None
        if account and account not in known:
            cause = f'there is no account "{match.account_id}". {suggest_choice(account, accounts)}'
            raise document.error((*key, "match", "accountId"), cause)
        if account == "default" and account not in accounts and account not in config.channels.discord.accounts:
            account = None
        if binding.type == "acp" and not agents[agent].acp:
            raise document.error((*key, "type"), f'the agent {agent} needs runtime: {{ type: "acp", acp: {{ … }} }}.')
        match = match.model_copy(update={"channel": "discord", "account_id": account})
        yield binding.model_copy(update={"agent_id": agent, "match": match})
