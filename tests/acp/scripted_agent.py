"""A small agent that acts on a word such as `do:write` in its prompt, and keeps a journal of what reaches it.

Its arguments are a folder for the journal and its sessions, and then any quirks.
"""

import itertools
import json
import os
import re
import signal
import subprocess
import sys
import uuid
from pathlib import Path

folder, quirks = Path(sys.argv[1]), sys.argv[2:]
ids = itertools.count()
session = ""
client_capabilities = {}


def journal(**entry):
    with (folder / "journal").open("a") as file:
        file.write(json.dumps({"pid": os.getpid(), **entry}) + "\n")


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def receive():
    message = json.loads(sys.stdin.readline() or sys.exit())
    journal(**message)
    return message


def update(kind, /, **fields):
    send(method="session/update", params={"sessionId": session, "update": {"sessionUpdate": kind, **fields}})


def say(text, kind="agent_message_chunk"):
    if "unsaved" not in quirks:
        with (folder / f"{session}.said").open("a", errors="replace") as saved:
            saved.write(text)
    update(kind, content={"type": "text", "text": text})


def begin(title, call="same"):
    update("tool_call", toolCallId=call, title=title, kind="execute")


def end(output, call="same"):
    content = [{"type": "content", "content": {"type": "text", "text": output}}]
    update("tool_call_update", toolCallId=call, status="completed", rawInput={"late": "ARGUMENT"}, content=content)


def write(name):
    call = {"toolCallId": uuid.uuid4().hex, "title": f"Write {name}", "kind": "edit", "rawInput": {"text": "CONTENT"}}
    options = [{"optionId": kind, "name": kind, "kind": kind} for kind in ("allow_always", "allow_once", "reject_once")]
    params = {"sessionId": session, "toolCall": call, "options": options}
    send(id=next(ids), method="session/request_permission", params=params)
    choice = receive()["result"]["outcome"].get("optionId")
    if choice == "allow_once":
        with Path(name).open("a") as file:
            file.write("CONTENT")
        update("tool_call_update", toolCallId=call["toolCallId"], status="completed")
    return choice


def slow():
    journal(child=subprocess.Popen(["sleep", "600"], start_new_session=True).pid)
    say("PARTIAL")
    begin("SLOW-TOOL")
    receive()
    return "cancelled"


def paced():
    """One tool call that ends when the test signals, and then a model call that lasts until it is cancelled."""
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    begin("PACED-TOOL")
    signal.sigwait([signal.SIGUSR1])
    end("finished")
    receive()
    return "cancelled"


def tools():
    say("PONDERING", "agent_thought_chunk")
    say("PREFACE")
    begin("FIRST", "a"), begin("SECOND", "b"), end("OUTPUT-B", "b"), end("OUTPUT-A", "a")
    update("a_kind_from_the_future")
    say("TOOLS-"), say("DONE \ud83d")


def many(outputs):
    for output in outputs:
        begin("AGAIN"), end(str(output))
    receive()


def edits():
    """Edits that differ only in their diffs, as Codex reports them."""
    for number in range(6):
        diff = {"type": "diff", "path": "/a.py", "newText": f"LINE-{number}"}
        update("tool_call", toolCallId=str(number), title="Edit", kind="edit", status="completed", content=[diff])
    say("EDITED")


def polls():
    """Runs of one command whose output comes in pieces, as Codex reports them."""
    for number in range(6):
        begin("POLL")
        for piece in ("LINE-", str(number)):
            update("tool_call_update", toolCallId="same", _meta={"terminal_output_delta": {"data": piece}})
        update("tool_call_update", toolCallId="same", status="completed")
    say("POLLED")


def give_up(stop_reason):
    """End the prompt at a denial, as Codex and opencode do."""
    if "denied" in (folder / session).read_text():
        return say("WENT-ON")
    say("PREFACE")
    write("a")
    return stop_reason


def set_status(status):
    update("session_info_update", _meta={"codex": {"threadStatus": {"type": status}}})


def warn():
    if "notices" in client_capabilities.get("session", {}):
        update("notice", severity="warning", title=f"PRIVATE-WORDS {os.environ['KEY']}")
    else:
        say("Warning: PRIVATE-WORDS")
    say("WARNED")


ACTS = {
    "edits": lambda _: edits(),
    "polls": lambda _: polls(),
    "quit": give_up,
    "warn": lambda _: warn(),
    "outage": lambda _: (set_status("systemError"), say(f"PRIVATE-WORDS {os.environ['KEY']}")),
    "recover": lambda _: (set_status("systemError"), set_status("active"), say("RECOVERED")),
    "echo": lambda word: say(f"ECHO-{word}"),
    "write": lambda word: say(f"WROTE-{word}-{write(word)}"),
    "patch": lambda word: say(f"PATCHED-{write(f'app/{word}')}"),
    "twice": lambda word: say(f"TWICE-{write(word)}-{write(word)}"),
    "fickle": lambda _: say(f"FICKLE-{write(f'file-{os.getpid()}')}"),
    "plan": lambda _: (
        update("plan", entries=[{"content": "MEND \ud83d", "priority": "high", "status": "in_progress"}]),
        slow(),
    ),
    "slow": lambda _: slow(),
    "fill": lambda _: (Path("big").write_bytes(bytes(12 * 2**20)), slow()),
    "paced": lambda _: paced(),
    "deaf": lambda _: (begin("DEAF-TOOL"), signal.pause()),
    "tools": lambda _: tools(),
    "count": lambda _: many(range(100)),
    "chatter": lambda word: ([(begin("AGAIN"), end(str(n))) for n in range(120)], say(f"CHATTED-{word}")),
    "loop": lambda _: many([0] * 100),
    "exit": lambda _: (say("PARTIAL"), sys.exit("PRIVATE-WORDS")),
    "garbage": lambda _: print("garbage\n" * 1000, flush=True) or signal.pause(),
    "refuse": lambda _: "refusal",
    "error": lambda _: {"code": -32603, "message": f"PRIVATE-WORDS {os.environ['KEY']}"},
}


def prompt(params):
    with (folder / session).open("a") as history:
        history.write(params["prompt"][0]["text"])
    act, word = re.findall(r"do:(\w+)-?(\w*)", (folder / session).read_text())[-1]
    outcome = ACTS[act](word)
    if isinstance(outcome, dict):
        return {"error": outcome}
    return {"result": {"stopReason": outcome if isinstance(outcome, str) else "end_turn"}}


def respond(method, params):
    global session
    if method == "initialize":
        client_capabilities.update(params["clientCapabilities"])
        abilities = {"loadSession": "forgetful" not in quirks, "promptCapabilities": {"image": True}}
        about = {"agentInfo": {"name": "scripted", "version": "1.0"}, "agentCapabilities": abilities}
        offered = [quirk.split(":")[1:] for quirk in quirks if quirk.startswith("auth:")]
        about["authMethods"] = [dict(zip(("id", "type"), parts, strict=False), name="A login") for parts in offered]
        return {"result": {"protocolVersion": 2 if "newer" in quirks else 1, **about}}
    if method == "authenticate":
        if "bad-key" in quirks:
            return {"error": {"code": -32603, "message": "Invalid key"}}
        if "unchecked-key" not in quirks:
            quirks.remove("logged-out")
        return {"result": {}}
    if "logged-out" in quirks:
        return {"error": {"code": -32000, "message": "Authentication required"}}
    if method == "session/new":
        session = uuid.uuid4().hex
        return {"result": {"sessionId": session}}
    if method == "session/load":
        session = params["sessionId"]
        if (folder / session).exists():
            saved = folder / f"{session}.said"
            say(f"REPLAYED {saved.read_text() if saved.exists() else ''}")
        elif "strict" in quirks:
            return {"error": {"code": -32002, "message": "Resource not found"}}
        return {"result": None}
    return prompt(params)


journal(env=dict(os.environ), cwd=str(Path.cwd()))
if "banner" in quirks:
    print("Welcome!\n", flush=True)
while True:
    request = receive()
    if "id" in request and "method" in request:
        send(id=request["id"], **respond(request["method"], request["params"]))
        if request["method"] == "session/load" and (folder / session).exists():
            say("REPLAYED late")
