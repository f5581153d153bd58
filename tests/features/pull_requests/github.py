"""GitHub's pull request calls, as an Enterprise Server has them, beside a repository that takes pushes."""

import asyncio

from aiohttp import web

from tests.runtimes.git_server import TOKEN, GitServer, git


class GitHub(GitServer):
    """`calls` has each API request. `hold(what)` stops the next one before it is served, or with `after`, after."""

    def __init__(self, folder):
        super().__init__(folder)
        git(self.folder, "config", "http.receivepack", "true")
        self.pulls, self.calls, self.failures, self._held = [], [], [], None
        self.reached, self.released = asyncio.Event(), asyncio.Event()

    def hold(self, what, *, after=False):
        """`what` is `fetch`, `push` or `open`. It is answered, or served, only once `released` is set."""
        self._held = what, after

    def ours(self):
        """The subjects of the commits that each of the bot's branches adds to main, oldest first."""
        branches = git(self.folder, "branch", "--list", "threadcrew/*", "--format=%(refname:short)").split()
        return {
            name: git(self.folder, "log", "--reverse", "--format=%s", f"main..{name}").split("\n") for name in branches
        }

    def routes(self):
        pulls = "/api/v3/repos/private/app/pulls"
        return [web.get(pulls, self._api), web.post(pulls, self._api), web.get(pulls + "/{number}", self._api)]

    async def _handle(self, request):
        what = {"/git-receive-pack": "push", "/git-upload-pack": "fetch"}.get(request.match_info["path"])
        return await self._serve(what, super()._handle, request)

    async def _api(self, request):
        return await self._serve("open" if request.method == "POST" else None, self._pulls, request)

    async def _serve(self, what, handler, request):
        await request.read()
        await self._pause(what, after=False)
        response = await handler(request)
        await self._pause(what, after=True)
        return response

    async def _pause(self, what, after):
        if self._held == (what, after):
            self._held = None
            self.reached.set()
            await self.released.wait()

    async def _pulls(self, request):
        body = await request.json() if request.method == "POST" else None
        self.calls.append((request.method, request.path, dict(request.query), body))
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            return _error(401, "Bad credentials")
        if number := request.match_info.get("number"):
            return web.json_response(self.pulls[int(number) - 1])
        if body is None:
            mine = [pull for pull in self.pulls if f"private:{pull['head']['ref']}" == request.query["head"]]
            return web.json_response(
                [pull for pull in mine if request.query.get("state", "open") in ("all", pull["state"])]
            )
        if self.failures:
            failure = self.failures.pop(0)
            return failure if isinstance(failure, web.Response) else _error(*failure)
        if any(pull["head"]["ref"] == body["head"] and pull["state"] == "open" for pull in self.pulls):
            return _error(422, "Validation Failed", f"A pull request already exists for private:{body['head']}.")
        number = len(self.pulls) + 1
        url = f"http://127.0.0.1:{self.port}/private/app/pull/{number}"
        refs = {side: {"ref": body[side]} for side in ("head", "base")}
        self.pulls.append(body | refs | {"number": number, "html_url": url, "state": "open"})
        return web.json_response(self.pulls[-1], status=201)


def _error(status, message, *details):
    errors = [{"resource": "PullRequest", "code": "custom", "message": detail} for detail in details]
    return web.json_response({"message": message, "documentation_url": "", "errors": errors}, status=status)
