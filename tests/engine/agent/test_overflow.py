"""A refusal in unknown words may mean that the prompt is too long."""

from threadcrew.config.sections.discord import Moderation
from threadcrew.core.errors import Rejected

REFUSAL = Rejected("It did not accept the request.")


async def test_it_is_compacted_once_where_a_shorter_request_worked(office):
    await office.open()
    for text in ("one", "two", "three"):
        await office.ask(f"{text} " * 300)
        await office.answer("main", "ok")
    await office.ask("LATEST")
    first = await office.answer("main", REFUSAL)
    await office.answer("main", "A summary.")
    second = await office.answer("main", REFUSAL)
    assert "LATEST" in second.text and len(second.text) < len(first.text) * 0.6
    assert office.shown("did not accept") and not office.open_calls()


async def test_a_first_request_just_fails_but_a_long_one_does_not_fail_the_next(office):
    await office.open()
    await office.ask("long " * 2000)
    await office.answer("main", REFUSAL)
    assert office.shown("did not accept") and not office.open_calls()
    await office.ask("short")
    await office.answer("main", REFUSAL)
    await office.answer("main", REFUSAL)  # the summary
    last = await office.answer("main", "FINE")
    assert office.shown("FINE") and len(last.text) < 5000


async def test_the_summary_is_a_warning_each_time_in_the_log_and_once_in_the_log_channel(office, caplog):
    await office.open(moderation=Moderation(logChannel="99"))
    for _ in range(2):
        for text in ("one", "two", "three"):
            await office.ask(f"{text} " * 300)
            await office.answer("main", "ok")
        await office.ask("LATEST")
        for reply in (REFUSAL, "A summary.", "FINE"):
            await office.answer("main", reply)
    assert caplog.text.count("unknown reason") == 2 and len(office.shown("unknown reason")) == 1
