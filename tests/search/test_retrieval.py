import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from threadcrew.config.settings import DocumentRoot
from threadcrew.core.errors import Refusal
from threadcrew.search import ranking, retrieval
from threadcrew.search.passages import MAX_PASSAGE_BYTES, split_passages
from threadcrew.search.retrieval import SearchResults

PAGES = {
    "zh.md": "如果安装失败，请检查网络设置和代理。",
    "ja.md": "パスワードを忘れた場合は、設定画面から再発行できます。猫は対象外です。",
    "ko.md": "비밀번호를 잊은 경우 관리자에게 문의하세요.",
    "depth.md": "Set `subagents.maxSpawnDepth` to let children start their own.",
    "prose.md": "The max depth of a spawn is two. There is no cache of it, and you cannot force one in C.",
    "flag.md": "Build with `--no-cache` or `--force` after an upgrade, or when the layers of an image have gone stale.",
    "snake.md": "The variable is called HTTP_PROXY_URL, and the bindings are in C++ since 3.11.",
    "fr.md": "Le café est fermé. Die Straße nach Łódź. Cre\u0300me.",
    "hi.md": "किताब मेज़ पर है",
    "ru.md": "Перезапустите СЕРВЕР",
    "2023-05-08.md": "We met about the budget.",
    "2023-07-01.md": "We met about the budget again.",
    "who.md": "The Who",
}
FOUND_FIRST = {
    "zh.md": ["安装", "网络", "怎么设置代理？"],
    "ja.md": ["設定", "パスワード", "ﾊﾟｽﾜｰﾄﾞ", "猫の扱い"],
    "ko.md": ["비밀번호"],
    "depth.md": ["maxSpawnDepth", "maxspawndepth", "max_spawn_depth", "What does MAXSPAWNDEPTH do?"],
    "flag.md": ["--no-cache", "--force", "upgrading"],
    "snake.md": ["http proxy", "httpProxyUrl", "c++", "3.11"],
    "fr.md": ["cafe", "CAFÉ", "strasse", "lodz", "crème"],
    "hi.md": ["किताब"],
    "ru.md": ["сервер"],
    "2023-07-01.md": ["the budget in July"],
    "who.md": ["the who"],
}


async def test_words_are_found_however_they_are_written(corpus):
    await corpus.put(PAGES)
    wanted = {query: [page] for page, queries in FOUND_FIRST.items() for query in queries}
    assert {query: corpus.paths(query)[:1] for query in wanted} == wanted
    assert corpus.paths("what is the zebra") == []


async def test_any_query_is_safe(corpus):
    await corpus.put(PAGES)
    for query in (
        '"cafe',
        "cafe AND (",
        "NOT cafe*",
        "text:cafe",
        "NEAR(cafe",
        "cafe\0",
        "\ud800 cafe",
        "cafe " * 10**5,
    ):
        assert corpus.paths(query)[0] == "fr.md"

    @settings(max_examples=60)
    @given(st.text())
    def searched(query):
        assert {hit.path for hit in corpus.search(query)} <= {f"docs/{name}" for name in PAGES}

    searched()


async def test_a_default_result_is_full_of_distinct_passages(corpus):
    filler = " ".join(f"common{n}" for n in range(60))
    copies = {f"v{n}/same.md": f"Widgets widgets widgets. {filler}" for n in range(20)}
    near = {f"v{n}/near.md": f"Widgets widgets widgets of v{n}. {filler}" for n in range(20)}
    others = {f"{n}.md": "Widgets. " + " ".join(f"wörd{n}x{m}" for m in range(50)) for n in range(30)}
    await corpus.put(copies | near | others)
    hits = corpus.search("widgets")
    assert 7000 < len(SearchResults(hits, complete=False).render().encode()) <= 8000
    assert sum("common" in hit.text for hit in hits) == 1
    assert len(corpus.search("widgets", 3)) == 3


async def test_neighbouring_text_and_headings_count(corpus):
    quota = "## Two\n\nThe quota is ten{}.\n"
    others = {f"{n}.md": f"Nothing {n}." for n in range(10)}
    await corpus.put(
        others | {"a.md": quota.format(""), "b.md": "## One\n\nUploads go here.\n\n" + quota.format(" now")}
    )
    assert [hit.path for hit in corpus.search("uploads quota") if "quota" in hit.text] == ["docs/b.md", "docs/a.md"]


async def test_common_words_alone_still_find_where_they_meet(corpus, monkeypatch):
    monkeypatch.setattr(ranking, "_MAX_CANDIDATES", 4)
    await corpus.put(
        {f"{word}{n}.md": f"{word} {n}" for word in ("red", "fox") for n in range(9)} | {"z.md": "red fox"}
    )
    assert "z.md" in corpus.paths("red fox")


async def test_a_passage_has_its_lines_headings_and_link(corpus):
    guide = "\ufeff# Guide\r\n\r\nIntro.\r\n\r\n```sh\r\n# not a heading\r\n```\r\n\r\n## On Linux\r\n\r\nUse apt.\r\n"
    rst = "=====\nTools\n=====\n\nIntro.\n\nCompilers\n---------\n\nUse clang.\n"
    corpus.roots = [DocumentRoot(corpus.docs, url="https://example.org/docs")]
    await corpus.put({"a b/guide.md": guide, "tools.rst": rst})
    assert str(corpus.search("apt")[0]) == (
        "[docs/a b/guide.md:9-11 | Guide > On Linux | https://example.org/docs/a%20b/guide.md]\n## On Linux\n\nUse apt."
    )
    assert corpus.search("clang")[0].heading == "Tools > Compilers"
    corpus.roots = [DocumentRoot(corpus.docs, url="https://example.org/{page}.html")]
    assert corpus.search("clang")[0].url == "https://example.org/tools.html"


@settings(max_examples=60)
@given(st.lists(st.sampled_from(["# T\n", "---\n", "```\n", "\n", "word " * 90, "字" * 400, "x\n", "[Page 2]\n"])))
def test_the_passages_are_the_whole_document(parts):
    text = "".join(parts[:8]) + "end\n"
    cut = list(split_passages(text))
    assert "".join(each.text for each in cut) == text
    assert all(len(each.text.encode()) <= MAX_PASSAGE_BYTES for each in cut)


async def test_reading_on_gives_those_lines_and_no_other_file(corpus, tmp_path):
    lines = [f"line {n} " + "x " * (600 if n == 40 else 5) for n in range(1, 101)]
    (tmp_path / "secret.md").write_text("SECRET")
    await corpus.put({"long.md": "\n".join(lines), ".hidden.md": "SECRET"})
    for first in (1, 39, 40, 41):
        more = f"[More: continue with from={first + 2}]"
        expected = [f"[docs/long.md:{first}-{first + 1}]", *lines[first - 1 : first + 1], more]
        assert corpus.read("docs/long.md", first, 2).split("\n") == expected
    assert corpus.read("long.md:3-9", 100).endswith(lines[-1])
    corpus.roots = [DocumentRoot(corpus.docs, url="https://example.com/guide/")]
    for path in ("docs/long.md:3-9", "https://example.com/guide/long.md#L3-L9", f"{corpus.docs}/long.md:3"):
        assert corpus.read(path).split("\n")[1] == lines[2]
    for path in ("../secret.md", "docs/../secret.md", str(tmp_path / "secret.md"), ".hidden.md", "\ud800", ""):
        with pytest.raises(Refusal, match="no document"):
            corpus.read(path)
    with pytest.raises(Refusal, match="ends before"):
        corpus.read("long.md", 10**30)


async def test_an_agent_has_only_its_own_roots(corpus):
    public, staff = DocumentRoot(corpus.docs / "public/docs"), DocumentRoot(corpus.docs / "staff/docs")
    corpus.roots = [public, staff]
    await corpus.put({"public/docs/a.md": "salary bands", "staff/docs/a.md": "salary of ann", "staff/docs/b.md": "x"})
    assert {hit.path for hit in corpus.search("salary")} == {"docs/a.md", "docs~2/a.md"}
    assert [hit.text for hit in retrieval.search_documents(corpus.home, [public], "salary", None)] == ["salary bands"]
    with pytest.raises(Refusal):
        retrieval.read_lines(corpus.home, [public], "docs/b.md")
