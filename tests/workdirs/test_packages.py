import os
import tarfile
from types import SimpleNamespace

import pytest
from pydantic import ValidationError

from tests.workdirs.support import FakeMemo, build_wheel, make_agent
from threadcrew.cli.checks.tool_backends import check_packages
from threadcrew.config.sections.agents import Sandbox
from threadcrew.workdirs import packages
from threadcrew.workdirs.local import LocalWorkdirs


@pytest.fixture
def index(tmp_path, monkeypatch):
    """A folder that is the installer's only source, with the package `tiny` in it."""
    (folder := tmp_path / "index").mkdir()
    build_wheel(folder, "tiny")
    variables = {"PIP_NO_INDEX": "1", "PIP_CONFIG_FILE": os.devnull, "UV_OFFLINE": "1", "UV_NO_CACHE": "1"}
    for name, value in (variables | {"PIP_FIND_LINKS": str(folder), "UV_FIND_LINKS": str(folder)}).items():
        monkeypatch.setenv(name, value)
    return folder


@pytest.fixture
async def start(tmp_path, index, bubblewrap):
    """Starts as the bot does with this list, and returns a session's directory."""
    started = []

    def start(*wanted):
        started.append(workdirs := LocalWorkdirs(tmp_path / "home/work", {}))
        workdirs.install_packages([agent := make_agent(tmp_path, sandbox=Sandbox(packages=wanted))])
        return workdirs.open("s", agent, FakeMemo(), sandboxed=True)

    yield start
    for workdirs in started:
        await workdirs.close()


def doctor(tmp_path, *wanted):
    agents = {"main": make_agent(tmp_path, sandbox=Sandbox(packages=wanted))}
    settings = SimpleNamespace(home=tmp_path / "home", agents=agents, workers=SimpleNamespace(temporal=None))
    return "\n".join(finding.text for finding in check_packages(settings))


async def test_packages_are_installed_once_and_mounted_read_only(start, index, tmp_path):
    workdir = start("tiny>=1")
    assert "python3 has tiny" in workdir.describe()
    result = await workdir.execute("python3 -c 'import tiny; print(tiny.ANSWER); open(tiny.__file__, \"w\")'", 30)
    assert "42\n" in result.output and "Read-only file system" in result.output
    next(index.iterdir()).unlink()
    assert (await start("tiny>=1").execute("python3 -c 'import tiny'", 30)).exit_code == 0
    assert "(tiny>=1) are installed" in doctor(tmp_path, "tiny>=1")
    assert (await start().execute("python3 -c 'import tiny'", 30)).exit_code == 1
    in_venv = await workdir.execute("python3 -m venv --without-pip v && v/bin/python -c 'import tiny'", 30)
    assert "No module named 'tiny'" in in_venv.output


async def test_a_source_package_is_not_built_and_the_failure_is_named(start, index, tmp_path, caplog):
    (script := tmp_path / "setup.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with tarfile.open(index / "source-1.0.tar.gz", "w:gz") as archive:
        archive.add(script, "source-1.0/setup.py")
    workdir = start("source")
    result = await workdir.execute("true", 30)
    assert (result.exit_code, result.news) == (0, "The operator's Python packages could not be installed.")
    assert not (tmp_path / "ran").exists() and "source" not in workdir.describe()
    for report in (caplog.text, doctor(tmp_path, "source")):
        assert "source" in report.partition("(source) could not be installed: ")[2]


async def test_a_list_that_is_replaced_is_deleted_and_matplotlib_is_given_the_font(start, index, tmp_path, monkeypatch):
    monkeypatch.setattr(packages.Packages, "font", "Some Hei")
    monkeypatch.setattr(packages.Packages, "system_packages", [])
    build_wheel(index, "matplotlib")
    await start("tiny").execute("true", 30)
    workdir = start("matplotlib")
    assert (await workdir.execute("cat $MATPLOTLIBRC/matplotlibrc", 30)).output == "font.family: sans-serif, Some Hei\n"
    assert "as a PNG" in workdir.describe() and len(list((tmp_path / "home/packages").glob("list-*"))) == 1


@pytest.mark.parametrize("font", ["", "Some Hei"])
def test_doctor_says_when_no_font_has_chinese(tmp_path, monkeypatch, font):
    monkeypatch.setattr(packages.Packages, "font", font)
    assert ("No font has Chinese" in doctor(tmp_path, "matplotlib")) == (not font)


@pytest.mark.parametrize("entry", ["--no-binary=:all:", "a @ https://a.example/a", "./folder", "a-1.tar.gz", ""])
def test_only_a_requirement_or_a_wheel_can_be_listed(entry):
    assert Sandbox(packages=["pandas[excel]>=2,<4", "/srv/a-1-py3-none-any.whl"])
    with pytest.raises(ValidationError, match="give a package"):
        Sandbox(packages=[entry])
