"""Each catalogue translates exactly the messages that the source marks."""

import gettext
import io
import re
from string import Formatter

import pytest
from babel.messages.mofile import write_mo

from tests.locales.catalogues import extract_messages, list_marking_calls, read_catalogue
from threadcrew.core.i18n import _, list_locales, use_locale

UPDATE = "run: python -m tests.locales.catalogues, and fill in the empty translations"

each_locale = pytest.mark.parametrize("locale", list_locales())


def placeholders(text):
    return {name for _, name, _, _ in Formatter().parse(text) if name is not None}


def forms(text):
    return [text] if isinstance(text, str) else list(text)


@each_locale
def test_no_entry_is_missing_or_stale(locale):
    entries = {message.id for message in read_catalogue(locale) if message.id and all(forms(message.string))}
    assert entries == set(extract_messages().values()), UPDATE


@each_locale
def test_a_translation_has_the_placeholders_of_its_message(locale):
    for message in filter(lambda message: message.id, read_catalogue(locale)):
        wanted, (*others, last) = placeholders(forms(message.id)[-1]), forms(message.string)
        assert placeholders(last) == wanted and all(placeholders(form) <= wanted for form in others), message.id


def test_a_message_is_given_the_values_that_it_names():
    for call, english in list_marking_calls():
        if given := {keyword.arg for keyword in call.keywords}:
            assert placeholders(english[-1]) - {"count"} == given - {"count"}, english


def test_a_number_before_a_noun_has_plural_forms():
    nouns = "agent|answer|call|character|day|file|member|memorie|message|minute|request|schedule|step|time|token|year"
    counted = re.compile(rf"\}} (\w+ed |more |model |unread |taught )?({nouns})s\b|\}} (\w+ed )?runs (for|in)")
    assert [each for each in extract_messages().values() if isinstance(each, str) and counted.search(each)] == []


def test_members_need_not_learn_turn_session_or_child():
    jargon = re.compile(r"\b(turns?|sessions?|child|children|descendants?|parent)\b", re.IGNORECASE)
    plain = re.compile(r"Your turn\.|the turn of the minute")
    assert [each for each in extract_messages() if jargon.search(plain.sub("", each))] == []


@each_locale
def test_the_bot_reads_a_catalogue_as_gettext_reads_its_compiled_form(locale):
    write_mo(compiled := io.BytesIO(), read_catalogue(locale))
    reference = gettext.GNUTranslations(io.BytesIO(compiled.getvalue()))
    with use_locale(locale):
        for message in extract_messages():
            assert _(message) == reference.gettext(message)
