"""Reports which of the bot's traffic goes through a proxy.

The checks of Discord and the models then try those routes.
"""

from yarl import URL

from threadcrew.config.settings import Settings
from threadcrew.core.proxy import Proxies
from threadcrew.discord.rest import API_URL
from threadcrew.providers.catalog import configured_models, find_endpoint

from .finding import Finding, error, note, ok

_EXAMPLE = "Write it as http://host:port, or http://user:password@host:port."
_DISCORD_URLS = {
    "Discord": API_URL,
    "its gateway": "wss://gateway.discord.gg",
    "its attachments": "https://cdn.discordapp.com",
}


def check_proxy(settings: Settings) -> list[Finding]:
    """Say which hosts are reached through which proxy. With no proxy set there are no findings."""
    proxies = Proxies()
    if not proxies.variables.keys() & {"http", "https"}:
        return []
    agents = (agent for agent in settings.agents.values() if not agent.acp)
    endpoints = [find_endpoint(agent, name) for agent in agents for name in configured_models(agent, settings.tiers)]
    targets = {
        **({"Discord": settings.discord_api_url} if settings.discord_api_url else _DISCORD_URLS),
        **{f"the provider {each.name.partition('/')[0]}": each.provider.base_url for each in endpoints},
        **{f"the repository {name}": repo.url for name, repo in settings.repos.items() if repo.url.startswith("http")},
        "git to GitHub": "https://github.com",
    }
    routes: dict[URL | None, list[str]] = {}
    try:
        for name, url in targets.items():
            routes.setdefault(proxies.choose(URL(url)), []).append(name)
    except ValueError:
        return [error("HTTPS_PROXY or HTTP_PROXY is not an address.", _EXAMPLE)]
    return [_describe_route(proxy, ", ".join(names)) for proxy, names in routes.items()]


def _describe_route(proxy: URL | None, names: str) -> Finding:
    if proxy is None:
        remedy = "To change that, see NO_PROXY. HTTPS_PROXY serves https: addresses, and HTTP_PROXY http: ones."
        return note(f"Not through a proxy: {names}.", remedy)
    if proxy.scheme not in ("http", "https") or not proxy.host:
        return error(f"The proxy for {names} is not an HTTP proxy.", _EXAMPLE)
    return ok(f"Through the proxy at {proxy.host}:{proxy.port}: {names}.")
