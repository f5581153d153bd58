import re

import pytest

from threadcrew.core.llm.markup import MAX_MARKS
from threadcrew.core.llm.visible_text import extract_visible_draft, extract_visible_text, is_silent_reply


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
        ("HEARTBEAT_OK", ""),
        ("**HEARTBEAT_OK** — Yes", "Yes"),
        ("Yes.\nHEARTBEAT_OK", "Yes."),
        ("All quiet, HEARTBEAT_OK", "All quiet"),
        ("All good ✅ HEARTBEAT_OK", "All good ✅"),
        ("Yes\nHEARTBEAT_OK\nNo", "Yes\nNo"),
        ("[NO_REPLY]", ""),
        ("NO_REPLYNO_REPLY", ""),
        ("HEARTBEAT\\_OK", ""),
        ("HEARTBEAT_OK All is well", "All is well"),
        ("NO_REPLY。", ""),
        ("（NO＿REPLY）", ""),
        ("一切正常，HEARTBEAT_OK", "一切正常"),
        ("HEARTBEAT_OK：一切正常！", "一切正常！"),
        ("好了（１）。\n【NO_REPLY】", "好了（１）。"),
        ("对方在打招呼，我该回应</think>你好！", "你好！"),
        ("<think>想一想</think>以 </think> 结束。", "以 </think> 结束。"),
        ('我来查：{"name": "read", "arguments": {}}', "我来查："),
        ("Done.NO_REPLY", "Done."),
        ("Yes\r\nHEARTBEAT_OK \r\nNo", "Yes\r\nNo"),
        ("analysisThey want a yes.assistantfinalYes", "Yes"),
        ("<|im_start|>assistant\nYes<end_of_turn>", "Yes"),
        ("<think>hm</think><answer>Yes</answer>", "Yes"),
        ("<think>hm<answer>Yes</answer>", "Yes"),
        ("<think>hm\n<final>Yes</final></think>", "Yes"),
    ],
)
def test_only_what_is_meant_for_people_is_visible(raw, shown):
    assert extract_visible_text(raw) == shown


HIDDEN = [
    "<think>secret</thinking>",
    "<thought>\nsecret\n</think>\n\n",
    "<think> the secret </think> ",
    "<think>secret. <final>",
    "<think>I must use <final> tags, secret</think><final>",
    "<think>They ask about the </think> tag, secret.</think>",
    "<think>a<think>b</think>secret</think>",
    "<think>Is it </think> or </think> or </think> or </think> that they mean, secret?\n</think>\n",
    "<seed:think>secret</seed:think>",
    "<thinking/>",
    "<think>secret</reason>",
    "<think>secret. <final_answer>",
    "<scratchpad>secret</scratchpad>",
    "<longcat_think>secret</longcat_think>",
    "<|inner_prefix|>secret<|inner_suffix|>",
    "[THINK]secret[/THINK]",
    "◁think▷secret◁/think▷",
    "<|START_THINKING|>secret<|END_THINKING|><|START_RESPONSE|>",
    "<|channel>thought\nsecret<channel|>",
    "<|channel|>analysis<|message|>secret<|end|><|start|>assistant<|channel|>final<|message|>",
]
CALLS = [
    '<tool_calls>\n<invoke name="read">\n<parameter name="path">secret</parameter>\n</invoke>\n</tool_calls>',
    '<invoke name="read"><parameter name="path">secret</parameter></invoke>',
    '<minimax:tool_call><invoke name="read">secret</invoke></minimax:tool_call>',
    "<tool_call>read<arg_key>path</arg_key><arg_value>secret</arg_value></tool_call>",
    "<function=read>\n<parameter=path>secret</parameter>\n</function>\n</tool_call>",
    '<function_call>{"name": "secret"}</function_call>',
    "<tool_use><name>secret</name></tool_use>",
    '<｜DSML｜function_calls><｜DSML｜invoke name="secret"></｜DSML｜invoke></｜DSML｜function_calls>',
    "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>secret<｜tool▁sep｜>{}<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    "<|tool_calls_section_begin|><|tool_call_begin|>functions.secret:0<|tool_call_end|><|tool_calls_section_end|>",
    '<|tool_call>call:read{path:<|"|>secret<|"|>}<tool_call|>',
    '<|python_tag|>{"name": "secret", "parameters": {}}',
    '[TOOL_CALLS]read[ARGS]{"path": "secret"}',
    '[TOOL_CALLS] [{"name": "secret", "arguments": {}}]',
    '[TOOL_REQUEST]{"name": "secret"}[END_TOOL_REQUEST]',
    '<|FunctionCallBegin|>[{"name": "secret"}]<|FunctionCallEnd|>',
    '<tool name="read">secret</tool>',
    '{"name": "read", "arguments": {"path": "secret"}}',
    '[{"name": "read", "parameters": {"path": "secret"}}]',
    '{"arguments": {"path": "secret"}, "name": "read"}',
    '<tool_call>{"name": "secret"}</tool_calls>',
    "<tool_call>\n<function=read>\n<parameter=path>secret</parameter>\n</function>",
    '[Called read with {"path": "secret"}]',
    "```tool_code\nprint(secret())\n```",
]


@pytest.mark.parametrize("reasoning", HIDDEN)
def test_reasoning_is_hidden_and_the_answer_after_it_is_whole(reasoning):
    assert extract_visible_text(f"{reasoning}Use port 8443.") == "Use port 8443."


@pytest.mark.parametrize("call", CALLS)
def test_a_call_written_as_text_is_hidden_wherever_it_stands(call):
    assert extract_visible_text(call) == ""
    assert extract_visible_text(f"I will check: {call}") == "I will check:"
    assert extract_visible_text(f"Before.\n{call}\n\nAfter.").split() == ["Before.", "After."]


@pytest.mark.parametrize(
    ("raw", "shown"),
    [
        ("Sure. <think>secret</think> Yes", "Sure.  Yes"),
        ("It is <think>secret</think>42", "It is 42"),
        ("It is <think>\nsecret\n</think>42", "It is 42"),
        ("A secret. </think> Yes", "Yes"),
        ("<think>secret</think>Yes</think>", "Yes"),
        ('{"name": "read", "parameters": {"path": "secret"}}', ""),
        ('{"tool_calls": [{"id": "1", "function": {"arguments": "{}", "name": "read"}}]}', ""),
        ('{"name": "read", "arguments": {"path": secret}}', ""),
        ("<|channel|>commentary to=functions.read <|constrain|>json<|message|>{}<|call|>", ""),
    ],
)
def test_markup_in_odd_places(raw, shown):
    assert extract_visible_text(raw) == shown


@pytest.mark.parametrize(
    "answer",
    [
        "Qwen starts with a <think> tag. To turn that off, set enable_thinking.",
        "It ends its reasoning with </think> and then answers.",
        "It ends with </think>\nThen comes the answer.",
        "Strip all between <think> and </think>, then post the rest.",
        "R1 emits <think>...</think> first, and <think></think> when it is off.",
        'Look for <think>/</think> pairs (<think>), or for "</think>" alone.',
        "<think> is the tag that opens it. </think> closes it.",
        "Two tags:\n- <think>: opens\n- </think>: closes\nThat is all.",
        "Qwen first writes <think>\nSet enable_thinking to stop that.",
        "模型会先输出<think>标签，并以</think>结束。",
        "Hermes wraps a call in <tool_call> tags, Mistral uses [TOOL_CALLS], and <|im_end|> ends a turn.",
        "Put the answer in a <final> block.",
        "Yes. <think> makes it reason first.",
        "<think> tells the model to reason, so leave it out.",
        "HEARTBEAT_OK is what it says when all is well.",
        '{"name": "Ann", "age": 3}',
        "Qwen emits </think>\n\nThen comes the answer.",
        "Models such as R1 print </think> Then they answer.",
        "1. <think>\n2. </think>\nThose are the two.",
        "| <think> | opens |\n| </think> | closes |",
        "It comes as <think>some reasoning</think> and then the answer.",
        "The <think>s are hidden. Turn them off.",
        "Тег <think> открывает блок, а </think> закрывает.",
        "모델은 <think>태그를 사용하고 </think>로 끝납니다.",
        "Errors have this form:\n<error><reason>Full</reason></error>\nSo free some space.",
        "When all is well it replies HEARTBEAT_OK",
        "Write this:\n```\nHEARTBEAT_OK\n```",
        'For example:\n{"name": "read", "arguments": {}}',
        '例如：\n{"name": "read", "arguments": {}}',
        "NO_REPLY 表示不回复。",
        "不想回复就写 NO_REPLY",
        "它以 </think> 结束。",
        "Es endet mit </think> Danach kommt die Antwort.",
        'Llama writes {"name": "read", "arguments": {}} instead.',
        '```\n{"name": "read", "arguments": {}}\n```',
        '{"name": "read", "description": "Reads", "parameters": {}}',
        "Your output has a stray </think>\nSo set the reasoning format.",
        "The pattern is <think>.*?</think> with the s flag.",
        "Call re.sub(r'<think>[\\s\\S]*?</think>', '', text) on it.",
        'Take text.split("</think>")[-1], or stop at ["</think>"].',
        "Add <think>\n\n</think> to the prompt to skip it.",
        "151667 = <think>\n151668 = </think>\nSplit there.",
        "Start -> <think>\nEnd -> </think>\nSplit there.",
        "模型会先输出 <think> 标签，然后以 </think> 结束。",
        "推論は<think>で始まり、</think>で終わります。",
        "Return a Vec<ToolCall>\nor a vector<tool_call> from it, and keep each List<Thought>.",
        "~~~\n<think>x</think>\n~~~\nThat is the form.",
        "````md\n```\n<think>x</think>\n```\n````\nThat is the form.",
        "`NO_REPLY` keeps it quiet.",
        "The words are:\n- NO_REPLY\n- HEARTBEAT_OK",
        "Vec<T> and a[0] < b[1]",
    ],
)
def test_a_tag_that_is_spoken_of_cuts_nothing(answer):
    assert extract_visible_text(answer) == answer
    assert extract_visible_text(f"<think>secret</think>\n{answer}") == answer


@pytest.mark.parametrize("hidden", [*HIDDEN[:6], *HIDDEN[7:], *CALLS])
def test_no_draft_shows_what_is_hidden(hidden):
    assert not any("secret" in extract_visible_draft(hidden[:end]) for end in range(len(hidden) + 1))


def test_a_flood_of_brackets_is_left_as_it_is():
    flood = "[x] " * MAX_MARKS + "<final>end"
    assert extract_visible_text(f"<think>secret</think>{flood}") == flood


def test_an_ending_that_is_not_there_is_sought_once(monkeypatch):
    sought, compiled = [], re.compile
    with monkeypatch.context() as patch:
        patch.setattr(re, "compile", lambda pattern, flags: sought.append(pattern) or compiled(pattern, flags))
        assert extract_visible_text("<think>secret\n<final>" * 100 + "Yes") == "Yes"
    assert len(sought) == 1 + 100


def test_chosen_silence_differs_from_an_empty_answer():
    assert is_silent_reply("<think>no need</think> NO_REPLY\n") and is_silent_reply("**ANNOUNCE_SKIP**")
    assert is_silent_reply("HEARTBEAT_OK") and is_silent_reply("NO_REPLY\nNO_REPLY")
    assert not is_silent_reply("<think>lost</think>") and not is_silent_reply("NO_REPLY is a control word")


@pytest.mark.parametrize(
    "raw",
    [
        "<think>secret</think>Hello\nNO_REPLY",
        "NO_REPLY",
        "Hello<thinking>secret",
        '<crew:response at="Tue 2026-12-29 11:08 UTC">\nHello\n</crew:response>',
        '<final id="1">Hello</final>',
        '<Thinking level="high">secret</Thinking>Hello',
        'Hello\n<tool_call id="call 1">{"name": "read"}</tool_call>',
    ],
)
def test_no_start_of_a_stream_shows_what_its_whole_would_hide(raw):
    for end in range(len(raw) + 1):
        assert "Hello".startswith(extract_visible_draft(raw[:end]))
