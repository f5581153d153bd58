"""The bubblewrap command line, and whether this machine can run it."""

import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from .reaper import PROCESSES

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

_SYSTEM = ("usr", "bin", "sbin", "lib", "lib32", "lib64")
# The rest of /etc is where a machine keeps its secrets.
_SETTINGS = (
    "alternatives ca-certificates crypto-policies fonts group hosts java* ld.so.* localtime maven mime.types "
    "nsswitch.conf os-release passwd pki/ca-trust pki/tls/cert* protocols resolv.conf services ssl/cert* "
    "ssl/openssl.cnf"
)
_APPARMOR = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")


@dataclass(frozen=True, slots=True)
class Mount:
    source: Path
    target: Path
    writable: bool = False


def confine(
    argv: Sequence[str], mounts: Sequence[Mount] = (), private: Sequence[Path] = (), *, cwd: Path, network: bool
) -> list[str]:
    """`argv` seeing only the system's programs and `mounts`, less the `private` paths that lie inside those."""
    # Without --cap-drop, a bot that runs as root would let commands remount what is read-only.
    options = ["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL", "--hostname", "sandbox"]
    options += ["--proc", "/proc", "--dev", "/dev", *(["--share-net"] if network else [])]
    sealed = ["/dev", "/"]
    around = {path: set(path.parents) for path in private}
    for mount in (*_system(), *mounts):
        options += ["--bind" if mount.writable else "--ro-bind-try", str(mount.source), str(mount.target)]
        for path in _outermost([path for path in private if mount.source in around[path] and path.exists()]):
            target = str(mount.target / path.relative_to(mount.source))
            options += ["--tmpfs", target] if path.is_dir() else ["--ro-bind", "/dev/null", target]
            sealed += [target] if path.is_dir() else []
    for target in sealed:
        options += ["--remount-ro", target]
    # Set inside, the cap on processes counts this sandbox's alone.
    limits = ["prlimit", f"--nproc={PROCESSES}", "--core=0", "--"]
    return [shutil.which("bwrap") or "bwrap", *options, "--chdir", str(cwd), "--", *limits, *argv]


def behind_proxy(confined: Sequence[str], doorway: int) -> list[str]:
    """An empty network around a sandbox that shares it, with the bot's proxy on its loopback.

    bubblewrap makes this one too, since AppArmor may let no other program make namespaces.
    """
    script = [sys.executable, "-I", "-S", str(Path(__file__).with_name("doorway.py")), str(doorway)]
    return [confined[0], "--unshare-net", "--die-with-parent", "--dev-bind", "/", "/", "--", *script, *confined]


def shows(path: Path, private: Sequence[Path]) -> bool:
    """Whether a file of the host's is there for commands too."""
    mounted = any(mount.source in path.parents for mount in _system())
    return mounted and not any(hidden in path.parents for hidden in private)


def with_data_limit(argv: Sequence[str], megabytes: int) -> list[str]:
    """One process that asks for too much is told no, rather than stopped.

    Node reserves far more address space than it uses, so the cap is on data.
    """
    return ["prlimit", f"--data={megabytes * 2**20}", "--", *argv] if megabytes and shutil.which("prlimit") else [*argv]


def find_problem() -> str | None:
    """Why commands cannot be sandboxed here, and the remedy."""
    if sys.platform != "linux":
        return "bubblewrap needs Linux. Run the bot, or a `threadcrew worker`, on Linux or in a Linux virtual machine."
    if not shutil.which("bwrap"):
        return "bubblewrap is not installed. Install it, for example with `sudo apt install bubblewrap`."
    try:
        trial = confine(["true"], cwd=Path("/"), network=False)
        result = subprocess.run(trial, env={"PATH": PATH}, capture_output=True, text=True, errors="replace", timeout=10)
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"bubblewrap does not start ({type(error).__name__}). Install it again."
    return f"bubblewrap is blocked ({result.stderr.strip()}). {_remedy()}" if result.returncode else None


def _remedy() -> str:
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
def _system() -> list[Mount]:
    paths = [Path("/", name) for name in _SYSTEM]
    paths += [path for pattern in _SETTINGS.split() for path in Path("/etc").glob(pattern)]
    return [Mount(path.resolve(), path) for path in paths if path.exists()]


def _outermost(paths: Sequence[Path]) -> set[Path]:
    return {path for path in paths if not any(other in path.parents for other in paths)}
