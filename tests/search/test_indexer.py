import shutil

from tests.core.settings import agent, settings
from tests.documents import samples
from threadcrew.config.settings import DocumentRoot
from threadcrew.documents import reader
from threadcrew.search import library
from threadcrew.search.index import index_path, open_index


async def test_every_format_is_read_and_a_bad_file_stops_nothing(corpus):
    await corpus.put(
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
    found = {word: corpus.paths(word) for word in ("alpha", "bravo", "charlie", "delta", "cafe")}
    assert found == {"alpha": [], "bravo": ["a.HTML"], "charlie": ["b.pdf"], "delta": ["c.docx"], "cafe": ["d.txt"]}
    assert corpus.search("charlie")[0].heading == "Page 2" and corpus.search("golf")[0].heading == "Foxtrot & co"


async def test_a_document_whose_parser_failed_is_logged_and_tried_again_at_the_next_start(corpus, monkeypatch, caplog):
    with monkeypatch.context() as patched:
        patched.setattr(reader, "MAX_SECONDS", 0)
        await corpus.put({"manual.pdf": samples.pdf("zebra")})
    assert "manual.pdf is left out for now" in caplog.text and not corpus.paths("zebra")
    main = agent("main", documents=tuple(corpus.roots))
    await library.DocumentLibrary(lambda: settings(main, home=corpus.home)).refresh()
    assert corpus.paths("zebra") == ["manual.pdf"]


async def test_only_what_is_listed_is_indexed(corpus, tmp_path):
    (tmp_path / "outside.md").write_text("marker outside")
    corpus.docs.mkdir()
    (corpus.docs / "link.md").symlink_to(tmp_path / "outside.md")
    corpus.home = corpus.docs / "data"
    names = ("MEMORY.md", "memory/2026-01-01.md", ".git/a.md", "data/work/a.md", "a/memory/b.md", "a/c.txt", "d.md")
    names += ("a/e.py", "old/SOUL.md", "old/memory.md")
    await corpus.put({name: f"marker {name}" for name in names})
    assert set(corpus.paths("marker")) == {"a/memory/b.md", "a/c.txt", "d.md", "old/SOUL.md"}
    patterns = {"*.md": {"d.md"}, "a/*": {"a/c.txt"}, "a/**/*.{md,py}": {"a/memory/b.md", "a/e.py"}}
    for pattern, found in patterns.items():
        corpus.roots = [DocumentRoot(corpus.docs, pattern)]
        await corpus.put({})
        assert set(corpus.paths("marker")) == found
    corpus.roots = [DocumentRoot(corpus.docs / "MEMORY.md")]
    await corpus.put({})
    assert corpus.paths("marker") == ["MEMORY.md"] and "marker" in corpus.read("MEMORY.md")


async def test_the_terminals_index_keeps_out_of_the_bots_home_too(corpus):
    corpus.home = corpus.docs / "data/terminal"
    await corpus.put({name: f"marker {name}" for name in ("data/threadcrew.db", "data/work/a.md", "d.md")})
    assert corpus.paths("marker") == ["d.md"]


async def test_edits_and_deletions_are_followed_and_a_damaged_index_is_rebuilt(corpus):
    await corpus.put({"a.md": "# maxOne\nold 安装", "b.md": "gone"})
    (corpus.docs / "b.md").unlink()
    await corpus.put({"a.md": "new"})
    assert (corpus.paths("old gone 安装 maxOne"), corpus.paths("new")) == ([], ["a.md"])
    with open_index(corpus.home) as index:
        index.execute("CREATE VIRTUAL TABLE temp.terms USING fts5vocab(main, words, row)")
        assert {term for term, *_ in index.execute("SELECT * FROM terms")} == {"a", "new"}
    index_path(corpus.home).write_bytes(b"rubbish" * 1000)
    await corpus.put({})
    assert corpus.paths("new") == ["a.md"]


async def test_the_library_says_when_it_is_incomplete(corpus, monkeypatch):
    monkeypatch.setattr(library, "_INDEX_WAIT_SECONDS", 0)
    await corpus.put({"a.md": "first"})
    shutil.rmtree(corpus.home)
    main = agent("main", documents=tuple(corpus.roots))
    documents = library.DocumentLibrary(lambda: settings(main, home=corpus.home))
    assert "still being indexed" in (await documents.search(main, "first")).render()
    await documents.refresh()
    assert (await documents.search(main, "first")).render() == "[docs/a.md:1-1]\nfirst"


async def test_with_no_documents_the_library_does_not_look_again(corpus):
    documents = library.DocumentLibrary(lambda: settings(agent("main"), home=corpus.home))
    assert await documents.refresh() is None
    await corpus.put({"a.md": "no longer listed"})
    assert await documents.refresh() is None and not corpus.paths("listed")
