"""Brings the catalogues in step with the messages that the source marks.

`python -m tests.locales.catalogues [LOCALE...]` adds new messages with empty translations, removes those that are
gone, and starts a catalogue for each locale that is named.
"""

import ast
import sys
from functools import cache

from babel.messages.catalog import Catalog
from babel.messages.pofile import read_po, write_po

from threadcrew.core.i18n import LOCALES_FOLDER, list_locales

FORMS = {"_": 1, "N_": 1, "ngettext": 2}  # how many of a call's first arguments are the message


@cache
def list_marking_calls():
    """List each call that marks a message, with the English forms that it gives."""
    sources = (path.read_text("utf-8") for path in sorted(LOCALES_FOLDER.parent.rglob("*.py")))
    nodes = (node for source in sources if "i18n import" in source for node in ast.walk(ast.parse(source)))
    calls = (node for node in nodes if isinstance(node, ast.Call) and getattr(node.func, "id", "") in FORMS)
    return [(call, tuple(map(ast.literal_eval, call.args[: FORMS[call.func.id]]))) for call in calls]


def extract_messages():
    """Return the marked messages by their singular. One with a plural is a pair."""
    return {forms[0]: forms if forms[1:] else forms[0] for _, forms in list_marking_calls()}


def read_catalogue(locale):
    with (LOCALES_FOLDER / f"{locale}.po").open("rb") as file:
        return read_po(file, abort_invalid=True)


def update_catalogue(locale):
    old = read_catalogue(locale) if locale in list_locales() else Catalog()
    new = Catalog(
        locale.replace("-", "_"),
        header_comment=f"# threadcrew's own words in {locale}." if len(old) == 0 else old.header_comment,
        project="threadcrew",
        version="-",
        msgid_bugs_address="-",
        last_translator="-",
        language_team="-",
        revision_date=old.creation_date,
        creation_date=old.creation_date,
        fuzzy=False,
    )
    for singular, message in extract_messages().items():
        known = old.get(singular)
        new.add(message, known.string if known and known.id == message else None).flags.clear()
    with (LOCALES_FOLDER / f"{locale}.po").open("wb") as file:
        write_po(file, new, width=None, no_location=True)


if __name__ == "__main__":
    for each in {*list_locales(), *sys.argv[1:]}:
        update_catalogue(each)
