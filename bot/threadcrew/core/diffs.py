"""Reading a patch. Each function takes time in step with its length, so call it off the event loop."""

import hashlib
import re

_FILE_START = re.compile(rb"^(?=diff --git )", re.M)
_CHANGE = re.compile(rb"^[+-][^\r\n]*", re.M)
_SIGNATURE = b"\n-- \n"  # `git format-patch` ends with one
_PIPELINE = re.compile(
    rb'(?<= )"?[ab]/(\.(?:github|gitea|forgejo)(?:/(?:workflows|actions)(?:/[^\s"]*)?)?'
    rb'|\.(?:gitlab-ci|woodpecker|drone|circleci|buildkite|travis)[^\s"]*|Jenkinsfile|azure-pipelines\.ya?ml)(?![^\s"])',
    re.I,
)


def changes(diff: bytes) -> dict[str, bool]:
    """A digest of the change to each file, whatever lines surround it, and whether that file is new."""
    found = {}
    for part in _FILE_START.split(diff)[1:] or [diff]:
        head, _, body = part.partition(b"\n+++ ")
        lines = _CHANGE.findall(body.partition(_SIGNATURE)[0])
        path = body.split(maxsplit=1)[:1] or [head]  # a binary file, a rename or a mode has only its head
        found[hashlib.sha256(b"\n".join(path + lines)).hexdigest()[:12]] = b"\nnew file mode " in head
    return found


def workflows(diff: bytes) -> list[str]:
    """The files among those changed that tell a CI service what to run."""
    heads = re.findall(rb"^diff --git .*", diff, re.M)
    return sorted({path.decode(errors="replace") for head in heads for path in _PIPELINE.findall(head)})
