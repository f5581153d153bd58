"""What a running bot cannot change. Each function keeps the running values, and names those that it kept."""

from collections.abc import Mapping
from dataclasses import replace

from ..settings import Settings
from .environment import PROXY_VARIABLES

VARIABLES = ("THREADCREW_HOME", "DISCORD_API_URL", *PROXY_VARIABLES)
_SECTIONS = {"workers": "workers.temporal", "metrics": "metrics.port"}


def keep_variables(running: Mapping[str, str], saved: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    env = {name: value for name, value in saved.items() if name not in VARIABLES}
    env |= {name: running[name] for name in VARIABLES if name in running}
    return env, [name for name in VARIABLES if running.get(name) != saved.get(name)]


def keep_keys(running: Settings, saved: Settings) -> tuple[Settings, list[str]]:
    """Who is logged in stays as it is. Where each account serves, and whom, does not."""
    kept = [key for name, key in _SECTIONS.items() if getattr(running, name) != getattr(saved, name)]
    kept += [f"channels.discord.accounts.{name}" for name in sorted(running.accounts.keys() ^ saved.accounts.keys())]
    accounts = {}
    for name, account in running.accounts.items():
        wanted = saved.accounts.get(name, account)
        accounts[name] = wanted.model_copy(update={"token": account.token})
        if wanted.token != account.token:
            own = f"channels.discord.accounts.{name}.token"
            kept.append("channels.discord.token (DISCORD_BOT_TOKEN)" if name == "default" else own)
    default = saved.default_account if saved.default_account in accounts else running.default_account
    sections = {name: getattr(running, name) for name in _SECTIONS}
    address = {"port": running.hooks.port, "host": running.hooks.host}
    kept += [f"hooks.{name}" for name, value in address.items() if getattr(saved.hooks, name) != value]
    sections["hooks"] = saved.hooks.model_copy(update=address)
    return replace(saved, accounts=accounts, default_account=default, **sections), kept
