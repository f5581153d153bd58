import pytest

from threadcrew.core.speech import is_silence, spoken, spoken_so_far


@pytest.mark.parametrize(
    ("raw", "shown"),
    [
        ("<think>hm `x</think>Yes `y`", "Yes `y`"),
        ("<THINKING>hm</thinking>\nYes", "Yes"),
        ("hm, the template opened this</think>Yes", "Yes"),
        ("Yes<think>cut off", "Yes"),
        ("<final>Yes</final><|im_end|>", "Yes"),
        ('<tool_call>{"name": "x"}</tool_call>Yes', "Yes"),
        ('<crew:outcome run="#1">\nYes\n</crew:outcome>', "Yes"),
        ("Yes\n\nNO_REPLY", "Yes"),
        ("Yes</tool_call>", "Yes"),
        ("Done. ANNOUNCE_SKIP", "Done."),
        ("Strip `<think>` tags:\n```\n<think>x</think>\n```", "Strip `<think>` tags:\n```\n<think>x</think>\n```"),
        ("Send NO_REPLY to stay silent", "Send NO_REPLY to stay silent"),
    ],
)
def test_only_what_is_meant_for_people_is_spoken(raw, shown):
    assert spoken(raw) == shown


def test_chosen_silence_differs_from_an_empty_answer():
    assert is_silence("<think>no need</think> NO_REPLY\n") and is_silence("**ANNOUNCE_SKIP**")
    assert not is_silence("<think>lost</think>") and not is_silence("NO_REPLY is a control word")


@pytest.mark.parametrize("raw", ["<think>secret</think>Hello\nNO_REPLY", "NO_REPLY", "Hello<thinking>secret"])
def test_no_start_of_a_stream_shows_what_its_whole_would_hide(raw):
    for end in range(len(raw) + 1):
        assert "Hello".startswith(spoken_so_far(raw[:end]))
