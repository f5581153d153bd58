import re

import pytest

from threadcrew.config.sections.tools import Repo
from threadcrew.core.agent.tool_output import fit_output
from threadcrew.core.chat.posts import File
from threadcrew.core.errors import Refusal


async def test_a_long_file_is_read_whole_page_by_page(runner):
    lines = [f"行 {number}" * (number % 9) for number in range(6000)]
    await runner("write", path="long.txt", content="\n".join(lines) + "\n")
    seen, offset = [], 1
    while more := re.search(
        r"\n\[Lines .* offset (\d+)\.\]$", page := await runner("read", path="long.txt", offset=offset)
    ):
        assert len(page.encode()) <= 16_000
        seen += page[: more.start()].split("\n")
        offset = int(more[1])
    assert offset > 1 and seen + page.splitlines() == [f"{number}\t{line}" for number, line in enumerate(lines, 1)]


async def test_read_says_where_it_stopped_and_why(runner):
    await runner("write", path="f", content="a\n" + "é" * 9000 + "END" + "\nc\nd")
    assert await runner("read", path="f", offset=3, limit=1) == "3\tc\n[Lines 3-3 of 4. Continue with offset 4.]"
    start, column = re.fullmatch(
        r"2\t(é+)\n.*offset 2 and column (\d+)\.\]", await runner("read", path="f", offset=2)
    ).groups()
    assert await runner("read", path="f", offset=2, column=column) == f"2\t{'é' * (9000 - len(start))}END\n3\tc\n4\td"
    with pytest.raises(Refusal, match="last line is 4"):
        await runner("read", path="f", offset=5)
    await runner("write", path="f", content="")
    assert await runner("read", path="f") == "f is empty."


async def test_a_directory_is_read_in_order_and_in_pages(runner):
    for name in ("d/b", "d/a/x", "d/c"):
        await runner("write", path=name, content="")
    assert await runner("read", path="d", limit=2) == "a/\nb\n[Lines 1-2 of 3. Continue with offset 3.]"
    assert await runner("read", path="d", offset=3) == "c"
    assert await runner("read", path="workspace") == "workspace is an empty directory."


@pytest.mark.parametrize(
    ("old", "shown"),
    [
        ("def total(items):\n  return sum(items)", "201\tdef total(items):\n202\t    return sum(items)"),
        ("retrun sum(itens)", "202\t    return sum(items)"),
        ("value_57=57", "58\tvalue_57 = 57"),
        ("nothing like it", "exactly."),
    ],
)
async def test_a_failed_edit_shows_the_nearest_match(runner, old, shown):
    filler = "".join(f"value_{number} = {number}\n" for number in range(200))
    await runner("write", path="f", content=f"{filler}def total(items):\n    return sum(items)\n")
    with pytest.raises(Refusal) as refusal:
        await runner("edit", path="f", oldText=old, newText="")
    assert str(refusal.value).endswith(shown)


async def test_a_long_result_keeps_both_ends_and_names_a_file_with_all_of_it(runner):
    text = f"START{'é' * 20_000}END"
    shown = await fit_output(text, 16_000, runner.workdir)
    assert len(shown.encode()) <= 16_000 and shown.startswith("START") and shown.endswith("END")
    assert await runner.workdir.read(re.search(r"is in (\S+)", shown)[1]) == text.encode()
    assert await fit_output("x" * 16_000, 16_000, runner.workdir) == "x" * 16_000


async def test_a_file_with_a_bom_and_crlf_is_read_cleanly_and_edited_in_kind(runner):
    await runner.workdir.write("f", b"\xef\xbb\xbfone\r\ntwo\r\ncaf\xc3\xa9\r\n")
    assert await runner("read", path="f") == "1\tone\n2\ttwo\n3\tcafé"
    await runner.workdir.write("f", b"\xef\xbb\xbfone\r\ntwo\r\ncaf\xe9\r\n")
    await runner("edit", path="f", oldText="one\ntwo", newText="1\n2")
    await runner("edit", path="f", oldText="2", newText="2\n3")
    assert await runner.workdir.read("f") == b"\xef\xbb\xbf1\r\n2\r\n3\r\ncaf\xe9\r\n"


@pytest.mark.parametrize(
    ("old", "cause"),
    [("zzz", "is not in"), ("x", r"more than once.*lines 1, 3"), ("aa", "more than once"), ("", "empty")],
)
async def test_an_edit_that_does_not_match_exactly_once_changes_nothing(runner, old, cause):
    await runner("write", path="f", content="x\naaa\nx\n")
    with pytest.raises(Refusal, match=cause):
        await runner("edit", path="f", oldText=old, newText="new")
    assert await runner.workdir.read("f") == b"x\naaa\nx\n"


async def test_a_binary_file_can_be_attached_but_not_read_or_edited(runner):
    await runner.workdir.write("out/a.png", b"PNG\0")
    for tool, arguments in {"read": {}, "edit": {"oldText": "P", "newText": ""}}.items():
        with pytest.raises(Refusal, match="binary"):
            await runner(tool, path="out/a.png", **arguments)
    assert (await runner("attach", path="out/a.png")).files == (File("a.png", b"PNG\0", origin="out/a.png"),)


async def test_an_unsandboxed_command_runs_only_once_approved(runner):
    assert await runner("exec", command="echo hi; exit 2") == "hi\n[Exit code 2]"
    assert runner.approved == ["echo hi; exit 2"]

    def deny(command):
        raise Refusal("Denied.")

    runner.call.require_approval = deny
    with pytest.raises(Refusal, match="Denied"):
        await runner("exec", command="touch ran")
    with pytest.raises(Refusal, match="does not exist"):
        await runner("read", path="ran")


async def test_a_command_that_runs_out_of_time_says_so(runner):
    assert await runner("exec", command="sleep 60", timeout=0.1) == "[Timed out after 0.1 s]"


async def test_only_a_child_may_ask_and_its_choices_are_tidied(runner):
    runner.call.ask = lambda question, choices: "|".join(choices)
    assert await runner("ask_user", question="Which?", choices=["a", " a", "", 2]) == "a|2"
    with pytest.raises(Refusal, match="at most"):
        await runner("ask_user", question="Which?", choices=list(range(11)))
    assert runner.tools["ask_user"].usable(runner.agent, runner.session)
    runner.session.depth = 0
    assert not runner.tools["ask_user"].usable(runner.agent, runner.session)


def test_the_model_learns_repositories_by_name_only(runner):
    runner.configure(repos={"shop": Repo(url="https://git.example/internal.git")})
    assert "shop" in repr(runner.tools["checkout"].spec) and "internal" not in repr(runner.tools["checkout"].spec)


def test_a_crash_never_repeats_an_edit_or_a_command(runner):
    assert {name for name, tool in runner.tools.items() if not tool.repeatable} == {"edit", "exec"}
