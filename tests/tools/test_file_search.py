import os

import pytest

from tests.documents import samples
from threadcrew.core.errors import Refusal
from threadcrew.core.files.workdir import FileQuery
from threadcrew.documents import reader
from threadcrew.workdirs import file_search, local
from threadcrew.workdirs.file_access import FileAccess

TREE = {
    "app/.gitignore": "\ufeff*.log\r\n!keep.log\r\n/build/\r\n!\r\n[z-a]\r\n",
    "app/.git/info/exclude": "node_modules/\n",
    "app/.git/config": "needle",
    "app/a.log": "needle",
    "app/build/out.py": "needle",
    "app/keep.log": "needle",
    "app/node_modules/x/i.js": "needle",
    "app/src/.gitignore": "!b.log\nlocal.py\n",
    "app/src/b.log": "needle",
    "app/src/build/c.py": "\ufeffNeedle\r\nneedle\r\n",
    "app/src/c.log": "needle",
    "app/src/d.ts": "\0needle",
    "app/src/local.py": "needle",
}


@pytest.fixture
def files(tmp_path):
    placed = {f"files/{path}": text for path, text in TREE.items()}
    for path, text in (placed | dict.fromkeys(["ws/guide.md", "ws/.env", "outside/s.py"], "needle")).items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_bytes(text.encode())
    (tmp_path / "files/door").symlink_to(tmp_path / "outside")
    (tmp_path / "files/peek").symlink_to(tmp_path / "outside/s.py")
    os.mkfifo(tmp_path / "files/pipe")
    return FileAccess(tmp_path / "files", tmp_path / "ws", [tmp_path / "ws/.env"])


def search_files(files, pattern, path=".", glob="", ignore_case=False):
    return list(file_search.find_matches(files, FileQuery(path, glob, pattern, ignore_case, 1, 100, 10_000), None))


def test_grep_skips_what_is_ignored_binary_private_or_behind_a_link(files):
    assert search_files(files, "^needle$") == [
        "app/keep.log:1:needle", "app/src/b.log:1:needle", "app/src/build/c.py:2:needle", "workspace/guide.md:1:needle",
    ]  # fmt: skip
    assert search_files(files, "^needle", "/work/app/src", "*.py", ignore_case=True) == [
        "app/src/build/c.py:1:Needle", "app/src/build/c.py:2:needle",
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("path", "glob", "names"),
    [
        ("app/src", "*.log", "app/src/b.log"),
        ("app/build", "", "app/build/out.py"),
        ("app/a.log", "*.log", "app/a.log"),
        ("app", "src/**/*.{py,ts}", "app/src/build/c.py app/src/d.ts"),
        ("app", "app/src/*.ts", "app/src/d.ts"),
        ("app/src", "!*.{py,log}", "app/src/.gitignore app/src/d.ts"),
        (".", "**/*.md", "workspace/guide.md"),
    ],
)
def test_find_takes_a_glob_from_the_path_or_the_top(files, path, glob, names):
    assert search_files(files, None, path, glob) == names.split()


def test_a_bad_search_is_refused_with_its_cause(files):
    for path, cause in {"door": "outside", "..": "outside", "workspace/.env": "outside", "no": "not exist"}.items():
        with pytest.raises(Refusal, match=cause):
            search_files(files, "x", path)
    with pytest.raises(Refusal, match="not a glob"):
        search_files(files, None, glob="[z-a]")


def test_a_long_line_is_shown_around_its_match(files):
    files.write("long", b"x" * 5000 + b"MARK" + b"y" * 5000)
    (line,) = search_files(files, "MARK")
    assert "xMARKy" in line and len(line) < 400


async def test_results_come_in_pages_that_lose_nothing(runner):
    await runner("write", path="f", content=f"{'é' * 250}\n" * 50)
    first = await runner("grep", pattern="é")
    shown = first.count("\nf:") + 1
    assert len(first.encode()) <= 16_000 and first.endswith(f"continue with offset {shown + 1}.]")
    rest = await runner("grep", pattern="é", offset=shown + 1)
    assert [int(line.split(":")[1]) for line in rest.split("\n")] == list(range(shown + 1, 51))
    assert await runner("find", pattern="*.none") == "No matches."
    with pytest.raises(Refusal, match="not a regular expression"):
        await runner("grep", pattern="f(")


async def test_a_pattern_that_never_ends_is_stopped(runner, monkeypatch):
    monkeypatch.setattr(local, "SEARCH_SECONDS", 0.5)
    await runner("write", path="f", content="a" * 80 + "!")
    with pytest.raises(Refusal, match="simpler pattern"):
        await runner("grep", pattern="(a+)+$")


async def test_grep_searches_a_document_as_read_shows_it_and_says_what_it_could_not(files):
    manual = samples.pdf("Preface", "Oil it.\nTighten the bolt to\n38 Nm.\nRest.", samples.SCAN)
    placed = {
        "a.log": "start\r\nbolt lost\r\n".encode("utf-16"), "b.pdf": b"%PDF-1.4 bolt", "manual": manual,
        "parts.XLSX": samples.xlsx(Nuts="nut", Stock="bolt"), "y.docx": samples.docx("A bolt"), "z.pdf": manual,
        "z.txt": b"bolt",
    }  # fmt: skip
    for name, data in placed.items():
        (files.root / name).write_bytes(data)
    lines = (await local.run_search(files, FileQuery(".", "", "bolt", False, 1, 100, 10_000))).splitlines()
    assert lines.pop(5).startswith("parts.XLSX:") and lines == [
        "z.txt:1:bolt",
        "a.log:2:bolt lost",
        "[b.pdf was not searched. The PDF is damaged.]",
        "manual:5:[Page 2] Oil it. Tighten the bolt to 38 Nm.",
        "[Not searched: 1 scanned page of manual, from line 8 on.]",
        "y.docx:1:A bolt",
        "[Not searched: 1 more document, from z.pdf on. Narrow path or glob.]",
    ]
    assert (await reader.read_document("manual", manual)).text.split("\n")[5 - 1] == "Tighten the bolt to"


async def test_pythons_doubts_about_a_pattern_stay_out_of_the_results(runner):
    await runner("write", path="list", content="a[0]")
    assert await runner("grep", pattern="a[[]0") == "list:1:a[0]"


async def test_grep_searches_a_table_in_a_code_page_and_a_log_with_a_zero_byte(files):
    table = "imię;miasto\nŁukasz;Łódź\nMałgorzata;Świętochłowice\nGrzegorz;Częstochowa\n"
    (files.root / "people.csv").write_bytes(table.encode("cp1250"))
    (files.root / "server.log").write_bytes(b"tick\n" * 50 + b"peer=\0\nERROR\n")
    found = await local.run_search(files, FileQuery(".", "", "Łódź|ERROR", False, 1, 100, 10_000))
    assert found.splitlines() == ["people.csv:2:Łukasz;Łódź", "server.log:52:ERROR"]


@pytest.mark.parametrize(("name", "encoding"), [("n.py", "utf-8"), ("n.txt", "utf-16")])
async def test_context_shows_each_line_near_a_match_once(files, name, encoding):
    (files.root / name).write_text("a\nb\nHIT\nc\nHIT\nd\ne\nf\nHIT", encoding=encoding)
    found = await local.run_search(files, FileQuery(name, "", "HIT", False, 1, 100, 10_000, context=1))
    assert found.replace(name, "").split() == ["-2-b", ":3:HIT", "-4-c", ":5:HIT", "-6-d", "-8-f", ":9:HIT"]


async def test_a_document_is_parsed_once_for_grep_and_read(files, monkeypatch):
    (files.root / "a.docx").write_bytes(data := samples.docx("Parsed only once"))
    query = FileQuery("a.docx", "", "once", False, 1, 100, 10_000)
    first = await local.run_search(files, query)
    monkeypatch.delattr(reader, "_run_parser")
    assert first == await local.run_search(files, query) == "a.docx:1:Parsed only once"
    assert (await reader.read_document("a.docx", data)).text == "Parsed only once"
