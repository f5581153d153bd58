"""A real Gitea on loopback that reaches for nothing else, with a user, a token and a private repository."""

import asyncio
import base64
import contextlib
import getpass
import os

import aiohttp

from tests.rig.ports import free_port

USER, REPO = "maintainer", "app"
FILES = {
    "calc.py": "def add(a, b):\n    return a - b\n",
    "test_calc.py": "from calc import add\n\nassert add(2, 3) == 5\nprint('tests passed')\n",
}
_CONFIG = """
RUN_USER = {user}
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
WORK_PATH = {root}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 30000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[webhook]
ALLOWED_HOST_LIST = loopback
[log]
LEVEL = Warn
"""


class Gitea:
    """`url` is the repository's clone URL, and `token` may do anything to it. Its branch `main` holds `FILES`."""

    def __init__(self, root):
        self.root, self.port, self.token = root, free_port(), ""
        self.address = f"http://127.0.0.1:{self.port}"
        self.url = f"{self.address}/{USER}/{REPO}.git"

    async def api(self, method, path, **body):
        """A path with no leading slash is under the repository, as in `await gitea.api("GET", "pulls")`."""
        url = f"{self.address}/api/v1{path if path.startswith('/') else f'/repos/{USER}/{REPO}/{path}'}"
        headers = {"Authorization": f"token {self.token}"}
        async with aiohttp.request(method, url, json=body or None, headers=headers) as response:
            assert response.ok, await response.text()
            return await (response.json() if response.content_type == "application/json" else response.text())

    async def commit(self, files, branch="main"):
        """Add new files, as a person would."""
        added = [
            {"operation": "create", "path": path, "content": base64.b64encode(text.encode()).decode()}
            for path, text in files.items()
        ]
        await self.api("POST", "contents", branch=branch, files=added, message=f"Add {', '.join(files)}")

    @contextlib.asynccontextmanager
    async def serving(self):
        self.root.mkdir()
        (self.root / "app.ini").write_text(_CONFIG.format(user=getpass.getuser(), root=self.root, port=self.port))
        await self._run("migrate")
        account = ("--username", USER, "--email", f"{USER}@example.com", "--random-password")
        created = await self._run("admin", "user", "create", *account, "--must-change-password=false", "--access-token")
        self.token = next(line for line in created.splitlines() if line.startswith("Access token")).split()[-1]
        server = await self._start("web")
        try:
            async with asyncio.timeout(60):
                while not await self._answers():
                    assert server.returncode is None, (self.root / "web.log").read_text()
                    await asyncio.sleep(0.1)
            await self.api("POST", "/user/repos", name=REPO, private=True, auto_init=True, default_branch="main")
            await self.commit(FILES)
            yield self
        finally:
            with contextlib.suppress(ProcessLookupError):
                server.kill()
            await server.wait()

    async def _answers(self):
        with contextlib.suppress(aiohttp.ClientConnectionError):
            return await self.api("GET", "/version")

    async def _start(self, *arguments):
        env = {"PATH": os.environ["PATH"], "HOME": str(self.root), "USER": getpass.getuser()}
        with (self.root / f"{arguments[0]}.log").open("w") as log:
            return await asyncio.create_subprocess_exec(
                "gitea", "--config", str(self.root / "app.ini"), *arguments, env=env, stdout=log, stderr=log
            )

    async def _run(self, *arguments):
        failed = await (await self._start(*arguments)).wait()
        output = (self.root / f"{arguments[0]}.log").read_text()
        assert not failed, output
        return output
