import random
from itertools import pairwise

import pytest

from threadcrew.core.llm.compaction import RECENT_STEPS, STEPS_APART, select_outputs_to_hide
from threadcrew.core.llm.transcript import Message, ToolCall

TASK = Message("user", "task")


def step(size, name="exec", arguments="{}"):
    return [Message("assistant", calls=(ToolCall("c", name, arguments),)), Message("tool", "x" * size, call_id="c")]


@pytest.mark.parametrize("seed", range(10))
def test_batches_are_rare_only_ever_add_and_spare_the_newest_outputs(seed):
    sizes, messages, choices = random.Random(seed), [TASK], []
    for _ in range(60):
        messages += step(sizes.choice([50, 900, 4000, 16_000]))
        choices.append(gone := select_outputs_to_hide(messages, lambda at: False))
        assert all(len(messages[at].text) > 900 and at < len(messages) - 2 * RECENT_STEPS for at in gone)
    assert all(later[: len(earlier)] == earlier for earlier, later in pairwise(choices))
    batches = [index for index, (earlier, later) in enumerate(pairwise(choices)) if earlier != later]
    assert len(batches) >= 3 and all(later - earlier >= STEPS_APART for earlier, later in pairwise(batches))


def test_a_small_saving_does_not_cost_a_large_cache():
    steps = [*step(5000), *step(10) * 20]
    assert select_outputs_to_hide([TASK, *steps], lambda at: False) == [2]
    assert select_outputs_to_hide([Message("user", "x" * 100_000), *steps], lambda at: False) == []


def test_a_follow_up_shrinks_even_the_newest_but_no_instructions_and_no_trifle():
    guides = [*step(9000, "checkout"), *step(9000, "ask_user"), *step(9000, "read", '{"path": "a/SKILL.md"}')]
    assert select_outputs_to_hide([TASK, *guides, *step(9000, "read"), TASK, *step(9000)], lambda at: at == 9) == [8]
    assert select_outputs_to_hide([TASK, *step(2000), TASK], lambda at: at == 3) == []
