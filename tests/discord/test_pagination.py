import re

from hypothesis import given, settings
from hypothesis import strategies as st

from threadcrew.core.chat.posts import Button, File, Post
from threadcrew.discord.pagination import paginate, split_text

PIECES = ["word!", "漢字?", "=" * 70, " ", " ", "\n", "\n", "\n\n", "\n```py\n", "\n```\n", "`", "```"]


@settings(max_examples=200)
@given(st.lists(st.sampled_from(PIECES), max_size=120).map("".join))
def test_pages_fit_close_their_fences_and_lose_no_word(text):
    pages = list(split_text(text, 60))
    assert all(page.strip() and len(page) <= 60 and page.count("```") % 2 == 0 for page in pages)
    assert re.findall("[!=?]", "".join(pages)) == re.findall("[!=?]", text)


@given(st.lists(st.text("ab ", min_size=1, max_size=40).map(lambda line: f"  {line};"), min_size=1, max_size=30))
def test_code_keeps_its_lines_its_indentation_and_its_language(lines):
    pages = list(split_text("Intro\n```python\n" + "\n".join(lines) + "\n```\nEnd", 80))
    assert [line for page in pages for line in page.splitlines() if line.endswith(";")] == lines
    assert all(re.search(r"```python\n(.*;\n)+```", page) for page in pages if ";" in page)


def test_it_prefers_a_paragraph_then_a_line_then_a_word():
    assert list(split_text("aaaa bbbb cccc\n\ndd\nee ff gg hh", 26)) == ["aaaa bbbb cccc", "dd\nee ff gg hh"]
    assert list(split_text("aaaa bbbb cccc\ndd ee ff gg hh", 26)) == ["aaaa bbbb cccc", "dd ee ff gg hh"]
    assert list(split_text("aaaa bbbb cccc dddd eeee ffff", 26)) == ["aaaa bbbb cccc dddd", "eeee ffff"]


def test_a_block_that_fits_a_page_is_not_cut():
    block = "```\none\ntwo\nthree\n```"
    assert list(split_text(f"Some words first\n{block}", 32)) == ["Some words first", block]


def test_past_four_messages_it_is_an_excerpt_and_a_file():
    text = "A line of the answer.\n" * 500
    (page,) = paginate(Post(text))
    assert page.text.startswith("A line") and page.files[0].data.decode() == text


def test_the_ping_comes_first_and_buttons_and_files_last():
    buttons, files = ((Button("Log", "log", "1"),),), tuple(File(f"{n}.txt", b"x") for n in range(11))
    pages = paginate(Post("word " * 500, buttons, files, ping="7"))
    assert [(page.ping, bool(page.buttons), len(page.files)) for page in pages] == [
        ("7", False, 0),
        (None, True, 10),
        (None, False, 1),
    ]
