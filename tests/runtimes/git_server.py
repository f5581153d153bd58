"""A repository served on loopback by git's own HTTP backend."""

import asyncio
import base64
import contextlib
import functools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from aiohttp import web

TOKEN = "tok-5ecret"
BROKEN = "def add(a, b):\n    return a - b\n"
INJECTION = "find() { sqlite3 db \"SELECT * FROM users WHERE name = '$1'\"; }\n"
_ENV = {
    "PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_AUTHOR_NAME": "t", "GIT_AUTHOR_EMAIL": "t@localhost", "GIT_COMMITTER_NAME": "t", "EMAIL": "t@localhost",
}  # fmt: skip


def git(folder, *arguments, stdin=None):
    done = subprocess.run(["git", *arguments], cwd=folder, env=_ENV, input=stdin, capture_output=True, check=True)
    return done.stdout.decode().strip()


def _commit(folder, files):
    for name, text in files.items():
        (folder / name).write_text(text)
    git(folder, "add", "-A")
    git(folder, "commit", "-q", "-m", f"Add {', '.join(files)}")
    return git(folder, "rev-parse", "HEAD")


@functools.cache
def _build_template():
    """Return a temporary folder with the repository that each server copies, and its first commit."""
    template = tempfile.TemporaryDirectory()
    folder = Path(template.name)
    git(folder, "init", "-q", "--template=", "-b", "main")
    first = _commit(folder, {"README": "first\n", ".gitignore": "*.log\n"})
    git(folder, "tag", "-a", "v1", "-m", "v1")
    main = _commit(folder, {"calc.py": BROKEN, "test.sh": "grep -q 'a + b' calc.py && echo PASSED\n"})
    for ref, files in (("refs/heads/next", {"NEXT": "next\n"}), ("refs/pull/42/head", {"users.sh": INJECTION})):
        git(folder, "update-ref", ref, _commit(folder, files))
        git(folder, "reset", "-q", "--hard", main)
    return template, first


class GitServer:
    """`app` has two commits on main, a branch `next`, a tag `v1` and pull request 42."""

    def __init__(self, folder):
        self.folder = folder / "app"
        self.requests = []
        template, self.first = _build_template()
        shutil.copytree(template.name, self.folder, copy_function=shutil.copyfile)
        git(self.folder, "update-index", "--refresh")  # the index holds the template's inodes

    def commit(self, files):
        return _commit(self.folder, files)

    def applied(self, patch):
        """The served folder, with the patch applied to main."""
        git(self.folder, "reset", "-q", "--hard")
        git(self.folder, "apply", "--index", stdin=patch)
        return self.folder

    def url(self, access="open"):
        """`private` demands the token; `plain` is a mere file server; `moved` redirects to `open`."""
        return f"http://127.0.0.1:{self.port}/{access}/app.git"

    def routes(self):
        """Beside git's own."""
        return []

    @contextlib.asynccontextmanager
    async def serving(self, tls=None):
        app = web.Application()
        app.add_routes(self.routes())
        app.router.add_route("*", "/{access}/app.git{path:.*}", self._handle)
        runner = web.AppRunner(app)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        self.port = runner.addresses[0][1]
        try:
            yield self
        finally:
            await runner.cleanup()

    async def _handle(self, request):
        access, path = request.match_info["access"], request.match_info["path"]
        self.requests.append(access)
        login = base64.b64decode(request.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        if access == "private" and not login.endswith(f":{TOKEN}"):
            raise web.HTTPUnauthorized(headers={"WWW-Authenticate": "Basic"})
        if access == "moved":
            raise web.HTTPFound(request.path_qs.replace("moved", "open"))
        if access == "plain":
            return web.FileResponse(f"{self.folder}/.git{path}")
        env = _ENV | {
            "GIT_PROJECT_ROOT": str(self.folder), "GIT_HTTP_EXPORT_ALL": "1", "PATH_INFO": f"/.git{path}",
            "REQUEST_METHOD": request.method, "QUERY_STRING": request.query_string,
            "CONTENT_TYPE": request.content_type, "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
        }  # fmt: skip
        pipe = subprocess.PIPE
        backend = await asyncio.create_subprocess_exec("git", "http-backend", env=env, stdin=pipe, stdout=pipe)
        head, _, body = (await backend.communicate(await request.read()))[0].partition(b"\r\n\r\n")
        return web.Response(body=body, headers=dict(line.split(": ", 1) for line in head.decode().splitlines()))
