import shutil

from tests.core.settings import agent, settings
from tests.documents import samples
from threadcrew.config.settings import Source
from threadcrew.search import library
from threadcrew.search.index import index_path, opened


async def test_every_format_is_read_and_a_bad_file_stops_nothing(shelf):
    await shelf.put(
        {
            "a.HTML": "<html><script>alpha()</script><h1>Title</h1><p>bravo &amp; co</p></html>",
            "titled.html": "<head><title>Foxtrot &amp; co</title></head><p>golf</p>",
            "b.pdf": samples.pdf("first", "charlie"),
            "c.docx": samples.docx("delta"),
            "d.txt": "echo café".encode("utf-16"),
            "broken.pdf": b"%PDF-1.4 alpha",
            "e.py": "alpha",
        }
    )
    found = {word: shelf.paths(word) for word in ("alpha", "bravo", "charlie", "delta", "cafe")}
    assert found == {"alpha": [], "bravo": ["a.HTML"], "charlie": ["b.pdf"], "delta": ["c.docx"], "cafe": ["d.txt"]}
    assert shelf.search("charlie")[0].heading == "Page 2" and shelf.search("golf")[0].heading == "Foxtrot & co"


async def test_only_what_is_listed_is_indexed(shelf, tmp_path):
    (tmp_path / "outside.md").write_text("marker outside")
    shelf.docs.mkdir()
    (shelf.docs / "link.md").symlink_to(tmp_path / "outside.md")
    shelf.home = shelf.docs / "data"
    names = ("MEMORY.md", "memory/2026-01-01.md", ".git/a.md", "data/work/a.md", "a/memory/b.md", "a/c.txt", "d.md")
    names += ("a/e.py", "old/SOUL.md", "old/memory.md")
    await shelf.put({name: f"marker {name}" for name in names})
    assert set(shelf.paths("marker")) == {"a/memory/b.md", "a/c.txt", "d.md", "old/SOUL.md"}
    patterns = {"*.md": {"d.md"}, "a/*": {"a/c.txt"}, "a/**/*.{md,py}": {"a/memory/b.md", "a/e.py"}}
    for pattern, found in patterns.items():
        shelf.sources = [Source(shelf.docs, pattern)]
        await shelf.put({})
        assert set(shelf.paths("marker")) == found
    shelf.sources = [Source(shelf.docs / "MEMORY.md")]
    await shelf.put({})
    assert shelf.paths("marker") == ["MEMORY.md"] and "marker" in shelf.read("MEMORY.md")


async def test_the_terminals_index_keeps_out_of_the_bots_home_too(shelf):
    shelf.home = shelf.docs / "data/terminal"
    await shelf.put({name: f"marker {name}" for name in ("data/threadcrew.db", "data/work/a.md", "d.md")})
    assert shelf.paths("marker") == ["d.md"]


async def test_edits_and_deletions_are_followed_and_a_damaged_index_is_rebuilt(shelf):
    await shelf.put({"a.md": "# maxOne\nold 安装", "b.md": "gone"})
    (shelf.docs / "b.md").unlink()
    await shelf.put({"a.md": "new"})
    assert (shelf.paths("old gone 安装 maxOne"), shelf.paths("new")) == ([], ["a.md"])
    with opened(shelf.home) as index:
        index.execute("CREATE VIRTUAL TABLE temp.terms USING fts5vocab(main, words, row)")
        assert {term for term, *_ in index.execute("SELECT * FROM terms")} == {"a", "new"}
    index_path(shelf.home).write_bytes(b"rubbish" * 1000)
    await shelf.put({})
    assert shelf.paths("new") == ["a.md"]


async def test_the_library_says_when_it_is_incomplete(shelf, monkeypatch):
    monkeypatch.setattr(library, "_PATIENCE", 0)
    await shelf.put({"a.md": "first"})
    shutil.rmtree(shelf.home)
    main = agent("main", documents=tuple(shelf.sources))
    documents = library.Library(lambda: settings(main, home=shelf.home))
    assert "still being indexed" in (await documents.search(main, "first")).shown()
    await documents.refresh()
    assert (await documents.search(main, "first")).shown() == "[docs/a.md:1-1]\nfirst"


async def test_with_no_documents_the_library_does_not_look_again(shelf):
    documents = library.Library(lambda: settings(agent("main"), home=shelf.home))
    assert await documents.refresh() is None
    await shelf.put({"a.md": "no longer listed"})
    assert await documents.refresh() is None and not shelf.paths("listed")
