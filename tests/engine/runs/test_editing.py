"""An edit starts a request that its message had not, and reaches one that is still running."""

from dataclasses import replace

from tests.core.settings import CHANNEL, THREAD
from tests.engine.office import ANN, BOB, spawn
from threadcrew.core.incoming import Heard
from threadcrew.core.people import PlaceKind


async def edit(office, message, text, mentions_bot=True, place=CHANNEL):
    await office.engine.hear_edit(Heard(id=message, place=place, member=ANN, text=text, mentions_bot=mentions_bot))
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


async def test_an_edit_of_a_follow_up_reaches_the_run_that_it_joined(office):
    await office.open()
    await office.do("/subagents spawn coder job --thread")
    thread = replace(THREAD, channel=office.store.sessions[office.run(1).session].thread)
    message = await office.say("use Go", ANN, thread)
    await edit(office, message, "use Rust", mentions_bot=False, place=thread)
    assert "ann: use Rust" in (await office.answer("coder", "DONE")).text and office.run(1).task == "job"
    await office.say("@coder and mine", BOB, thread)
    await edit(office, message, "use Zig", mentions_bot=False, place=thread)
    assert "use Zig" not in office.open_calls("coder")[0].text


async def test_an_edit_in_a_private_thread_does_not_reach_a_run_that_answers_outside(office):
    await office.open()
    await office.do("/subagents spawn coder job")
    message = await office.say("/focus 1", ANN, private := replace(THREAD, kind=PlaceKind.PRIVATE_THREAD))
    await edit(office, message, "SECRET", mentions_bot=False, place=private)
    assert "SECRET" not in office.open_calls("coder")[0].text
