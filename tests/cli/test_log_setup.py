import asyncio
import logging

import pytest

from threadcrew.cli.log_setup import LogFormatter, Redactor
from threadcrew.cli.output import escape_controls
from threadcrew.core.i18n import _, use_locale


@pytest.fixture
def log(caplog):
    caplog.handler.setFormatter(LogFormatter(Redactor({"the-key", "the-key-and-more"})))
    return logging.getLogger("threadcrew.providers")


def test_secrets_are_hidden_in_messages_and_tracebacks(log, caplog):
    try:
        raise ValueError("https://discord.com/api/webhooks/12/hOOk-t0ken_x?wait=true refused the-key-and-more")
    except ValueError:
        log.exception("POST %s with %r", "/interactions/34/aW50ZXJhY3Rpb24/callback", "the-key")
    assert "Traceback" in caplog.text and "/webhooks/12/[secret]?wait" in caplog.text
    assert not any(secret in caplog.text for secret in ("the-key", "and-more", "t0ken", "aW50"))


async def test_a_line_from_inside_a_run_names_it_once(log, caplog):
    async def work():
        log.warning("the model is busy")
        log.warning("run 1234 broke")

    await asyncio.create_task(work(), name="run 1234")
    assert [line.count("run 1234") for line in caplog.text.splitlines()] == [1, 1]


def test_other_peoples_text_cannot_forge_a_line_or_drive_the_terminal(log, caplog):
    log.warning("%s", "a\n2030-01-01 00:00:00 ERROR forged\x1b[2J")
    assert caplog.text.splitlines()[1] == r"    2030-01-01 00:00:00 ERROR forged\x1b[2J"
    assert escape_controls("名\t😀\r\n\r\x07\x9b\u202e\ud800") == "名\t😀\n" + r"\r\x07\x9b\u202e\ud800"


def test_the_log_is_english_whatever_language_a_value_was_written_in(caplog):
    caplog.handler.setFormatter(LogFormatter(Redactor(())))
    with use_locale("zh-CN"):
        logging.getLogger("threadcrew").warning("%s %s %d", _("Paused"), OSError(_("Cancel")), 3)
    assert "Paused Cancel 3" in caplog.text
