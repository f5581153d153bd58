"""An answer that a model writes beside a tool call reaches the member once."""

from dataclasses import replace

import pytest

from tests.core.settings import CHANNEL
from tests.engine.harness import MOD, spawn, tool, yield_turn
from threadcrew.engine.runs.interim_text import Remark, prepend_answers

ANSWER = "Renew the certificate first, then reload the proxy; the order matters."

STATEMENT = "Renew the certificate first, then reload the proxy; the order matters because of OCSP."
REPORT = "The job is finished. " + "All of its parts were built and tested without trouble. " * 6
WRITE = tool("write", path="notes.md", content="tls")


def times_shown(harness, channel=None):
    return sum(post.text.count(ANSWER) for post in harness.posts(ANSWER, channel))


@pytest.mark.parametrize("last", ["Noted.", "NO_REPLY", "", ANSWER])
@pytest.mark.parametrize("agent", ["main", "coder"])
async def test_it_outlasts_more_steps_and_a_restart(harness, agent, last):
    await harness.open()
    await (harness.ask("how?") if agent == "main" else harness.say("@coder how?"))
    await harness.answer(agent, ANSWER, tool("agents_list"))
    await harness.answer(agent, "Let me look.", tool("sessions_list"))
    await harness.restart()
    await harness.answer(agent, last)
    assert times_shown(harness) == 1 and not harness.posts("Let me look")


@pytest.mark.parametrize("last", ["Fixed.", ANSWER, f"{ANSWER}\n\nFixed."])
async def test_a_turn_says_it_before_it_waits_and_not_again(harness, last):
    await harness.open()
    await harness.ask("how?")
    await harness.answer("main", ANSWER, spawn())
    await harness.answer("main", yield_turn())
    assert times_shown(harness) == 1
    await harness.answer("coder", "Fixed.")
    await harness.answer("main", last)
    assert times_shown(harness) == 1 and len(harness.posts("Fixed.")) == 1


@pytest.mark.parametrize("last", ["NO_REPLY", yield_turn()])
async def test_a_short_answer_beside_a_spawn_is_posted_if_no_words_follow(harness, last):
    await harness.open()
    await harness.ask("which city? And have the bug fixed.")
    await harness.answer("main", "Let me look.", tool("agents_list"))
    await harness.answer("main", "It is Paris.", spawn())
    await harness.answer("main", last)
    assert [post.text for post in harness.posts("Paris")] == ["It is Paris."]


async def test_a_line_beside_a_spawn_does_not_stand_in_for_an_earlier_childs_result(harness):
    await harness.open()
    await harness.ask("have it fixed, then reviewed")
    await harness.answer("main", spawn(), yield_turn())
    await harness.answer("coder", "THE-FIX")
    await harness.answer("main", "Now the review.", spawn(agent="reviewer"))
    await harness.answer("main", "NO_REPLY")
    assert harness.posts("THE-FIX")


@pytest.mark.parametrize("is_locked", [False, True])
@pytest.mark.parametrize("calls", [(), (tool("agents_list"),)])
async def test_it_is_left_out_once_a_channel_that_it_drew_on_is_locked(harness, calls, is_locked):
    await harness.open()
    harness.surface.reader.keeps = True
    await harness.say(ANSWER, MOD, news := replace(CHANNEL, channel="30", name="news"))
    await harness.say("@coder how?")
    await harness.answer("coder", tool("message", action="read", channel=news.channel))
    await harness.command("/subagents send 1 and why?")
    if is_locked:
        harness.surface.directory.restrict(news.channel, MOD.id)
    await harness.answer("coder", ANSWER, *calls)
    await harness.answer("coder", "Done.")
    assert harness.posts("Done.") and times_shown(harness) == (not is_locked)


async def test_an_overtaken_answer_is_posted_without_a_call_written_as_text(harness):
    await harness.open()
    await harness.say("@coder how?")
    await harness.answer("coder", written := "{'name': 'read', 'arguments': {'path': 'notes.md'}}")
    await harness.command("/subagents send 1 and why?")
    await harness.answer("coder", f"{ANSWER}\n{written}")
    await harness.answer("coder", "Done.")
    assert times_shown(harness) == 1 and not harness.posts(written)


async def test_a_childs_parent_gets_it(harness):
    await harness.open()
    await harness.ask("how?")
    await harness.answer("main", spawn(), yield_turn())
    await harness.answer("coder", ANSWER, tool("agents_list"))
    await harness.answer("coder", "Noted.")
    assert ANSWER in harness.open_calls("main")[0].text


async def test_a_child_without_a_thread_keeps_it_through_a_wait(harness):
    await harness.open(subagents={"maxSpawnDepth": 2})
    await harness.command("/subagents spawn coder how?")
    await harness.answer("coder", ANSWER, spawn(agent="reviewer"), yield_turn())
    await harness.answer("reviewer", "Fine.")
    await harness.answer("coder", "Done.")
    assert times_shown(harness) == 1


async def test_a_thread_gets_it_and_its_next_run_does_not_repeat_it(harness):
    await harness.open()
    await harness.command("/subagents spawn coder how? --thread")
    await harness.answer("coder", ANSWER, tool("agents_list"))
    await harness.answer("coder", "NO_REPLY")
    await harness.command("/subagents send 1 more")
    await harness.answer("coder", "Done.")
    assert times_shown(harness, harness.store.sessions[harness.run(1).session].thread) == 1


@pytest.mark.parametrize(("remark", "is_kept"), [(f"{STATEMENT} " * 2, False), (f"{STATEMENT} " * 6, True)])
async def test_a_report_does_not_repeat_the_shorter_remarks_that_its_thread_has_shown(harness, remark, is_kept):
    await harness.open()
    await harness.command("/subagents spawn coder how? --thread")
    await harness.answer("coder", remark, tool("agents_list"))
    await harness.answer("coder", REPORT)
    assert harness.posts(STATEMENT) and (STATEMENT in harness.run(1).result) == is_kept


async def test_it_comes_with_a_question_that_refers_to_it(harness):
    await harness.open()
    await harness.say("@coder how?")
    await harness.answer("coder", ANSWER, tool("ask_user", question="Shall I?", choices=["Yes"]))
    (question,) = harness.posts(f"{ANSWER}\n\nShall I?")
    await harness.command(question.buttons[0][0])
    await harness.answer("coder", "Done.")
    assert times_shown(harness) == 1 and harness.posts("Done.")


@pytest.mark.parametrize(
    ("remark", "last"),
    [
        (STATEMENT, "I have noted that too."),
        (f"{STATEMENT} {STATEMENT}", REPORT),
        (f"{STATEMENT} Let me save that.", "Anything else?"),
        ("Paris.", "Done."),
        ("巴黎。", "好了。"),
        ("**No.**", "All 42 tests pass."),
        ("Port 8443.", "Saved."),
        ("Der Port ist 8443.", "Notiert."),
        ("I'll be brief: the port is 8443.", "Noted."),
        ("It is 8443.", "👍"),
        ("It is 8443.", "Hope that helps!"),
        ("Like this:\n```\nport = 8443\n```", REPORT),
        ("先更新证书，然后重新加载代理，顺序很重要。", "已记录。"),
        ("連接埠是8443。", "記下了。"),
    ],
)
def test_an_answer_beside_a_call_comes_before_the_last_message(remark, last):
    assert prepend_answers([Remark(remark, before_lookup=True)], last) == f"{remark}\n\n{last}"


@pytest.mark.parametrize(
    ("remark", "last"),
    [
        ("Let me look.", ""),
        ("Looking.", ""),
        ("Looking…", "Done."),
        ("Sure!", "It is in order."),
        ("Sure.", REPORT),
        ("Sure! I'll check the proxy's configuration and the certificate for you.", "Both of them are in order."),
        ("Next I will go through the configuration of the proxy, line by line:", "Done."),
        ("我來看一下設定檔。", "好了。"),
        ("稍等，我需要先查一下相关的文档和配置文件。", "配置没有问题。"),
        ("先更新证书，然后重新加载代理，顺序很重要。" * 3, "顺序很重要：先更新证书，然后重新加载代理。"),
        ("Checking the logs…", "Noted."),
        ("Checking whether the proxy is up.", "Done."),
        ("Of course! I can help with that. Let me look.", ""),
        ("Sure thing, opening the file now.", "Done."),
        ("Let me save that.", "Done."),
        ("To answer that, I need to read the configuration of the proxy.", "Port 8443."),
        ("Ich schaue mir zuerst die Konfiguration des Proxys an.", "Port 8443."),
        ("让我先查看一下配置文件，然后再回答你的问题。", "端口是8443。"),
        ("Found it.", "Port 8443."),
        ("Found it.", "It is auto-saved."),
        (f"{STATEMENT} Let me fix that.", REPORT),
        (STATEMENT, STATEMENT),
        (STATEMENT, "Because of OCSP, first renew the certificate and then reload the proxy."),
    ],
)
def test_commentary_and_what_is_said_again_are_left_out(remark, last):
    assert prepend_answers([Remark(remark, before_lookup=True)], last) == last


def test_an_answer_is_given_once_however_often_it_was_written():
    remarks = [Remark(text, before_lookup=True) for text in (STATEMENT, "Now let me check it.", STATEMENT)]
    assert prepend_answers(remarks, "") == STATEMENT
    assert prepend_answers([Remark(STATEMENT)], STATEMENT[:27]) == STATEMENT


@pytest.mark.parametrize(
    ("remark", "last"),
    [
        ("Paris.", "Saved."),
        ("巴黎。", "已寫入第2行。"),
        ("No.", "That is in your file of notes now, so ask whenever you would like to hear it again."),
        ("It is Paris. I will note that:", "Done."),
        (STATEMENT, REPORT),
    ],
)
def test_what_no_lookup_follows_is_an_answer(remark, last):
    assert prepend_answers([Remark(remark)], last) == f"{remark}\n\n{last}"


def test_a_report_takes_the_place_of_a_short_line():
    assert prepend_answers([Remark("Now the README.")], REPORT) == REPORT


async def test_only_what_follows_the_last_lookup_counts_however_short(harness):
    await harness.open()
    await harness.ask("which city?")
    await harness.answer("main", "A note first.", WRITE)
    await harness.answer("main", "Let me look.", tool("agents_list"))
    await harness.answer("main", "Paris.", WRITE)
    await harness.answer("main", "Saved.")
    assert harness.posts("Saved.")[0].text == "Paris.\n\nSaved."


async def test_many_lines_of_narration_do_not_push_it_out(harness, monkeypatch):
    monkeypatch.setattr("threadcrew.engine.runs.interim_text.MAX_REMARKS", 2)
    await harness.open()
    await harness.ask("how?")
    for text, name in ((ANSWER, "agents_list"), ("Looking.", "sessions_list"), ("Once more.", "agents_list")):
        await harness.answer("main", text, tool(name))
    await harness.answer("main", "Done.")
    assert times_shown(harness) == 1
