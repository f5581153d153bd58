"""Finds where a repository comes from, and fetches it into a git directory that no agent can write to."""

import asyncio
import base64
import ipaddress
import os
import re
import shutil
import socket
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from threadcrew.config.sections.tools import Repo
from threadcrew.core.errors import Refusal
from threadcrew.core.files.workdir import MAX_FILE_BYTES, ExecResult
from threadcrew.core.policy.access import find_repo_name, normalize_repo_url

from .process import minimal_environment, run_program

GIT_SECONDS = 600
FETCH_DEPTH = 200
# Neither the operator's git settings nor their saved passwords apply.
ISOLATED_GIT_ENV = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_TERMINAL_PROMPT": "0"}

_NETWORK_VARIABLES = (
    "PATH",
    "GIT_SSL_CAINFO",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "HTTPS_PROXY",
    "https_proxy",
    "http_proxy",
    "NO_PROXY",
    "no_proxy",
)
# Narrow enough that git and we cannot disagree about the host.
_PUBLIC_URL = re.compile(r"https://(?P<host>[a-z0-9][a-z0-9.-]*)(:(?P<port>\d{1,5}))?(/[\w.~%+@-]+)+/?", re.I | re.A)
_PULL_REQUEST = re.compile(r"(?:pr[/ #-]*|pull/|#)(\d+)", re.I | re.A)
_COMMIT = re.compile(r"[0-9a-f]{7,40}", re.I)
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


@dataclass(frozen=True, slots=True)
class Revision:
    """The commit that a branch, tag or pull request stands for."""

    commit: str  # abbreviated, if that is how it was asked for
    ref: str | None
    default_branch: str | None
    branch: str = ""  # its own; for a pull request, one that stands at its commit


@dataclass(frozen=True, slots=True)
class GitRemote:
    """A repository's address, with the environment in which git may reach it."""

    name: str
    key: str  # its name in `repos`, or else its URL
    repo: Repo = field(repr=False)
    env: Mapping[str, str] = field(repr=False)

    async def resolve_revision(self, wanted: str | None) -> Revision:
        """Look up a branch, tag, pull request or commit on the server.

        `wanted` only picks among what the server lists, so it cannot act as an option or a refspec.
        """
        number = _PULL_REQUEST.fullmatch(wanted or "")
        patterns = ("HEAD", "refs/heads/*", f"{number[1]}/head" if number else wanted or "HEAD")
        listed = await self._git("ls-remote", "--symref", "--", self.repo.url, *patterns, keep=MAX_FILE_BYTES)
        refs = {ref: commit for commit, ref in re.findall(r"^([0-9a-f]{40})\t(\S+)$", listed, re.M)}
        branches = [ref.removeprefix("refs/heads/") for ref in refs if ref.startswith("refs/heads/")]
        head = re.search(r"^ref: refs/heads/(\S+)\tHEAD$", listed, re.M)
        default = next((name for name in (head and head[1], "main", "master", *branches) if name in branches), None)
        if not (wanted := wanted or default):
            raise Refusal(f"{self.name} has no branches.")
        candidates = [f"refs/heads/{wanted}", f"refs/tags/{wanted}", wanted]
        if number:
            candidates[:0] = [f"refs/pull/{number[1]}/head", f"refs/merge-requests/{number[1]}/head"]
        if ref := next((ref for ref in candidates if ref in refs), None):
            beside = [name for name in branches if number and refs[f"refs/heads/{name}"] == refs[ref]]
            own = [ref.removeprefix("refs/heads/")] if ref.startswith("refs/heads/") else beside
            return Revision(refs[ref], ref, default, *own[:1])
        if _COMMIT.fullmatch(wanted):
            return Revision(wanted.lower(), None, default)
        choices = ", ".join(branches[:20]) or "none"
        raise Refusal(f"{self.name} has no branch, tag or pull request (pr/N) {wanted[:100]!r}. Branches: {choices}.")

    async def fetch(self, revision: Revision, git_dir: Path, *, whole: bool = False) -> None:
        """Fetch the revision into a new bare repository as HEAD, with the default branch beside it to compare with.

        Without `whole`, the history stops after `FETCH_DEPTH` commits.
        """
        await self._git("init", "--quiet", "--bare", "--template=", str(git_dir))
        inside = f"--git-dir={git_dir}"
        fetch = (inside, "fetch", "--quiet", "--no-write-fetch-head", "--no-auto-gc", "--no-recurse-submodules")
        target = "refs/wanted" if revision.ref else revision.commit
        refspecs = [f"{revision.ref or revision.commit}:refs/wanted"]
        if branch := revision.default_branch:
            refspecs.append(f"refs/heads/{branch}:refs/remotes/origin/{branch}")
        try:
            await self._git(*fetch, *([] if whole else [f"--depth={FETCH_DEPTH}"]), "--", self.repo.url, *refspecs)
        except Refusal as refusal:
            # A plain file server cannot cut history short, and no server looks up an abbreviated commit.
            if revision.ref and "shallow" not in str(refusal):
                raise
            branches = refspecs if revision.ref else ["refs/heads/*:refs/remotes/origin/*"]
            await self._git(*fetch, "--", self.repo.url, *branches)
        try:
            await self._git(inside, "update-ref", "--no-deref", "HEAD", f"{target}^{{commit}}")
        except Refusal:
            raise Refusal(f"{self.name} has no commit {revision.commit}.") from None

    def describe_failure(self, failed: ExecResult) -> str:
        """Return what git said, less any login."""
        reason = "it took too long" if failed.exit_code is None else failed.output.strip()
        if self.repo.token:
            token = self.repo.token.get_secret_value()
            reason = reason.replace(_basic_auth(token), "***").replace(token, "***")
        return re.sub(r"//[^/\s]*@", "//", reason[-2000:])[-500:]

    async def _git(self, *arguments: str, keep: int = 2000) -> str:
        result = await run_program(["git", *arguments], env=self.env, timeout=GIT_SECONDS, keep=keep)
        if result.exit_code == 0:
            return result.output
        reason = self.describe_failure(result)
        if re.search(r"error: 30\d", reason):
            reason += "\nRedirects are not followed. Give the repository's present URL, ending in .git."
        elif "could not read Username" in reason:
            reason = "it does not exist, or it is private and the operator has set no valid token for it in `repos`."
        raise Refusal(f"Could not fetch {self.name}: {reason}")


async def resolve_remote(asked: str, repos: Mapping[str, Repo]) -> GitRemote:
    """Return the remote for a name in `repos` or a public URL, or raise a `Refusal`."""
    if not shutil.which("git"):
        raise Refusal("git is not installed where this directory is. Ask the operator to install it.")
    # A server that sends nothing for a minute is given up.
    settings = {"http.lowSpeedLimit": "1", "http.lowSpeedTime": "60"}
    if name := (configured := find_repo_name(asked, repos)):
        repo, env = repos[name], minimal_environment(*_NETWORK_VARIABLES, "HOME", "SSH_AUTH_SOCK")
        if repo.token:
            login = _basic_auth(repo.token.get_secret_value())
            settings |= {"http.extraHeader": f"Authorization: Basic {login}", "http.followRedirects": "false"}
    else:
        url = parse_public_url(asked, repos)
        name, repo = normalize_repo_url(asked).rpartition("/")[2], Repo(url=asked)
        env = minimal_environment(*_NETWORK_VARIABLES) | {"GIT_ALLOW_PROTOCOL": "https", "HOME": os.devnull}
        host, port = url["host"], url["port"] or "443"
        # Git connects to the addresses that were checked, and goes nowhere else from there.
        settings |= {
            "http.curloptResolve": f"{host}:{port}:{await _resolve_public_host(host)}",
            "http.followRedirects": "false",
        }
    # In the environment, the token shows in no process list and is written to no file.
    for index, (key, value) in enumerate(settings.items()):
        env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return GitRemote(name, configured or asked, repo, env | ISOLATED_GIT_ENV | {"GIT_CONFIG_COUNT": str(len(settings))})


def _basic_auth(token: str) -> str:
    return base64.b64encode(f"x-access-token:{token}".encode()).decode()


def parse_public_url(asked: str, repos: Mapping[str, Repo]) -> re.Match[str]:
    """Match a plain https URL, with its `host` and `port`, or raise a `Refusal`."""
    if url := _PUBLIC_URL.fullmatch(asked):
        return url
    names = f", or one of: {', '.join(repos)}" if repos else ""
    raise Refusal(f"repo must be a public https URL with no password or query in it{names}.")


async def _resolve_public_host(host: str) -> str:
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise Refusal(f"The host {host[:100]} was not found.") from None
    addresses = [ipaddress.ip_address(entry[4][0]) for entry in found]
    if not all(map(is_public_address, addresses)):
        raise Refusal(f"{host} is a private address. The operator can list such a repository in `repos`.")
    return ",".join(f"[{address}]" if address.version == 6 else str(address) for address in addresses)


def is_public_address(address: ipaddress.IPv4Address | ipaddress.IPv6Address) -> bool:
    """Whether an address is on the internet. One that embeds an IPv4 address is judged by that."""
    if isinstance(address, ipaddress.IPv6Address):
        translated = ipaddress.IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or translated or address
    return address.is_global and not address.is_multicast and not address.is_reserved
