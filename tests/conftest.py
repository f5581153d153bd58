import contextlib
import functools
import gc
import logging
import os
import shutil
import subprocess
import sys
from pathlib import Path

import certifi
import pytest
from hypothesis import HealthCheck, settings

from tests.features.pull_requests.gitea import Gitea
from tests.rig import Crew
from tests.rig.forks import Forks
from tests.rig.stage import inherited_environment
from threadcrew.store.table import CachedTable, RowCodec

RECOVERABLE = ("webhook name", "Unknown message")  # the bot may try these and then fall back

# The same examples each time, however busy the machine is.
settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
settings.load_profile("seeded")


def pytest_configure():
    """Cache bytecode even where the environment says not to, or each run compiles the source and the tests anew."""
    sys.dont_write_bytecode = False
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    gc.set_threshold(10_000, 20)  # as in the bot


def pytest_collection_finish():
    gc.freeze()  # the modules and the tests live to the end, so the collector need not walk them


@pytest.fixture(scope="session", autouse=True)
def short_list_of_authorities(tmp_path_factory):
    """No test leaves loopback, and loading every certificate authority is a sixth of a bot's start."""
    end, file = b"-----END CERTIFICATE-----\n", tmp_path_factory.mktemp("tls") / "authorities.pem"
    first = Path(certifi.where()).read_bytes().partition(end)[0] + end  # OpenSSL refuses an empty list
    file.write_bytes(first)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SSL_CERT_FILE", str(file))
        yield


@pytest.fixture(scope="session", autouse=True)
def bots_are_forked(short_list_of_authorities):
    with contextlib.closing(Forks(inherited_environment())) as forks, pytest.MonkeyPatch.context() as patch:
        patch.setattr(Crew, "forks", forks)
        yield


@pytest.fixture
async def crew(tmp_path):
    """A Discord server and a model for the bot to run against, and the checks that hold after every test."""
    async with Crew(tmp_path) as world:
        yield world
        print(world.transcript(), world.log[-4000:], sep="\n")
        invalid = [call.error for call in world.rest.calls if call.error.startswith("Invalid Form Body")]
        assert not [error for error in invalid if not error.endswith(RECOVERABLE)]
        assert not world.model.malformed, "a request broke a rule of a real provider"
        assert not [post for post in world.shown() if "everyone" in post.pinged]


@pytest.fixture(autouse=True)
def log_level_is_restored():
    """Commands that run in this process set it, which would hide the lines that a later test looks for."""
    yield
    logging.getLogger("threadcrew").setLevel(logging.NOTSET)


@pytest.fixture(autouse=True)
def cached_rows_are_the_stored_ones(monkeypatch):
    cached_get, cached_selection, stale = CachedTable.get, CachedTable._all_fixed, []
    decode = functools.cache(RowCodec.decode)  # most rows are checked many times between two changes

    def read_stored(table, clause, *values):
        return [decode(table._codec, row) for row in table._db.execute(f"{table._select} {clause}", values)]

    def get(table, key):
        record, stored = cached_get(table, key), read_stored(table, f"WHERE {table._key} = ?", key)
        if stored != [record] * (record is not None):
            stale.append((record, stored))
        return record

    def all_fixed(table, clause, *values):
        if (records := cached_selection(table, clause, *values)) != (stored := read_stored(table, clause, *values)):
            stale.append((records, stored))
        return records

    monkeypatch.setattr(CachedTable, "get", get)
    monkeypatch.setattr(CachedTable, "_all_fixed", all_fixed)
    yield
    assert not stale[:1]


@functools.cache
def _bubblewrap_trouble():
    if not shutil.which("bwrap"):
        return "bubblewrap is not installed"
    trial = subprocess.run(["bwrap", "--unshare-all", "--ro-bind", "/", "/", "true"], capture_output=True, text=True)
    return f"bubblewrap does not work here: {trial.stderr.strip()}" if trial.returncode else ""


@pytest.fixture
def bubblewrap():
    """Skips the test where there can be no sandbox."""
    if trouble := _bubblewrap_trouble():
        pytest.skip(trouble)


@pytest.fixture
async def gitea(tmp_path):
    """For tests marked `gitea`."""
    if not shutil.which("gitea"):
        pytest.skip("gitea is not installed; .ci/integration installs it")
    async with Gitea(tmp_path / "gitea").serving() as server:
        yield server
