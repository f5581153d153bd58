import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import ValidationError

from threadcrew.config.sections.agents import Sandbox


def test_the_proxy_in_a_network_that_no_packet_can_leave(bubblewrap):
    isolated = ["unshare", "--net", "--mount", "--map-root-user"]
    if not shutil.which("ip") or subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("no network namespace can be made here")
    tests = [sys.executable, "-m", "pytest", "-n0", "-q", "-rs", Path(__file__).with_name("offline_proxy.py")]
    result = subprocess.run([*isolated, *tests], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_hosts_are_taken_as_people_write_them():
    written = [" PyPI.org. ", "https://registry.npmjs.org/", "*.example.com:8443", "::1", "[::1]:80", "bücher.example"]
    assert Sandbox(allow_hosts=written).allow_hosts == (
        "pypi.org", "registry.npmjs.org", "*.example.com:8443", "::1", "[::1]:80", "xn--bcher-kva.example",
    )  # fmt: skip
    for bad in ("", "10.0.0.0/8", "a.org, b.org", "https://pypi.org/simple", "me@a.org", "a.org:99999", "a.org:x"):
        with pytest.raises(ValidationError, match="expected a host"):
            Sandbox(allow_hosts=[bad])
