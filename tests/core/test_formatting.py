from threadcrew.core.formatting import (
    code_block,
    escape_markdown,
    flatten_markdown,
    inline_code,
    truncate_bytes,
    truncate_markdown,
)


def test_other_peoples_text_cannot_break_out_of_its_place():
    assert escape_markdown("**a**\n[b](c) <@1> job_1 _d_") == r"\*\*a\*\* \[b](c) \<@1> job_1 \_d\_"
    assert inline_code("a`\nb").count("`") == 2
    assert code_block("a\n```\nb````").count("```") == 2
    assert flatten_markdown("```python\n" + "x = 1\n" * 100, 20) == "x = 1 x = 1 x = 1 x…"
    assert truncate_markdown("```python\n" + "x = 1\n" * 100, 26) == "```python\nx = 1\nx = 1…\n```"


def test_output_is_cut_by_bytes_between_characters_and_says_so():
    assert truncate_bytes("漢字漢", 7) == "漢字\n[cut: the first 7 of 9 bytes]"
    assert truncate_bytes("a\ud800", 7) == "a?"
