import pytest

from threadcrew.config.settings import DocumentRoot
from threadcrew.search import retrieval
from threadcrew.search.passages import find_title, split_passages
from threadcrew.search.ranking import rank_texts

MKDOCS, SPHINX, DOCUSAURUS = "../mkdocs.yml", "conf.py", "../docusaurus.config.ts"


@pytest.mark.parametrize(
    ("config", "template", "name", "front", "link"),
    [
        (MKDOCS, "{page}/", "index.md", "", ""),
        (MKDOCS, "{page}/", "a/README.md", "", "a/"),
        (MKDOCS, "{page}.html", "a/README.md", "", "a/index.html"),
        (MKDOCS, "{page}/", "a/01-b.md", "slug: c\nid: d", "a/01-b/"),
        (SPHINX, "{page}.html", "a/README.md", "", "a/README.html"),
        (SPHINX, "{page}/", "a/index.rst", "", "a/"),
        (DOCUSAURUS, "{page}", "01-a/02-b.md", "", "a/b"),
        (DOCUSAURUS, "{page}", "2021-11-b.md", "", "2021-11-b"),
        (DOCUSAURUS, "{page}", "a/A.mdx", "id: d", "a/"),
        (DOCUSAURUS, "{page}", "a/b.md", "id: d # old", "a/d"),
        (DOCUSAURUS, "{page}", "a/index.md", "slug: '../c'", "c"),
        (DOCUSAURUS, "{page}/", "a/b.md", "slug: /", ""),
        (".none", "{page}/", "a/b.md", 'id: d\nslug: "/c"', "c/"),
        (MKDOCS, "{page}.md", "a/README.md", "", "a/README.md"),
    ],
)
async def test_a_page_is_cited_and_read_where_its_generator_puts_it(corpus, config, template, name, front, link):
    corpus.roots = [DocumentRoot(corpus.docs, url=f"https://example.org/{template}")]
    await corpus.put({config: "", name: f"---\n{front}\n---\n\nUnpack it.\n"})
    assert corpus.search("unpack")[0].url == f"https://example.org/{link}"
    assert "Unpack it." in corpus.read(f"https://example.org/{link}#top")


def test_a_passage_ends_with_a_sentence_and_not_with_a_wrapped_line():
    text = "on. This sentence is wrapped in the\nmiddle and goes " * 60 + "on.\n"
    assert all(each.text.rstrip().endswith(".") for each in split_passages(text))


@pytest.mark.parametrize("lines", [10, 60, 90])
def test_a_code_block_stays_in_one_passage(lines):
    block = "```python\n" + "print(1.)\n\nx = 2\n" * lines + "```\n"
    assert any(block in each.text for each in split_passages("Some words. " * 60 + f"\n\n{block}\nMore words.\n"))


@pytest.mark.parametrize(
    ("text", "title"),
    [("---\ntitle: 'A'\n---\n# B\n", "A"), ("B\n===\n\nx\n", "B"), ("Words.\n\n## Part\n", ""), ("", "")],
)
def test_a_title_is_the_front_matters_or_the_top_heading(text, title):
    assert find_title(text) == title


async def test_documents_are_listed_whole_or_by_folder(corpus):
    await corpus.put({"a.md": "# First\n\nx", "more/b.md": "x", "more/c.md": "x"})
    everything = "docs/a.md | First\ndocs/more/b.md\ndocs/more/c.md"
    assert retrieval.list_contents(corpus.home, corpus.roots, 100) == corpus.read("/") == everything
    assert retrieval.list_contents(corpus.home, corpus.roots, 20) is None
    assert corpus.read("docs", 0, 2) == "docs/more/ | 2 documents\ndocs/a.md | First"
    assert corpus.read("docs/more/", 0, 1) == "docs/more/b.md\n[More: continue with from=2]"


@pytest.mark.parametrize(("written", "asked"), [("遊戲", "游戏"), ("游戏", "遊戲"), ("注册", "註冊")])
async def test_either_script_of_chinese_finds_the_other(corpus, written, asked):
    await corpus.put({"a.md": written, "b.md": "天空"})
    assert corpus.paths(asked) == ["a.md"]
    assert rank_texts(asked, [("", "天空"), ("", written)]) == [1]
