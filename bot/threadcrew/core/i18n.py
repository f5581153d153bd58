"""Translates the bot's own words with gettext catalogues, into the locale that a context variable holds.

Mark a whole sentence, and name its values: `_("Killed {run}.", run=name)`. The result is a string that remembers how
it was made, so `localize` can write it again for another reader. Joining it to other text with `+` or an f-string
fixes its language; `join` does not.

A language is one file, `locales/<Discord's code>.po`. It is read as it is, at first use, so nothing is compiled.
"""

import gettext
import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from pathlib import Path

ENGLISH = "en"
LOCALES_FOLDER = Path(__file__).parents[1] / "locales"

_locale = ContextVar("locale", default=ENGLISH)


class Text(str):
    """A message in one locale, which can be written again in another."""

    render: partial[str]


@dataclass(frozen=True, slots=True)
class _Catalogue:
    forms: dict[str, list[str]]  # by English message
    choose_form: Callable[[int], int]


def _(message: str, /, **values: object) -> str:
    """Return the message in the current locale."""
    return _make_text(partial(_render, message, message, 1, values), _locale.get())


def N_(message: str, /, **values: object) -> str:  # noqa: N802 (gettext's name)
    """Return the message in English, to `localize` later. It is for constants, and for what a model reads too."""
    return _make_text(partial(_render, message, message, 1, values), ENGLISH)


def ngettext(singular: str, plural: str, count: int, /, **values: object) -> str:
    """Return the form of the message that suits `count`, which is also the value of `{count}`."""
    return _make_text(partial(_render, singular, plural, count, {"count": count, **values}), _locale.get())


def fill_in(message: str, /, **values: object) -> str:
    """Return a message that `N_` marked without its values, in the current locale."""
    return _make_text(partial(_render, message, message, 1, values), _locale.get())


def join(separator: str, parts: Iterable[str]) -> str:
    """Join the parts that are not empty, so that each can still be localized."""
    return _make_text(partial(_render_joined, separator, [part for part in parts if part]), _locale.get())


def localize(words: object, locale: str | None = None) -> str:
    """Write a marked message, or an error that holds one, in a locale: by default the current one.

    Any other text stays as it is.
    """
    if isinstance(words, BaseException) and len(words.args) == 1 and isinstance(words.args[0], Text):
        words = words.args[0]
    if isinstance(words, Text):
        return _make_text(words.render, match_locale(locale) if locale else _locale.get())
    return str(words)


def omit_values(words: object) -> str:
    """Return the English of a marked message, or of an error that holds one, with "…" for each unmarked value."""
    if isinstance(words, BaseException) and words.args:
        words = words.args[0]
    if not isinstance(words, Text) or words.render.func is _render_stored:
        return "…"
    template, *rest = words.render.args
    if words.render.func is _render_joined:
        return localize(template, ENGLISH).join(map(omit_values, rest[0]))
    return re.sub(r"\{(\w+)[^}]*\}", lambda field: omit_values(rest[-1].get(field[1])), template)


def to_stored(words: str) -> tuple[str, str]:
    """Return words as they are stored: in English, and in the current locale or "" if that is the same."""
    if not isinstance(words, Text):
        return words, ""
    english, local = words.render(ENGLISH), words.render(_locale.get())
    return english, "" if local == english else local


def from_stored(english: str, local: str) -> str:
    """Return stored words as a marked message. Every locale but English gets the one in which they were stored."""
    return _make_text(partial(_render_stored, english, local), _locale.get()) if local else english


def get_locale() -> str:
    return _locale.get()


class use_locale:  # noqa: N801 (named as `contextlib.suppress` is)
    """Make this the current locale in a block, also for the tasks and timers that start in it."""

    def __init__(self, locale: str) -> None:
        self._wanted = locale

    def __enter__(self) -> None:
        self._token = _locale.set(match_locale(self._wanted))

    def __exit__(self, *error: object) -> None:
        _locale.reset(self._token)


def unload_catalogues() -> None:
    """Free the catalogues' memory. Each is read again when it is next needed."""
    _load_catalogue.cache_clear()


@cache
def list_locales() -> tuple[str, ...]:
    """List the locales that have a catalogue."""
    return tuple(sorted(path.stem for path in LOCALES_FOLDER.glob("*.po")))


@lru_cache(maxsize=64)
def match_locale(wanted: str) -> str:
    """Return the locale that serves a code such as `zh-TW` or `zh_TW.UTF-8`. Without a catalogue, that is English."""
    code = wanted.partition(".")[0].replace("_", "-").lower()
    return next((locale for locale in list_locales() if locale.lower() == code), ENGLISH)


def _make_text(render: partial[str], locale: str) -> Text:
    text = Text(render(locale))
    text.render = render
    return text


def _render(singular: str, plural: str, count: int, values: dict[str, object], locale: str) -> str:
    template = singular if count == 1 else plural
    if locale != ENGLISH and (forms := (catalogue := _load_catalogue(locale)).forms.get(singular)):
        template = forms[catalogue.choose_form(count) if len(forms) > 1 else 0] or template
    if not values:
        return template
    for name, value in values.items():
        if isinstance(value, (Text, BaseException)):
            values = {**values, name: localize(value, locale)}
    return template.format_map(values)


def _render_joined(separator: str, parts: list[str], locale: str) -> str:
    texts = [localize(part, locale) for part in parts]
    if separator == " ":  # a full-width stop has its own space
        return "".join([*(text if text.endswith("。") else f"{text} " for text in texts[:-1]), *texts[-1:]])
    return localize(separator, locale).join(texts)


def _render_stored(english: str, local: str, locale: str) -> str:
    return english if locale == ENGLISH else local


def _read_fields(path: Path) -> Iterator[tuple[str, str]]:
    """Yield each field of a PO file with its text. It goes line by line, because a peak in memory stays resident."""
    field = text = ""
    with path.open(encoding="utf-8") as file:
        for line in map(str.strip, file):
            if line.startswith("msg"):
                yield field, text
                field, quoted = line.split(maxsplit=1)
                text = json.loads(quoted)
            elif line.startswith('"'):
                text += json.loads(line)
    yield field, text


@cache
def _load_catalogue(locale: str) -> _Catalogue:
    forms: dict[str, list[str]] = {}
    message = ""
    for field, text in _read_fields(LOCALES_FOLDER / f"{locale}.po"):
        if field == "msgid":
            message = text
        elif field.startswith("msgstr"):
            forms.setdefault(message, []).append(text)
    header = forms.pop("")[0]
    return _Catalogue(forms, gettext.c2py(re.findall(r"plural=([^;\n]+)", header)[0]))
