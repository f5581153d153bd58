"""What the made-up members of the console's demo ask, and what its scripted model replies."""

from typing import NamedTuple

from threadcrew.terminal.demo import ScriptedCall, ScriptedReply

OUTAGE = ScriptedReply("The provider answered 529: overloaded.")  # the call fails, with this as its reason


class Scene(NamedTuple):
    """One request, and each agent's replies in their order."""

    text: str
    replies: dict[str, list[ScriptedReply]]


def make_answer(question: str, answer: str, *calls: ScriptedCall) -> Scene:
    return Scene(question, {"main": [*([ScriptedReply(calls=calls)] if calls else []), ScriptedReply(answer)]})


def _plan(done: int, *steps: str) -> ScriptedCall:
    statuses = ["completed"] * done + ["in_progress"] + ["pending"] * len(steps)
    return "update_plan", {"plan": [{"step": step, "status": how} for step, how in zip(steps, statuses, strict=False)]}


_SEARCH: ScriptedCall = "memory_search", {"query": "unlock account"}
_FIX_STEPS = "Find where tries are counted", "Count them for each account", "Attach the patch"
_AUDIT_STEPS = "List the handlers", "Check each for a missing permission", "Rank the findings"
_PATCH = """diff --git a/auth/limiter.py b/auth/limiter.py
--- a/auth/limiter.py
+++ b/auth/limiter.py
@@ -4,4 +4,5 @@ tries = defaultdict(list)
-def allow(address, now):
-    log = tries[address]
+def allow(account, now):
+    log = tries[account]
+    log[:] = [t for t in log if t > now - 60]
     log.append(now)
-    return sum(t > now - 60 for t in log) <= 5
+    return len(log) <= 5
"""

HELP_POSTS = (
    make_answer(
        "How do I unlock an account?",
        "An admin can unlock it from a terminal. The handbook's **Accounts** page has the command.",
    ),
    make_answer(
        "My account is locked after five tries",
        "That is the login limit. Wait a minute, or ask an admin to unlock the account.",
    ),
    make_answer(
        "Can I unlock an account on Windows?", "Yes. The handbook has a command for Windows, and one for Linux."
    ),
    make_answer(
        "The reset mail never arrives",
        "Look in the spam folder first. Then check that the address on the account is yours.",
    ),
)
UNANSWERED_POSTS = tuple(
    make_answer(question, "The documents do not cover that. **Ask a human** will call a helper.")
    for question in (
        "Does single sign-on work with Keycloak?",
        "How do I move my data to a new server?",
        "Can two people share an account?",
    )
)
TAUGHT = "Yes. Add it as an OpenID Connect provider, with the scopes `openid` and `email`."
CHAT = (
    make_answer(
        "What is the difference between a 401 and a 403?",
        "**401** says that the server does not know who you are. **403** says that it does, and refuses.",
    ),
    make_answer("Give me a cron line for weekdays at nine", "```\n0 9 * * 1-5\n```"),
    make_answer("Remember that I use Windows", "Noted.", ("memory_save", {"text": "Uses Windows"})),
    make_answer("Where is unlocking accounts described?", "On the handbook's **Accounts** page.", _SEARCH),
    make_answer("Shorter, please: 'We are happy to announce that 2.4 is now available'", "> 2.4 is out."),
    make_answer(
        "Is a UUID safe as a reset token?",
        "Only version 4, from a secure source. `secrets.token_urlsafe()` is simpler.",
    ),
    make_answer("How do I undo my last commit and keep the changes?", "Run `git reset --soft HEAD~1`."),
    make_answer("Which port does Postgres use?", "5432, unless `postgresql.conf` says otherwise."),
)
EVAL = {  # by name, a case and what its answer must contain
    "Explains status codes": (CHAT[0], "403"),
    "Writes a cron line": (CHAT[1], "0 9 * * 1-5"),
    "Gives the unlock command": (HELP_POSTS[0], "admin unlock"),
}
FAILURE = Scene("Summarise what was decided here today", {"main": [OUTAGE]})
DIGEST = make_answer(
    "Post a digest of yesterday's help posts", "Most posts were about **locked accounts**. One waits for a helper."
)
BUILD = make_answer("The build of main failed. Say why.", "`test_limiter` still expects a count for each address.")
DELEGATION = Scene(
    "The login limit locks out a whole office. Find a better rule, and fix it",
    {
        "main": [
            ScriptedReply(
                "Two of us are on it.",
                [
                    ("sessions_spawn", {"agentId": "researcher", "task": "Compare ways to limit logins"}),
                    ("sessions_spawn", {"agentId": "coder", "task": "Count login tries for each account"}),
                    ("sessions_yield", {}),
                ],
            ),
            ScriptedReply(
                "The limit counted tries **by address**, and an office shares one.\n\n"
                "- It now counts by account, in a sliding window of a minute.\n- The patch is `limiter.patch`."
            ),
        ],
        "researcher": [
            ScriptedReply(calls=[_SEARCH]),
            ScriptedReply(
                "A **sliding window** for each account suits logins.\n\n| Rule | Bursts | Memory |\n|---|---|---|\n"
                "| Fixed window | Twice the limit | A counter |\n| Sliding window | None | A time for each try |"
            ),
        ],
        "coder": [
            ScriptedReply(calls=[_plan(0, *_FIX_STEPS), ("read", {"path": "limiter.py"})]),
            ScriptedReply(calls=[("write", {"path": "limiter.patch", "content": _PATCH})]),
            ScriptedReply(calls=[_plan(3, *_FIX_STEPS), ("attach", {"path": "limiter.patch"})]),
            ScriptedReply("Each account now gets five tries a minute, and old tries are dropped."),
        ],
    },
)
AUDIT = Scene(
    "@reviewer Audit the admin pages for missing permission checks",
    {
        "reviewer": [
            *(
                ScriptedReply(calls=[_plan(done, *_AUDIT_STEPS), ("grep", {"pattern": "is_admin"})])
                for done in range(4)
            ),
            ScriptedReply("One finding: the export page checks the login, and not the role."),
        ]
    },
)
