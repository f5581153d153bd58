"""The Python packages of `sandbox.packages`: installs each list once, and shows it to sandboxed commands."""

import asyncio
import fcntl
import hashlib
import importlib.util
import logging
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from threadcrew.config.sections.agents import DATA_PACKAGES
from threadcrew.core.errors import Refusal
from threadcrew.core.formatting import to_one_line

from .file_tree import delete_trees
from .process import minimal_environment, run_program
from .sandbox import SANDBOX_PATH, Mount, is_visible_in_sandbox

INSTALL_SECONDS = 1800
RETRY_SECONDS = 600
WAIT_SECONDS = 60  # that a command waits for a first install

_PACKAGES, _STARTUP = Path("/opt/packages"), Path("/opt/startup")  # as the sandbox sees them
_INSTALLER_VARIABLES = re.compile(r"(PIP|UV|XDG|SSL_CERT)_\w+|\w+_(PROXY|proxy|CA_BUNDLE)|PATH|HOME|TMPDIR")
# On PYTHONPATH itself, the packages would override the versions in a repository's virtual environment.
_SITECUSTOMIZE = f"""\
import sys
if sys.prefix == sys.base_prefix:
    system = (at for at, path in enumerate(sys.path) if path.startswith("/usr/") and path.endswith("-packages"))
    sys.path.insert(next(system, len(sys.path)), "{_PACKAGES}")
"""

log = logging.getLogger(__name__)

Requirements = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class SandboxAdditions:
    """What a sandbox needs to have the packages."""

    mounts: Sequence[Mount] = ()
    environment: Sequence[tuple[str, str]] = ()


class Packages:
    """Keeps one folder under `root` for each list of requirements, for the sandbox's own Python."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._installs: dict[Requirements, tuple[asyncio.Task[None], asyncio.Event]] = {}

    def start_installing(self, lists: Iterable[Requirements]) -> None:
        """Install in the background each list that is not there yet."""
        for wanted in lists:
            if wanted and (wanted not in self._installs or self._installs[wanted][0].done()):
                tried = asyncio.Event()
                task = asyncio.create_task(self._install_until_done(wanted, tried), name="packages")
                self._installs[wanted] = task, tried

    async def wait_for(self, wanted: Requirements) -> str:
        """Wait a while for a list's first install, and return what a model must know if the packages are not there."""
        if self.is_ready(wanted):
            return ""
        self.start_installing([wanted])
        try:
            await asyncio.wait_for(self._installs[wanted][1].wait(), WAIT_SECONDS)
        except TimeoutError:
            return "The Python packages are still being installed."
        return "" if self.is_ready(wanted) else "The operator's Python packages could not be installed."

    async def close(self) -> None:
        tasks = [task for task, _ in self._installs.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def is_ready(self, wanted: Requirements) -> bool:
        return not wanted or set(wanted) <= set(self.system_packages) or self._folder(wanted).is_dir()

    def find_failure(self, wanted: Requirements) -> str:
        """Return why the last install of this list failed, or ""."""
        with suppress(OSError):
            return "" if self.is_ready(wanted) else self._folder(wanted).with_suffix(".failed").read_text("utf-8")
        return ""

    def list_names(self, wanted: Requirements) -> list[str]:
        """Return the names of the packages that commands have, or are about to have."""
        own = () if self.find_failure(wanted) else map(get_package_name, wanted)
        return list(dict.fromkeys((*own, *self.system_packages)))

    def describe(self, wanted: Requirements) -> str:
        """Return sentences that tell an agent which packages it has, and how to make a chart."""
        if "matplotlib" not in (names := self.list_names(wanted)):
            return describe_packages(names)
        font = f"The default fonts cover Chinese ({self.font})." if self.font else "No font here covers Chinese."
        return f"{describe_packages(names)} {font}"

    def get_additions(self, wanted: Requirements) -> SandboxAdditions:
        """Return the read-only mounts and the variables that give a sandbox this list."""
        if not self.list_names(wanted):
            return SandboxAdditions()
        mounts = [Mount(self._startup_folder, _STARTUP), Mount(self._folder(wanted), _PACKAGES)]
        return SandboxAdditions(mounts, [("PYTHONPATH", str(_STARTUP)), ("MATPLOTLIBRC", str(_STARTUP))])

    @cached_property
    def system_packages(self) -> list[str]:
        """The data packages that the sandbox's Python has by itself, as in the Docker image."""
        return find_installed(self._python, DATA_PACKAGES)

    @cached_property
    def font(self) -> str:
        """The family of a font that has Chinese and that the sandbox sees, or ""."""
        # matplotlib loads only the first face of a collection.
        command = ["fc-list", "--format", "%{file}\t%{family[0]}\n", ":lang=zh-cn:index=0"]
        try:
            listed = subprocess.run(command, env={"PATH": SANDBOX_PATH}, capture_output=True, timeout=10).stdout
        except (OSError, subprocess.TimeoutExpired):
            return ""
        fonts = (line.partition("\t") for line in listed.decode(errors="replace").splitlines())
        families = [family for file, _, family in fonts if is_visible_in_sandbox(Path(file), ())]
        return min(families, key=lambda family: ("Sans" not in family, family), default="")

    @cached_property
    def _python(self) -> Path | None:
        found = shutil.which("python3", path=SANDBOX_PATH)
        return Path(found) if found and is_visible_in_sandbox(Path(found).resolve(), ()) else None

    @cached_property
    def _startup_folder(self) -> Path:
        """Write the files that Python and matplotlib read as they start, and return their folder."""
        folder = self._root / "startup"
        fonts = ", ".join(filter(None, ("sans-serif", self.font)))  # the second has the glyphs that the first lacks
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            (folder / "sitecustomize.py").write_text(_SITECUSTOMIZE)
            (folder / "matplotlibrc").write_text(f"font.family: {fonts}\n", "utf-8")
        except OSError as error:
            raise Refusal(f"The sandbox cannot be made: {error.strerror}.") from None
        return folder

    def _folder(self, wanted: Requirements) -> Path:
        key = repr((sorted(wanted), self._python and str(self._python.resolve())))  # wheels fit one version of Python
        return self._root / f"list-{hashlib.sha256(key.encode()).hexdigest()[:16]}"

    async def _install_until_done(self, wanted: Requirements, tried: asyncio.Event) -> None:
        logged = ""
        while failure := await self._try_install(wanted):
            if failure != logged:
                log.error("sandbox.packages (%s) could not be installed: %s", ", ".join(wanted), logged := failure)
            with suppress(OSError):
                self._folder(wanted).with_suffix(".failed").write_text(failure, "utf-8")
            tried.set()
            await asyncio.sleep(RETRY_SECONDS)
        tried.set()

    async def _try_install(self, wanted: Requirements) -> str:
        """Install a list unless it is there, and return why that failed, or ""."""
        await asyncio.to_thread(getattr, self, "font")  # so that no prompt has to wait for it
        if self.is_ready(wanted):
            return ""
        try:
            self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
            with (self._root / "lock").open("a") as lock:
                while not _try_lock(lock.fileno()):  # noqa: ASYNC110 - workers that share a home share no event
                    await asyncio.sleep(0.2)
                if not self.is_ready(wanted):
                    await self._install(wanted)
        except (OSError, Refusal) as error:
            return str(error)
        return ""

    async def _install(self, wanted: Requirements) -> None:
        """Install into a scratch folder and rename that, so that no command sees half of the packages."""
        if not self._python:
            raise Refusal("The sandbox has no python3. Install one under /usr, such as with `apt install python3`.")
        scratch = self._root / "partial"
        if scratch.exists():
            await asyncio.to_thread(delete_trees, scratch)
        log.info("installing sandbox.packages: %s", ", ".join(wanted))
        # Building a source package would run its code here, outside the sandbox.
        argv = [*_find_installer(self._python), "--only-binary", ":all:", "--target", str(scratch), "--", *wanted]
        env = minimal_environment(*filter(_INSTALLER_VARIABLES.fullmatch, os.environ))
        result = await run_program(argv, env=env, timeout=INSTALL_SECONDS, cwd=self._root)
        if result.exit_code is None:
            raise Refusal(f"It took more than {INSTALL_SECONDS // 60} minutes.")
        if result.exit_code:
            raise Refusal(to_one_line(" ".join(result.output.strip().splitlines()[-4:])[-600:], 600))
        scratch.rename(self._folder(wanted))
        log.info("sandbox.packages are installed")
        in_use = {self._folder(other).name for other in self._installs}
        for old in [path for path in self._root.glob("list-*") if path.stem not in in_use]:
            await asyncio.to_thread(delete_trees, old) if old.is_dir() else old.unlink()


def get_package_name(requirement: str) -> str:
    """Return the name in a requirement such as `pandas>=2`, or in the path of a wheel."""
    if requirement.startswith("/"):
        return Path(requirement).name.partition("-")[0]
    return re.split(r"[^\w.-]", requirement)[0].lower()


def describe_packages(names: Sequence[str]) -> str:
    chart = " Save a chart as a PNG and attach it." * ("matplotlib" in names)
    return f"python3 has {', '.join(names)}.{chart}" if names else ""


def find_installed(python: Path | None, names: Sequence[str]) -> list[str]:
    """Return those of the named packages that a Python has, by looking in its folders: starting it takes longer."""
    if not python:
        return []
    prefix, version = python.parent.parent, python.resolve().name
    patterns = (f"lib*/{version}/*-packages", f"local/lib*/{version}/*-packages", "lib/python3/dist-packages")
    sites = [site for pattern in patterns for site in prefix.glob(pattern)]
    return [name for name in names if any((site / name).is_dir() for site in sites)]


def _find_installer(python: Path) -> list[str]:
    """Return the start of a command that installs for this Python, with bytecode, since the mount is read-only."""
    if find_installed(python, ["pip"]):
        return [str(python), "-m", "pip", "install", "--no-input", "--quiet", "--disable-pip-version-check"]
    if uv := os.environ.get("UV") or shutil.which("uv"):
        return [uv, "pip", "install", "--python", str(python), "--compile-bytecode", "--link-mode", "copy"]
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-m", "pip", "--python", str(python), "install", "--no-input", "--quiet"]
    raise Refusal("Neither pip nor uv is installed. Install one, such as with `apt install python3-pip`.")


def _try_lock(descriptor: int) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False
