import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from threadcrew.config.errors import ConfigError
from threadcrew.config.load.config_document import parse_json5

FILE = Path("f")
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=8,
)


@given(VALUES)
def test_it_reads_what_a_json_writer_writes(value):
    assert parse_json5(json.dumps(value), FILE) == value


def test_json5_spellings_and_escaped_emoji_are_read():
    text = "// c\n{名: 'a\\\nb', /* c */ n: [+1, .5, 123456789012345678901,], '\\ud83d\\ude00': ['\\ud83d\\ude00'],}"
    assert parse_json5(text, FILE) == {"名": "ab", "n": [1, 0.5, 123456789012345678901], "😀": ["😀"]}


def test_only_a_comment_is_dropped_as_one():
    text = '{a: \'http://x\', // it\'s "here\nb: "\\"//", /* // */ c: 1, // \u2028 d: 2}'
    assert parse_json5(text, FILE) == {"a": "http://x", "b": '"//', "c": 1, "d": 2}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{\na: 1\n  b: 2}", "f:3:3: this is not JSON5. Look for a missing comma"),
        ("{\n123: {}}", "f:2:2: this is not JSON5"),
        ("{\na: “x”}", "f:2:4: curly quotes"),
        ("{\n“a”: 1}", "f:2:1: curly quotes"),
        ('{a: "x\n}', "f:1:7: this string is not closed"),
        ("{a: [1,\n", "f:2:1: the file ends too early"),
        ("// only this\n", "f:2:1: the file ends too early"),
        ("{\n# note\n}", "f:2:1: comments start with //"),
        ("{a: [{b: 1,\n'b': 2}]}", "f:2: a[0].b: is given twice. Merge it with the one on line 1"),
        ('{a: "C:\\users"}', "a lone backslash"),
        (" \n", "f: is empty"),
        ("{} {}", "f:1:4:"),
        ("{ // note\n? " + "/* " * 300_000, "f:2:"),
        ("[" * 42 + "]" * 42, "nested over 40 deep"),
        ("[" * 100_000, "nested over 40 deep"),
        ("[" + "9" * 5000 + "]", "f:1:"),
    ],
    ids=lambda value: value[:20],
)
def test_broken_text_is_named_with_its_place_and_cause(text, message):
    with pytest.raises(ConfigError) as caught:
        parse_json5(text, FILE)
    assert message in str(caught.value)
