"""What an approver is shown, and what an approval is tied to."""

from acp.schema import ToolCallUpdate

from threadcrew.acp.step_recorder import AcpToolCall


def make_call(identity="1", **fields):
    made = AcpToolCall(identity, "")
    made.update(ToolCallUpdate.model_validate({"toolCallId": identity, "title": "Do it", **fields}))
    return made


def test_an_approver_sees_the_whole_command_whatever_its_title():
    command = "true\n" * 5000 + "rm -r src"
    assert (
        make_call(kind="execute", rawInput={"command": command}).describe_for_approver()
        == f"execute: Do it\ncommand: {command}"
    )


def test_an_approver_sees_an_edit_as_a_diff():
    edit = {"type": "diff", "path": "/a.py", "oldText": "same\nold\n", "newText": "same\nnew\n"}
    assert (
        make_call(kind="edit", content=[edit])
        .describe_for_approver()
        .endswith("+++ /a.py\n@@ -1,2 +1,2 @@\n same\n-old\n+new")
    )


def test_an_approval_follows_the_action_and_not_its_id():
    def edit(text):
        return [{"type": "diff", "path": "/a", "newText": text}]

    assert (
        make_call("1", rawInput={"a": 1, "b": 2}).fingerprint()
        == make_call("2", rawInput={"b": 2, "a": 1}).fingerprint()
    )
    others = [
        make_call(),
        make_call(title="Other"),
        make_call(rawInput="x"),
        make_call(content=edit("x")),
        make_call(content=edit("y")),
    ]
    assert len({other.fingerprint() for other in others}) == len(others)
