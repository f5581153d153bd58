"""The bubblewrap sandbox: its command line and mounts, whether it works here, and its description for an agent."""

import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from .reaper import MAX_PROCESSES

SANDBOX_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

_SYSTEM_FOLDERS = ("usr", "bin", "sbin", "lib", "lib32", "lib64")
# The rest of /etc is where a machine keeps its secrets.
_ETC_PATTERNS = (
    "alternatives ca-certificates crypto-policies fonts group hosts java* ld.so.* localtime maven mime.types "
    "nsswitch.conf os-release passwd pki/ca-trust pki/tls/cert* protocols resolv.conf services ssl/cert* "
    "ssl/openssl.cnf"
)
_APPARMOR = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")

COMMON_PROGRAMS = "python3 python pip uv node npm go cargo java ruby perl php gcc make git"


@dataclass(frozen=True, slots=True)
class Mount:
    source: Path
    target: Path
    writable: bool = False


def sandbox_command(
    argv: Sequence[str], mounts: Sequence[Mount] = (), private: Sequence[Path] = (), *, cwd: Path, network: bool
) -> list[str]:
    """Wrap `argv` so that it sees only the system's programs and `mounts`, less the `private` paths in those."""
    # Without --cap-drop, a bot that runs as root would let commands remount what is read-only.
    options = ["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL", "--hostname", "sandbox"]
    options += ["--proc", "/proc", "--dev", "/dev", *(["--share-net"] if network else [])]
    sealed = ["/dev", "/"]
    around = {path: set(path.parents) for path in private}
    for mount in (*_system_mounts(), *mounts):
        options += ["--bind" if mount.writable else "--ro-bind-try", str(mount.source), str(mount.target)]
        for path in _outermost([path for path in private if mount.source in around[path] and path.exists()]):
            target = str(mount.target / path.relative_to(mount.source))
            options += ["--tmpfs", target] if path.is_dir() else ["--ro-bind", "/dev/null", target]
            sealed += [target] if path.is_dir() else []
    for target in sealed:
        options += ["--remount-ro", target]
    # Set inside, the cap on processes counts this sandbox's alone.
    limits = ["prlimit", f"--nproc={MAX_PROCESSES}", "--core=0", "--"]
    return [shutil.which("bwrap") or "bwrap", *options, "--chdir", str(cwd), "--", *limits, *argv]


def wrap_in_proxy_network(confined: Sequence[str], bridge_fd: int) -> list[str]:
    """Wrap a sandbox command in an empty network that has the bot's proxy on its loopback.

    bubblewrap makes this namespace too, since AppArmor may let no other program make one.
    """
    script = [sys.executable, "-I", "-S", str(Path(__file__).with_name("netns_bridge.py")), str(bridge_fd)]
    return [confined[0], "--unshare-net", "--die-with-parent", "--dev-bind", "/", "/", "--", *script, *confined]


def is_visible_in_sandbox(path: Path, private: Sequence[Path]) -> bool:
    """Whether a file of the host's is there for sandboxed commands too."""
    mounted = any(mount.source in path.parents for mount in _system_mounts())
    return mounted and not any(hidden in path.parents for hidden in private)


def with_data_limit(argv: Sequence[str], megabytes: int) -> list[str]:
    """Wrap `argv` so that a process that asks for too much memory is refused it, rather than stopped.

    Node reserves far more address space than it uses, so the cap is on data.
    """
    return ["prlimit", f"--data={megabytes * 2**20}", "--", *argv] if megabytes and shutil.which("prlimit") else [*argv]


def find_sandbox_problem() -> str | None:
    """Return why commands cannot be sandboxed here, with the remedy, or None if they can."""
    if sys.platform != "linux":
        return "bubblewrap needs Linux. Run the bot, or a `threadcrew worker`, on Linux or in a Linux virtual machine."
    if not shutil.which("bwrap"):
        return "bubblewrap is not installed. Install it, for example with `sudo apt install bubblewrap`."
    try:
        trial = sandbox_command(["true"], cwd=Path("/"), network=False)
        result = subprocess.run(
            trial, env={"PATH": SANDBOX_PATH}, capture_output=True, text=True, errors="replace", timeout=10
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"bubblewrap does not start ({type(error).__name__}). Install it again."
    return (
        f"bubblewrap is blocked ({result.stderr.strip()}). {_remedy_for_blocked_bwrap()}" if result.returncode else None
    )


def _remedy_for_blocked_bwrap() -> str:
    if Path("/.dockerenv").exists() or Path("/run/.containerenv").exists():
        return (
            "Start the container with `--security-opt seccomp=unconfined --security-opt apparmor=unconfined "
            "--security-opt systempaths=unconfined`, or run a `threadcrew worker` outside it."
        )
    if _APPARMOR.exists() and _APPARMOR.read_text().strip() == "1":
        return (
            "AppArmor restricts user namespaces. Save `abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) "
            "{ userns, }` as /etc/apparmor.d/bwrap, then run `sudo systemctl reload apparmor`."
        )
    return (
        "Allow user namespaces: `sudo sysctl user.max_user_namespaces=15000`, and where it exists "
        "`kernel.unprivileged_userns_clone=1`. A systemd unit must not set RestrictNamespaces."
    )


@cache
def _system_mounts() -> list[Mount]:
    paths = [Path("/", name) for name in _SYSTEM_FOLDERS]
    paths += [path for pattern in _ETC_PATTERNS.split() for path in Path("/etc").glob(pattern)]
    return [Mount(path.resolve(), path) for path in paths if path.exists()]


def _outermost(paths: Sequence[Path]) -> set[Path]:
    return {path for path in paths if not any(other in path.parents for other in paths)}


def workspace_mounts(
    workspace: Path, linked: Mapping[Path, Path], private: Collection[Path], frame: Path, target: Path
) -> list[Mount]:
    """Return the mounts that show a workspace with its linked skills, and nothing else of where those come from.

    Nothing can be mounted on a link, so the folders that lead to one are rebuilt in `frame`, which is ours.
    """
    if not linked:
        return [Mount(workspace, target)]
    rebuilt = {parent for path in linked for parent in path.parents}
    found = [Mount(frame, target)]
    for path, source in dict(_workspace_entries(workspace, linked, rebuilt)).items():
        place = frame / path
        if source in private:
            continue
        place.parent.mkdir(parents=True, exist_ok=True)
        if place.is_dir() != source.is_dir() and place.exists():
            shutil.rmtree(place) if place.is_dir() else place.unlink()
        place.mkdir(exist_ok=True) if source.is_dir() else place.touch()
        found.append(Mount(source, target / path))
    return found


def _workspace_entries(workspace: Path, linked: Mapping[Path, Path], rebuilt: set[Path]) -> Iterator[tuple[Path, Path]]:
    for folder in rebuilt:
        source = linked.get(folder, workspace / folder)
        if source.resolve() == source:  # of a linked group, only its skills show
            entries = (entry for entry in source.iterdir() if not entry.is_symlink())
            yield from ((folder / entry.name, entry) for entry in entries if folder / entry.name not in rebuilt)
    yield from ((path, real) for path, real in linked.items() if path not in rebuilt)


def describe_network(allowed_hosts: Sequence[str], *, open_: bool) -> str:
    """Return a sentence that tells an agent what its commands can reach."""
    if allowed_hosts:
        return f"The network of exec reaches only {', '.join(allowed_hosts)}, through a preset HTTP proxy."
    return "exec has network access." if open_ else "exec has no network, so it cannot download or install."


def describe_programs(search_path: str, visible: Callable[[Path], bool] = lambda path: True) -> str:
    """Return sentences that tell an agent which common programs are installed, so that it need not guess."""
    present, absent = [], []
    for name in COMMON_PROGRAMS.split():
        found = shutil.which(name, path=search_path)
        if found and visible(real := Path(found).resolve()):
            version = re.fullmatch(r"python(\d\.\d+)", real.name)
            present.append(f"{name} ({version[1]})" if version else name)
        else:
            absent.append(name)
    parts = {"Installed": present, "Not installed": absent}
    return " ".join(f"{label}: {', '.join(names)}." for label, names in parts.items() if names)
