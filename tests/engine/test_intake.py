"""An edit starts a request that its message had not, and reaches one that is still running."""

from dataclasses import replace

from tests.core.settings import CHANNEL, THREAD
from tests.engine.harness import ANN, BOB, spawn
from threadcrew.core.chat.incoming import IncomingMessage
from threadcrew.core.chat.people import PlaceKind


async def edit(harness, message, text, mentions_bot=True, place=CHANNEL):
    await harness.engine.handle_edit(
        IncomingMessage(id=message, place=place, member=ANN, text=text, mentions_bot=mentions_bot)
    )
    await harness.settle()


async def test_adding_the_mention_starts_one_request_however_often_it_is_edited(harness):
    await harness.open()
    message = await harness.say("what is a mutex")
    await edit(harness, message, "what is a mutex?", mentions_bot=False)
    assert not harness.model.calls
    await edit(harness, message, "what is a mutex?")
    await edit(harness, message, "what is a mutex?")
    await harness.answer("main", "A LOCK")
    await edit(harness, message, "what is a semaphore?")
    await edit(harness, message, "@coder what is a mutex?", mentions_bot=False)
    assert len(harness.model.calls) == 1


async def test_an_edit_interrupts_the_run_and_there_is_one_answer(harness):
    await harness.open()
    message = await harness.say("@coder sort in Go")
    await edit(harness, message, "@coder sort in Rust", mentions_bot=False)
    assert "ann: sort in Rust" in (await harness.answer("coder", "SORTED")).text
    assert len(harness.posts("SORTED")) == 1 and not harness.open_calls() and harness.run(1).task == "sort in Rust"


async def test_an_edit_reaches_the_children_of_a_turn_that_has_ended(harness):
    await harness.open()
    message = await harness.ask("sort in Go")
    await harness.answer("main", spawn("THE-TASK"))
    await harness.answer("main", "started")
    await edit(harness, message, "sort in Rust")
    assert "sort in Rust" in harness.open_calls("coder")[0].text and harness.run(1).task == "THE-TASK"


async def test_an_edit_of_a_follow_up_reaches_the_run_that_it_joined(harness):
    await harness.open()
    await harness.command("/subagents spawn coder job --thread")
    thread = replace(THREAD, channel=harness.store.sessions[harness.run(1).session].thread)
    message = await harness.say("use Go", ANN, thread)
    await edit(harness, message, "use Rust", mentions_bot=False, place=thread)
    assert "ann: use Rust" in (await harness.answer("coder", "DONE")).text and harness.run(1).task == "job"
    await harness.say("@coder and mine", BOB, thread)
    await edit(harness, message, "use Zig", mentions_bot=False, place=thread)
    assert "use Zig" not in harness.open_calls("coder")[0].text


async def test_an_edit_in_a_private_thread_does_not_reach_a_run_that_answers_outside(harness):
    await harness.open()
    await harness.command("/subagents spawn coder job")
    message = await harness.say("/focus 1", ANN, private := replace(THREAD, kind=PlaceKind.PRIVATE_THREAD))
    await edit(harness, message, "SECRET", mentions_bot=False, place=private)
    assert "SECRET" not in harness.open_calls("coder")[0].text
