"""Inspects patches. Each function takes time in step with the patch's length, so call it off the event loop."""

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


def hash_changes(diff: bytes) -> set[str]:
    """Return a digest of the change to each file, whatever lines surround it."""
    found = set()
    for part in _FILE_START.split(diff)[1:] or [diff]:
        head, _, body = part.partition(b"\n+++ ")
        lines = _CHANGE.findall(body.partition(_SIGNATURE)[0])
        path = body.split(maxsplit=1)[:1] or [head]  # a binary file, a rename or a mode has only its head
        found.add(hashlib.sha256(b"\n".join(path + lines)).hexdigest()[:12])
    return found


def find_workflow_files(diff: bytes) -> list[str]:
    """List the changed files that tell a CI service what to run."""
    heads = re.findall(rb"^diff --git .*", diff, re.M)
    return sorted({path.decode(errors="replace") for head in heads for path in _PIPELINE.findall(head)})
