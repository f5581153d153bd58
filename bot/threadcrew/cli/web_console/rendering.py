"""Sets up the templates. All text passes through here, where it is escaped and loses the config's secrets."""

import json
import re
import time
from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from textwrap import indent
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markupsafe import Markup
from pydantic_core import from_json

from threadcrew.core.chat.people import Place
from threadcrew.core.formatting import format_duration, format_usd, hide_secrets, pluralize, to_one_line, truncate

MAX_TEXT = 30_000  # characters of one text on a page
_SUBTEXT = re.compile(r"^-# ", re.M)
_DISCORD_TIME = re.compile(r"<t:(\d{1,10})(?::\w)?>")
_DIFF_TONES = (("diff ", "file"), ("+++ ", "meta"), ("--- ", "meta"), ("@@", "hunk"), ("+", "added"), ("-", "removed"))


def make_environment(secrets: Collection[str]) -> Environment:
    def hide(value: object) -> object:
        return hide_secrets(value, secrets) if isinstance(value, str) and not isinstance(value, Markup) else value

    def cut(text: str, limit: int = MAX_TEXT) -> str:
        return truncate(hide_secrets(text, secrets), limit)

    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=hide,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(
        cut=cut,
        line=lambda text, limit=140: to_one_line(hide_secrets(text, secrets), limit),
        markdown=lambda text: render_markdown(cut(text)),
        reason=lambda text: _DISCORD_TIME.sub(lambda found: f"on {format_moment(int(found[1]))}", text),
        command=format_command,
        arguments=lambda text, separator="\n": separator.join(format_arguments(cut(text), secrets)),
        diff=lambda text: split_diff(hide_secrets(text, secrets)),
        usd=format_usd,
        number="{:,}".format,
        duration=format_seconds,
        moment=format_moment,
        ago=format_distance,
        count=pluralize,
    )
    environment.globals.update(link=make_link, link_to_discord=link_to_discord, now=time.time)
    return environment


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:  # noqa: N802
        return url.lower().startswith(("https://", "http://"))


_MARKDOWN = _Markdown("js-default", {"html": False, "breaks": True, "maxNesting": 20}).disable("image")


def render_markdown(text: str) -> Markup:
    """Render a member's or a model's Markdown. HTML stays text, an image becomes a link, and links are web links."""
    tokens = _MARKDOWN.parse(_SUBTEXT.sub("", text))
    for token in tokens:
        token.attrs.pop("style", None)  # a column's alignment, which the content security policy would refuse
    return Markup(_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {}))


def split_diff(text: str) -> Iterator[tuple[str, str]]:
    """Yield each line of a patch with its style."""
    in_hunk = False
    for line in text.removesuffix("\n").split("\n"):
        tones = (tone for start, tone in _DIFF_TONES if line.startswith(start) and not (in_hunk and tone == "meta"))
        tone = next(tones, "same" if in_hunk else "meta")
        in_hunk = tone == "hunk" or (in_hunk and tone != "file")
        yield tone, line


def format_command(name: str) -> str:
    """Name a command as members know it. A button's name ends in "button", and a menu item's has a capital."""
    if name.endswith(" button"):
        return f"The “{name.removesuffix(' button')}” button"
    return f"/{name}" if name.islower() else name


def format_arguments(text: str, secrets: Collection[str]) -> Iterator[str]:
    """Yield each of a call's arguments with its name, and texts unescaped. What is no JSON object stays as it is."""
    try:
        given = from_json(text)
    except ValueError:
        given = None
    if not isinstance(given, dict):
        yield text
        return
    for name, value in given.items():
        shown = hide_secrets(value, secrets) if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        yield f"{name}:\n{indent(shown, '  ')}" if "\n" in shown else f"{name}: {shown}"


def make_link(path: str, **query: object) -> str:
    """Return a link that is relative, as all are, since the console's root is a secret path."""
    given = urlencode({name: value for name, value in query.items() if value})
    return f"{path}?{given}" if given else path


def link_to_discord(place: Place, message: str | None) -> str:
    parts = ("https://discord.com/channels", place.guild or "@me", place.channel, (message or "").isdigit() and message)
    return "/".join(part for part in parts if part)


def format_moment(at: float, form: str = "%b %-d, %H:%M") -> str:
    return datetime.fromtimestamp(at, UTC).strftime(form)


def format_seconds(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{max(seconds, 0) * 1000:.0f}ms"
    return f"{seconds:.1f}s" if seconds < 10 else format_duration(seconds)


def format_distance(at: float) -> str:
    """Say how far a time is from now, such as "3 hours ago" or "in 2 days"."""
    seconds = at - time.time()
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if abs(seconds) >= length:
            amount = pluralize(round(abs(seconds) / length), unit)
            return f"in {amount}" if seconds > 0 else f"{amount} ago"
    return "in a moment" if seconds > 1 else "just now"
