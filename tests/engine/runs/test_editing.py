"""An edit starts a request that its message had not, and reaches one that is still running."""

from tests.core.settings import CHANNEL
from tests.engine.office import ANN, spawn
from threadcrew.core.incoming import Heard


async def edit(office, message, text, mentions_bot=True):
    await office.engine.hear_edit(Heard(id=message, place=CHANNEL, member=ANN, text=text, mentions_bot=mentions_bot))
    await office.settle()


async def test_adding_the_mention_starts_one_request_however_often_it_is_edited(office):
    await office.open()
    message = await office.say("what is a mutex")
    await edit(office, message, "what is a mutex?", mentions_bot=False)
    assert not office.desk.calls
    await edit(office, message, "what is a mutex?")
    await edit(office, message, "what is a mutex?")
    await office.answer("main", "A LOCK")
    await edit(office, message, "what is a semaphore?")
    await edit(office, message, "@coder what is a mutex?", mentions_bot=False)
    assert len(office.desk.calls) == 1


async def test_an_edit_interrupts_the_run_and_there_is_one_answer(office):
    await office.open()
    message = await office.say("@coder sort in Go")
    await edit(office, message, "@coder sort in Rust", mentions_bot=False)
    assert "ann: sort in Rust" in (await office.answer("coder", "SORTED")).text
    assert len(office.shown("SORTED")) == 1 and not office.open_calls() and office.run(1).task == "sort in Rust"


async def test_an_edit_reaches_the_children_of_a_turn_that_has_ended(office):
    await office.open()
    message = await office.ask("sort in Go")
    await office.answer("main", spawn("THE-TASK"))
    await office.answer("main", "started")
    await edit(office, message, "sort in Rust")
    assert "sort in Rust" in office.open_calls("coder")[0].text and office.run(1).task == "THE-TASK"
