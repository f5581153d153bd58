import asyncio
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from threadcrew.cli.terminal_chat import demo_settings, open_terminal_chat
from threadcrew.core.i18n import use_locale
from threadcrew.terminal.app import CrewApp
from threadcrew.terminal.demo import ScriptedModels
from threadcrew.terminal.markdown import render_markdown
from threadcrew.terminal.plain_text import PlainPrinter, submit_lines
from threadcrew.terminal.scrollback import MessageKind, RoomMessage
from threadcrew.terminal.widgets import PostButton


def open_demo(home):
    return open_terminal_chat(demo_settings(home), ScriptedModels(pace=0), plain=True)


@asynccontextmanager
async def on_screen(user, size):
    async with CrewApp(user, "test").run_test(size=size) as pilot:
        yield pilot
        # As a person leaves. Otherwise `run_test` takes the widgets away while posts still arrive.
        pilot.app.exit()
        await pilot.app._task


def all_messages(user):
    return [entry for room in user.scrollback.rooms.values() for entry in room.entries.values()]


async def wait_for_text(user, words):
    await asyncio.wait_for(user.wait_until(lambda: any(words in entry.text for entry in all_messages(user))), 20)


async def press(pilot, label):
    async with asyncio.timeout(20):
        while not (found := [each for each in pilot.app.query(PostButton) if str(each.label) == label]):
            await pilot.pause()
    found[-1].press()
    await pilot.pause()


async def test_a_completed_mention_asks_a_question_that_a_button_answers(tmp_path):
    async with open_demo(tmp_path) as user, on_screen(user, (80, 24)) as pilot:
        await pilot.pause()
        await pilot.press("@", "r", "e", "s", "tab", "x", "enter")
        await press(pilot, "Thorough")
        await wait_for_text(user, "token bucket")
        assert all_messages(user)[0].text == "@researcher x"


async def test_a_run_comes_back_after_a_restart_and_its_card_steers_it(tmp_path):
    async with open_demo(tmp_path) as user:
        await user.submit(user.channel, "/subagents spawn reviewer look --thread")
        await asyncio.wait_for(user.wait_until(lambda: len(user.scrollback.rooms) == 2), 20)
    async with open_demo(tmp_path) as user, on_screen(user, (120, 30)) as pilot:
        await press(pilot, "Steer")
        await pilot.press("x", "enter")
        await wait_for_text(user, "keep it short")
        assert [pane.room.name for pane in pilot.app.panes.values()] == ["main", "#1 reviewer: look"]


async def test_the_file_of_a_result_is_saved(tmp_path):
    async with open_demo(tmp_path) as user:
        await user.submit(user.channel, "@coder anything")
        await wait_for_text(user, "· done")
        await user.wait_until(lambda: user.is_idle)
        (path,) = [path for entry in all_messages(user) for path in entry.files]
        assert Path(path).read_text().startswith("def allow")


@pytest.mark.parametrize(
    ("written", "seen"),
    [
        ("[red]x[/red] [@click=app.quit]y[/]", "[red]x[/red] [@click=app.quit]y[/]"),
        ("a\x1b[2Jb\x9b\u202e", "a␛[2Jb\ufffd\ufffd"),
        ("-# **hi** <@2> `<@2>`", "hi @you <@2>"),
        ("```python\nx = '**'\n```\nafter", "  x = '**'\nafter"),
    ],
)
def test_markdown_is_drawn_and_nothing_else_is_interpreted(written, seen):
    assert render_markdown(written, {}).plain == seen


def test_without_a_terminal_the_demo_plays_as_text_and_leaves_nothing(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "threadcrew", "demo"]
    env = {"HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
    done = subprocess.run(command, env=env, cwd=tmp_path, input="", capture_output=True, text=True, timeout=60)
    assert done.returncode == 0
    assert all(words in done.stdout for words in ("scripted", "for each account", "killed", "where we stand"))
    assert "Remembered: Uses Windows" in done.stdout and "admin.exe" in done.stdout and "accounts.md" in done.stdout
    assert "textual" not in done.stderr and not list(tmp_path.iterdir())


async def test_a_plain_chat_ends_when_its_reader_has_gone(tmp_path, monkeypatch):
    def write(text):
        if "hello" not in text:
            raise BrokenPipeError

    async def chat():
        async with open_terminal_chat(demo_settings(tmp_path), ScriptedModels(pace=0), plain=True) as user:
            await submit_lines(user, ["hello"])

    monkeypatch.setattr("click.echo", write)
    with pytest.raises(BrokenPipeError):
        await asyncio.wait_for(chat(), 30)


@pytest.mark.parametrize(
    ("line", "reply"),
    [
        ("/talk codr", "你是不是想输入 `coder`"),
        ("/attach", "请指定文件"),
        ("/nosuch", "没有 `/nosuch`"),
        ("/subagents", "后面要接"),
    ],
)
async def test_the_terminals_own_refusals_are_translated(tmp_path, line, reply):
    with use_locale("zh-CN"):
        async with open_demo(tmp_path) as user:
            await user.submit(user.channel, line)
            typed, answer = all_messages(user)
    assert typed.author == "你" and reply in answer.text


@pytest.mark.parametrize("total", ["$0.02 in all", "共 $0.02"])
async def test_a_plain_board_is_not_printed_again_for_a_cost_in_any_language(tmp_path, total):
    printed = []
    async with open_demo(tmp_path) as user:
        PlainPrinter(user.scrollback, printed.append)
        for text in ("-# **2** · a", f"-# **2** · a · {total}", f"-# **2** · b · {total}"):
            user.scrollback.put_message(user.channel, RoomMessage(id="9", kind=MessageKind.CARD, author="", text=text))
    assert len(printed) == 2
