import json
from pathlib import Path

import json5
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from threadcrew.config.errors import ConfigError
from threadcrew.config.syntax import parse

FILE = Path("f")
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=8,
)
PIECES = [*"{}[]:,\"'\\\n", "a", "1", ".5", "0x1F", "-", "e3", "//", "/*", "*/", " ", "true", '"k"', "'v'", "\\u00e9"]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(VALUES)
def test_it_reads_what_json_and_json5_writers_write(value):
    assert parse(json.dumps(value), FILE) == value
    assert parse(json5.dumps(value, indent=1, quote_keys=True, ensure_ascii=False), FILE) == value


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=7).map("".join))
def test_any_text_reads_as_the_json5_library_reads_it_or_is_a_config_error(text):
    try:
        expected = json5.loads(f"[{text}]")
    except ValueError:
        with pytest.raises(ConfigError):
            parse(f"[{text}]", FILE)
    else:
        assert parse(f"[{text}]", FILE) == expected


def test_json5_spellings_are_read():
    text = "// c\n{名: 'a\\\nb', /* c */ n: [+1, .5, 0x10, 123456789012345678901,], 123: \"http://x\",}"
    assert parse(text, FILE) == {"名": "ab", "n": [1, 0.5, 16, 123456789012345678901], "123": "http://x"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{\na: 1\n  b: 2}", "f:3:3: expected a comma"),
        ("{\na: “x”}", "f:2:4: curly quotes"),
        ('{a: "x\n}', "f:1:5: this string is not closed"),
        ("{a: [1,\n", "f:2:1: the file ends too early"),
        ("{\n# note\n}", "f:2:1: comments start with //"),
        ("{a: 1,\na: 2}", 'f:2:1: "a" is given twice, first on line 1'),
        ('{a: "C:\\users"}', "broken escape"),
        ("// only this\n", "f: is empty"),
        ("{} {}", "expected the end of the file"),
        ("[" * 100_000, "nested over 40 deep"),
        ("[" + "9" * 5000 + "x]", "expected a value"),
    ],
    ids=lambda value: value[:20],
)
def test_broken_text_is_named_with_its_place_and_cause(text, message):
    with pytest.raises(ConfigError) as caught:
        parse(text, FILE)
    assert message in str(caught.value)
