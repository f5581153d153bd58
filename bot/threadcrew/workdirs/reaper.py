"""A script that runs one program and leaves none of its descendants behind.

Standard input is a lifeline from the bot: one byte starts the program, and the end of input, which a crash of the
bot also brings, ends it. Every command pays for this script's start, so it imports little.
"""

import os
import select
import signal
import sys

PROCESSES = 256
COUNT_SECONDS = 0.2
PR_SET_CHILD_SUBREAPER = 36


def main(argv: list[str]) -> int:
    if not os.read(0, 1):
        return 1
    if sys.platform == "linux":
        import ctypes

        # Orphans, even those that left the process group, now become our children instead of init's.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    try:
        program = os.posix_spawnp(
            argv[0],
            argv,
            os.environ,
            file_actions=[(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)],
            setpgroup=0,
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
        )
    except OSError as error:
        print(f"{argv[0]}: {error.strerror}")
        return 127
    try:
        return wait(program, woken)
    finally:
        kill(-program)
        while remaining := children():
            for child in remaining:
                kill(child)
            for child in remaining:
                os.waitpid(child, 0)


def wait(program: int, woken: int) -> int:
    while 0 not in (ready := select.select([0, woken], [], [], COUNT_SECONDS)[0]):
        if ready:
            os.read(woken, 4096)
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == program:
                code = os.waitstatus_to_exitcode(ended[1])
                return code if code >= 0 else 128 - code
        if too_many():
            print(f"\n[Stopped for having more than {PROCESSES} processes.]", flush=True)
            break
    return 128 + signal.SIGKILL


def too_many() -> bool:
    """The kernel's own cap spares root, and outside a sandbox it would count all that the user runs."""
    if len(pids := processes()) <= PROCESSES:
        return False
    parents = {pid: parent_of(pid) for pid in pids}
    generation, descendants = {os.getpid()}, 0
    while generation := {pid for pid, parent in parents.items() if parent in generation}:
        descendants += len(generation)
    return descendants > PROCESSES + 1  # bubblewrap keeps one outside the sandbox


def kill(target: int) -> None:
    try:
        os.kill(target, signal.SIGKILL)
    except OSError:
        return


def children() -> list[int]:
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return []
    return [pid for pid in processes() if parent_of(pid) == os.getpid()]


def processes() -> list[int]:
    names = os.listdir("/proc") if sys.platform == "linux" else []  # noqa: PTH208
    return [int(name) for name in names if name.isdigit()]


def parent_of(pid: int) -> int | None:
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:  # noqa: PTH123
            return int(file.read().rpartition(b")")[2].split()[1])
    except (OSError, IndexError):
        return None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
