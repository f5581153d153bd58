"""Run by test_proxy.py, in namespaces of its own. Every address here is given to that network's loopback."""

import base64
import hashlib
import io
import json
import shutil
import subprocess
import tarfile
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from aiohttp import web

from tests.workdirs.support import FakeMemo, make_agent, make_certificate
from threadcrew.config.sections.agents import Sandbox
from threadcrew.config.sections.tools import Repo
from threadcrew.workdirs import sandbox
from threadcrew.workdirs.local import LocalWorkdirs

PUBLIC, PRIVATE, LINK_LOCAL = "11.0.0.1", "10.0.0.5", "169.254.0.7"  # clouds serve their metadata on a link-local one
NAMES = {"localhost": "127.0.0.1", "pypi.test": PUBLIC, "npm.test": PUBLIC, "inner.test": PRIVATE}


def needs(*programs):
    missing = [name for name in programs if not shutil.which(name, path=sandbox.SANDBOX_PATH)]
    return pytest.mark.skipif(bool(missing), reason=f"the sandbox has no {missing}")


pytestmark = needs("curl")


@pytest.fixture(scope="module", autouse=True)
def network(tmp_path_factory):
    assert not subprocess.check_output(["ip", "-o", "link", "show", "up"]), "run this through test_proxy.py"
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    for address in (PUBLIC, PRIVATE, LINK_LOCAL):
        subprocess.run(["ip", "address", "add", address, "dev", "lo"], check=True)
    hosts = tmp_path_factory.mktemp("etc") / "hosts"
    hosts.write_text("".join(f"{address} {name}\n" for name, address in NAMES.items()))
    subprocess.run(["mount", "--bind", hosts, "/etc/hosts"], check=True)


@pytest.fixture
async def site(tmp_path):
    """Serves `pages` on every address, on ports 80 and 443."""
    cert, _, tls = make_certificate(tmp_path)
    site = SimpleNamespace(pages={"/": b"HELLO"}, requests=[], cert=cert.read_bytes())

    async def answer(request):
        site.requests.append(request)
        page = site.pages.get(request.path)
        kind = "text/html" if request.path.endswith("/") else "application/json"
        return web.Response(body=await request.read() or page, status=200 if page else 404, content_type=kind)

    runner = web.ServerRunner(web.Server(answer))
    await runner.setup()
    await web.TCPSite(runner, "0.0.0.0", 80).start()
    await web.TCPSite(runner, "0.0.0.0", 443, ssl_context=tls).start()
    yield site
    await runner.cleanup()


@pytest.fixture
def session(tmp_path):
    def start(*hosts, repos=None, **more):
        agent = make_agent(tmp_path, sandbox=Sandbox(allow_hosts=hosts, **more))
        return LocalWorkdirs(tmp_path / "home/work", repos or {}).open("s", agent, FakeMemo(), sandboxed=True)

    return start


@pytest.mark.parametrize(
    ("hosts", "url"),
    [
        (["pypi.test"], "http://PyPI.test/"), (["*.test:443"], "https://npm.test/"), ([PRIVATE], f"http://{PRIVATE}/"),
        (["inner.test", PRIVATE], "https://inner.test/"), (["localhost"], "http://localhost/"),
    ],
)  # fmt: skip
async def test_a_listed_host_is_reached(session, site, hosts, url):
    assert (await session(*hosts).execute(f"curl -sSk {url}", 30)).output == "HELLO"


@pytest.mark.parametrize(
    ("hosts", "host", "cause"),
    [
        (["pypi.test"], "npm.test", "not in"), (["pypi.test:8080"], "pypi.test", "not in"),
        (["pypi.test"], PUBLIC, "not in"), ([PRIVATE], "inner.test", "not in"),
        (["inner.test"], "inner.test", "private"),
        (["*"], LINK_LOCAL, "private"), (["*"], "127.0.0.1", "private"), (["*"], "localhost", "private"),
        (["10.*"], PRIVATE, "private"), (["*"], "0.0.0.0", "private"), (["*"], "[::ffff:a00:5]", "private"),
    ],
)  # fmt: skip
async def test_any_other_is_refused_by_name(session, site, hosts, host, cause):
    result = await session(*hosts, network=True).execute(f"curl -sfk http://{host}/ || curl -sfk https://{host}/", 30)
    assert result.exit_code and not site.requests
    assert all(part in result.output for part in (host.strip("[]"), cause, "sandbox.allowHosts"))


async def test_there_is_no_way_around_the_proxy(session, site):
    workdir = session("pypi.test", "127.0.0.1")
    for host in ("pypi.test", "127.0.0.1"):
        assert (await workdir.execute(f"curl -s --noproxy '*' http://{host}/", 30)).exit_code == 7
    assert not site.requests
    await workdir.execute("curl -s -H 'Host: npm.test' http://pypi.test/ --next -s http://npm.test/", 30)
    assert [request.host for request in site.requests] == ["pypi.test"]


async def test_large_bodies_pass_whole_in_both_directions(session, site):
    command = "head -c 900K /dev/urandom > f; curl -s --data-binary @f http://pypi.test/ | cmp - f"
    assert (await session("pypi.test").execute(command, 30)).exit_code == 0


@needs("python3")
async def test_a_commands_own_server_stays_within_its_reach(session, site):
    serve = "echo OWN > f; python3 -m http.server -b 127.0.0.1 8000 2> /dev/null > /dev/null &"
    result = await session("pypi.test").execute(f"{serve} until curl -sf localhost:8000/f; do sleep 0.1; done", 30)
    assert result.output.startswith("OWN\n") and not site.requests


async def test_a_set_up_reaches_only_the_listed_hosts(session, site, origin):
    repos = {"app": Repo(url=origin.url(), setup="curl -s http://pypi.test/ && curl -sf http://npm.test/")}
    report = await session("pypi.test", repos=repos).checkout("app", None)
    assert "HELLO" in report and "npm.test (port 80) is not in sandbox.allowHosts" in report


@pytest.mark.skipif(not Path("/usr/lib/python3/dist-packages/pip").exists(), reason="the sandbox has no pip")
async def test_pip_installs_over_tls(session, site):
    wheel, name = io.BytesIO(), "tiny-1-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("tiny.py", "print('INSTALLED')")
        archive.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        archive.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr("tiny-1.dist-info/RECORD", "")
    site.pages |= {"/simple/tiny/": f'<a href="/{name}">{name}</a>'.encode(), f"/{name}": wheel.getvalue()}
    await (workdir := session("localhost")).write("cert.pem", site.cert)
    install = "python3 -m pip install -q --disable-pip-version-check --cert cert.pem -i https://localhost/simple"
    result = await workdir.execute(f"{install} tiny && python3 -m tiny", 60)
    assert "INSTALLED" in result.output, result.output


@needs("npm")
async def test_npm_ci_installs(session, site):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, data in {"package.json": b'{"name":"tiny","version":"1.0.0"}', "index.js": b"// INSTALLED"}.items():
            (member := tarfile.TarInfo(f"package/{name}")).size = len(data)
            archive.addfile(member, io.BytesIO(data))
    site.pages["/tiny.tgz"] = packed.getvalue()
    integrity = f"sha512-{base64.b64encode(hashlib.sha512(packed.getvalue()).digest()).decode()}"
    project = {"dependencies": {"tiny": "1.0.0"}}
    tiny = {"version": "1.0.0", "resolved": "http://npm.test/tiny.tgz", "integrity": integrity}
    lock = {"lockfileVersion": 3, "packages": {"": project, "node_modules/tiny": tiny}}
    workdir = session("npm.test")
    for name, content in {"package.json": project, "package-lock.json": lock}.items():
        await workdir.write(name, json.dumps(content).encode())
    install = "npm ci --no-audit --no-update-notifier --registry http://npm.test"
    result = await workdir.execute(f"{install} && cat node_modules/tiny/index.js", 60)
    assert "INSTALLED" in result.output, result.output
