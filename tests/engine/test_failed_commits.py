"""One transaction fails at its commit, between two that belong together."""

from dataclasses import replace

from tests.core.settings import CHANNEL
from tests.engine.agent.test_write_up import work_until_last_call
from tests.engine.harness import ANN, BOB, MOD, tool
from tests.features.helpdesk.test_helpdesk import POST, count_offers
from threadcrew.config.sections.discord import Account
from threadcrew.config.sections.limits import Limits
from threadcrew.core.chat.incoming import Attachment
from threadcrew.core.chat.people import PlaceKind


async def test_a_refused_post_is_still_offered_a_human(harness, later):
    desk = {"channels": {POST.parent: {"helpdesk": {"escalateTo": "77"}}, "*": {}}}
    await harness.open(accounts={"default": Account(guilds={POST.guild: desk})})
    await harness.command("/crew pause", MOD)
    failed = harness.fail_commit("INSERT INTO posts", "Ask a human")
    await harness.say("It fails", ANN, POST, opens_thread=True)
    await later(5)
    assert failed.is_set() and count_offers(harness) == len(harness.posts("is paused in")) == 1


async def test_a_write_up_is_paid_for_once(harness, later):
    await harness.open(limits=Limits(stepsPerRun=5))
    await harness.say("@coder job")
    await harness.answer("coder", tool("write", path="a.txt", content="old"), tool("attach", path="a.txt"))
    await harness.answer("coder", tool("write", path="a.txt", content="new"))
    failed = harness.fail_commit("INSERT INTO files")
    await harness.answer("coder", tool("third"))
    await harness.answer("coder", tool("fourth"))
    await later(5)
    await harness.answer(await work_until_last_call(harness), "FINDINGS")
    await later(5)
    (post,) = harness.posts("FINDINGS")
    assert failed.is_set() and [file.data for file in post.files] == [b"new"]


async def test_the_result_of_a_call_that_never_began_goes_to_its_own_run(harness, later):
    await harness.open()
    await harness.say("@coder job")
    await harness.say("@reviewer job", BOB)
    failed = harness.fail_commit("INSERT INTO calls")
    await harness.answer("coder", tool("unknown"))
    await harness.answer("reviewer", tool("ask_user", question="Which?"))  # its call takes the id that is free again
    await later(5)
    assert failed.is_set() and "There is no tool 'unknown'" in harness.results("coder")[0]
    assert harness.store._db.execute("SELECT result FROM calls").fetchall() == [(None,)]


async def test_a_saved_attachment_goes_with_its_message(harness, later):
    await harness.open()
    failed = harness.fail_commit("INSERT INTO saved_files")
    message = await harness.say("@coder look", attachments=(Attachment(name="a.txt", size=6, url="SECRET", id="7"),))
    assert failed.is_set() and list(harness.home.rglob("a.txt"))
    await harness.delete(message)
    await later(5)
    assert not list(harness.home.rglob("a.txt"))


async def test_a_guests_file_is_known_as_theirs(harness, later):
    await harness.open()
    await harness.command("/subagents spawn coder job --thread")
    await harness.answer("coder", "RESULT")
    thread = next(iter(harness.surface.thread_names))
    await harness.ask("more", BOB, replace(CHANNEL, channel=thread, parent=CHANNEL.channel, kind=PlaceKind.THREAD))
    failed = harness.fail_commit("INSERT INTO saved_files", "b.txt")
    await harness.answer("coder", tool("write", path="b.txt", content="BOBS"))
    await later(5)
    assert failed.is_set() and "unknown" not in harness.results("coder")[0]
    assert harness.store._db.execute("SELECT 1 FROM saved_files WHERE path = 'b.txt'").fetchall()
