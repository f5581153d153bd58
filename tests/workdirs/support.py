"""What tests of working directories share: an agent, a memo, and real Temporal and worker processes."""

import asyncio
import contextlib
import json
import os
import shutil
import ssl
import subprocess
import sys
import time
import uuid

import psutil
import pytest

from tests.documents.samples import zipped
from tests.rig.ports import free_port
from threadcrew.config.sections.models import ModelChoice
from threadcrew.config.sections.services import Temporal
from threadcrew.config.settings import Agent


class FakeMemo(dict):
    def set(self, name, value):
        self[name] = value


def make_agent(folder, **changes):
    """Return an agent whose workspace is in `folder`."""
    workspace = folder / "workspace"
    workspace.mkdir(exist_ok=True)
    fields = {"id": "coder", "name": "Coder", "workspace": workspace, "model": ModelChoice(primary="p/m")}
    return Agent(providers={}, **fields | changes)


async def eventually(condition, timeout=30):
    """Poll until the condition holds, for what other processes do without any event to wait on."""
    async with asyncio.timeout(timeout):
        while not (value := condition()):  # noqa: ASYNC110
            await asyncio.sleep(0.05)
    return value


class UniqueSleep:
    """A long `sleep` command that can be told from every other on the machine."""

    def __init__(self):
        self.seconds = f"300.{uuid.uuid4().int % 10**9}"

    def __str__(self):
        return f"sleep {self.seconds}"

    def running(self):
        return [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", self.seconds]]


def children_running(text):
    """Return this process's children whose command line holds `text`.

    `process_iter` skips a process that ends meanwhile, and a zombie has no command line.
    """
    found = psutil.process_iter(["ppid", "cmdline"])
    return [each for each in found if each.info["ppid"] == os.getpid() and text in " ".join(each.info["cmdline"] or ())]


def make_certificate(folder):
    """Return a self-signed certificate for localhost, its key, and a server context that presents them."""
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    cert, key = folder / "cert.pem", folder / "key.pem"
    request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -subj /CN=localhost"
    extensions = "-addext subjectAltName=DNS:localhost -addext basicConstraints=critical,CA:FALSE"
    subprocess.run([*f"{request} {extensions}".split(), "-out", cert, "-keyout", key], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(cert, key)
    return cert, key, context


@contextlib.asynccontextmanager
async def relay(connect, tls=None):
    """Yield a loopback port that leads to whatever `connect` opens, and all the bytes that have passed."""
    passed = bytearray()

    async def pump(reader, writer):
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while data := await reader.read(2**16):
                passed.extend(data)
                writer.write(data)

    async def accept(reader, writer):
        with contextlib.suppress(OSError), contextlib.closing(writer):
            answers, requests = await connect()
            await asyncio.gather(pump(reader, requests), pump(answers, writer))

    with contextlib.closing(await asyncio.start_server(accept, "127.0.0.1", 0, ssl=tls)) as server:
        yield server.sockets[0].getsockname()[1], passed


@contextlib.contextmanager
def temporal_server():
    if not shutil.which("temporal"):
        pytest.skip("the temporal program is not installed; .ci/integration installs it")
    address = f"127.0.0.1:{(port := free_port())}"
    command = ["temporal", "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(port)]
    # The development server has one shard, where a real one has hundreds, and reads a shard's tasks 20 times a second.
    command += ["--dynamic-config-value", "history.transferProcessorMaxPollRPS=1000"]
    with subprocess.Popen([*command, "--log-level", "never"], stdout=subprocess.DEVNULL) as server:
        try:
            describe = ["temporal", "operator", "namespace", "describe", "-n", "default", "--address", address]
            while subprocess.run(describe, capture_output=True).returncode:
                assert server.poll() is None, "Temporal did not start"
                time.sleep(0.1)
            yield address
        finally:
            server.kill()


class WorkerFleet:
    """`threadcrew worker` processes that share a home and a task queue of their own."""

    def __init__(self, address, home, wait_seconds=30):
        self.home, self.processes, self.repos = home, {}, {}
        self.section = {"address": address, "taskQueue": f"test-{uuid.uuid4()}", "waitSeconds": wait_seconds}
        self.config = Temporal(**self.section)

    def __enter__(self):
        self.home.mkdir(exist_ok=True)
        return self

    def __exit__(self, *_):
        for process in self.processes.values():
            process.kill()
            process.wait()

    async def add(self, capacity=4):
        """Start a worker, and return its name once it takes work."""
        config = {"workers": {"temporal": self.section}, "repos": self.repos}
        (self.home / "threadcrew.json5").write_text(json.dumps(config))
        log = self.home / f"{uuid.uuid4()}.log"
        with log.open("w") as output:
            process = self.processes[log] = subprocess.Popen(  # noqa: ASYNC220
                [sys.executable, "-m", "threadcrew", "worker", f"--capacity={capacity}"],
                env={"PATH": os.environ["PATH"], "THREADCREW_HOME": str(self.home)},
                cwd=self.home, stdout=output, stderr=output,
            )  # fmt: skip
        await eventually(lambda: " takes " in log.read_text() or process.poll() is not None, 60)
        assert process.poll() is None, log.read_text()
        name = log.read_text().partition(" takes ")[0].split()[-1]
        self.processes[name] = self.processes.pop(log)
        return name

    def files(self, pattern):
        """Return the matching files in any session's directory, each with its worker's name."""
        found = self.home.glob(f"workers/*/sessions/*/files/{pattern}")
        return {path: (path.parents[3] / "name").read_text().strip() for path in found}

    def signal(self, name, number):
        self.processes[name].send_signal(number)


def build_wheel(folder, name):
    info = f"{name}-1.0.dist-info"
    files = {
        f"{name}/__init__.py": "ANSWER = 42",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/RECORD": "",
    }
    (path := folder / f"{name}-1.0-py3-none-any.whl").write_bytes(zipped(files))
    return path
