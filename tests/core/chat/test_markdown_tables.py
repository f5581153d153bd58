import pytest

from threadcrew.core.chat.markdown_tables import redraw_tables
from threadcrew.core.chat.posts import Post
from threadcrew.discord.pagination import paginate


def test_a_narrow_table_is_a_grid_without_its_markup():
    table = "Plans:\n| Plan | Price |\n|:--|--:|\n| **Small** | 4 |\n| `a|b` | 19 |\nPick one."
    assert redraw_tables(table) == "Plans:\n```\nPlan   Price\n-----  -----\nSmall      4\na|b       19\n```\nPick one."


def test_wide_characters_take_two_columns():
    grid = redraw_tables("名前 | ok\n--- | ---\n山田太郎 | ✅\né | no")
    assert grid.split("\n")[1:-1] == ["名前      ok", "--------  --", "山田太郎  ✅", "é         no"]


@pytest.mark.parametrize("cell", ["long " * 7 + "text", "漢" * 18, "[docs](https://a.example)", "<@1>", "||x||"])
def test_what_a_grid_would_wrap_or_break_is_a_list(cell):
    escaped = cell.replace("|", "\\|")
    table = f"| Plan | Note | Size |\n|---|---|---|\n| Small | {escaped} | |\n| Large | - | 9 | extra |"
    assert redraw_tables(table) == f"**Plan: Small**\n- Note: {cell}\n**Plan: Large**\n- Note: -\n- Size: 9\n- extra"


@pytest.mark.parametrize(
    "table",
    [
        "| a | b |\n| 1 | 2 |",
        "| a | b |\n|—|—|\n| 1 | 2 |",
        "| a | b |\n|---+---|\n| 1 | 2 |",
        "| a | b |\n|===|===||\n| 1 | 2 |\n|---|---|",
        "| a | b |\n\n|---|---|\n\n| 1 | 2 |",
    ],
)
def test_a_table_need_not_be_well_formed(table):
    assert redraw_tables(f"{table}\nUse x | y.") == "```\na  b\n-  -\n1  2\n```\nUse x | y."


def test_a_grid_shows_what_an_escape_stands_for():
    assert "a_b & c" in redraw_tables("| n |\n|---|\n| a\\_b &amp; c |")


def test_a_quoted_table_stays_quoted():
    assert redraw_tables("> | a | b |\n> |---|---|\n> | 1 | 2 |") == "> **a: 1**\n> - b: 2"


@pytest.mark.parametrize(
    "text",
    ["```md\n| a | b |\n|---|---|\n| 1 | 2 |\n```", "a | b\n---\n||spoiler||", "|\n|\n||", "||a||\n||b||", "|x| + |y|"],
)
def test_what_is_no_table_or_is_shown_as_code_stays(text):
    assert redraw_tables(text) == text


def test_a_huge_table_is_drawn_in_its_excerpt_and_whole_in_its_file():
    table = "| n | square |\n|---|---|\n" + "".join(f"| {n} | {n * n} |\n" for n in range(100_000))
    (page,) = paginate(Post(table))
    assert page.text.startswith("```\nn ") and "|" not in page.text
    assert page.files[0].data == table.encode()
