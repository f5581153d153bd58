"""A script that runs one program within limits, and leaves none of its descendants behind.

Standard input is a lifeline from the bot: one line starts the program, and the end of input, which a crash of the
bot also brings, ends it. The line is empty, or `MEMORY DISK CGROUP`: MiB, with 0 for no limit, and perhaps a
delegated control group. Every command pays for this script's start, so it imports little.
"""
# ruff: noqa: PTH102, PTH106, PTH115, PTH116, PTH123, PTH208

import os
import select
import signal
import sys
import time

MAX_PROCESSES = 256
WATCH_SECONDS = 0.2
PR_SET_CHILD_SUBREAPER = 36
KILLED = 128 + signal.SIGKILL
MIB = 2**20
TOO_MUCH_MEMORY = "using more than {} MiB of memory (sandbox.memoryMb)"


def main(argv: list[str]) -> int:
    if not (line := sys.stdin.buffer.readline()):
        return 1
    memory, disk, parent = os.fsdecode(line.rstrip(b"\n") or b"0 0 ").split(" ", 2)
    if sys.platform == "linux":
        import ctypes

        # Orphans, even those that left the process group, now become our children instead of init's.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    if not (parent and int(memory) and (group := create_cgroup(parent, int(memory)))):
        return supervise(argv, int(memory), int(disk))
    try:
        code = supervise(["/bin/sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', group, *argv], 0, int(disk))
        return (
            report_stop(TOO_MUCH_MEMORY.format(memory))
            if read_kernel_table(f"{group}/memory.events").get("oom_kill")
            else code
        )
    finally:
        remove_cgroup(group)


def supervise(argv: list[str], memory: int, disk: int) -> int:
    """Run the program, kill all that it leaves behind, and return its exit code."""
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
        ending = wait_for_exit(program, woken, memory, disk)
    finally:
        kill(-program)
        while remaining := list_children():
            for child in remaining:
                kill(child)
            for child in remaining:
                os.waitpid(child, 0)
    return report_stop(ending) if isinstance(ending, str) else ending


def wait_for_exit(program: int, woken: int, memory: int, disk: int) -> int | str:
    """Wait for the program, and return its exit code, or the limit that it must be stopped for."""
    due = time.monotonic() + WATCH_SECONDS
    while 0 not in (ready := select.select([0, woken], [], [], max(due - time.monotonic(), 0))[0]):
        if ready:
            os.read(woken, 4096)
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == program:
                code = os.waitstatus_to_exitcode(ended[1])
                return code if code >= 0 else 128 - code
        if time.monotonic() >= due:
            if reason := find_exceeded_limit(list_descendants(), memory, disk):
                return reason
            due = time.monotonic() + WATCH_SECONDS
    return KILLED


def report_stop(reason: str) -> int:
    """Print why the program was stopped, and return the exit code for that."""
    print(f"\n[Stopped for {reason}.]", flush=True)
    return KILLED


def find_exceeded_limit(pids: list[int], memory: int, disk: int) -> str | None:
    """Return the limit that these processes have passed, in words, or None."""
    # The kernel's own cap spares root, and outside a sandbox it would count all that the user runs.
    if len(pids) > MAX_PROCESSES + 1:  # bubblewrap keeps one outside the sandbox
        return f"having more than {MAX_PROCESSES} processes"
    in_memory, on_disk = measure_unlinked_files(pids) if memory or disk else (0, 0)
    if disk and on_disk > disk * MIB:
        return f"holding more than {disk} MiB in deleted files (sandbox.diskMb)"
    # The quick figure counts a page once for each process that shares it, so the exact one must confirm an excess.
    if memory and all(measure_memory(pids, in_memory, exact=exact) > memory * MIB for exact in (False, True)):
        return TOO_MUCH_MEMORY.format(memory)
    return None


def measure_memory(pids: list[int], in_files: int, *, exact: bool) -> int:
    """Return the bytes of memory that no file on disk stands behind.

    A file in memory that is also mapped counts once.
    """
    private = shared = 0
    for pid in pids:
        found = read_kernel_table(f"/proc/{pid}/smaps_rollup") if exact else {}
        if "Pss_Anon" in found:
            private, shared = private + found["Pss_Anon"] + found["SwapPss"], shared + found["Pss_Shmem"]
        elif "RssAnon" in (found := read_kernel_table(f"/proc/{pid}/status")):
            private, shared = private + found["RssAnon"] + found["VmSwap"], shared + found["RssShmem"]
    return private * 1024 + max(shared * 1024, in_files)


def measure_unlinked_files(pids: list[int]) -> tuple[int, int]:
    """Return the bytes in open files that no folder shows: those in memory, and those on disk."""
    in_memory: dict[int, int] = {}
    on_disk: dict[int, int] = {}
    for path in (f"/proc/{pid}/fd/{number}" for pid in pids for number in list_numeric_names(f"/proc/{pid}/fd")):
        try:
            if (found := os.stat(path)).st_blocks and not found.st_nlink:
                (in_memory if os.readlink(path).startswith("/memfd:") else on_disk)[found.st_ino] = found.st_blocks
        except OSError:
            continue
    return sum(in_memory.values()) * 512, sum(on_disk.values()) * 512


def create_cgroup(parent: str, memory: int) -> str | None:
    group = f"{parent}/command-{os.getpid()}"
    try:
        os.mkdir(group)
        for name, value in {"memory.max": memory * MIB, "memory.oom.group": 1, "memory.swap.max": 0}.items():
            if "swap" not in name or os.path.exists(f"{group}/{name}"):  # noqa: PTH110
                with open(f"{group}/{name}", "w") as file:
                    file.write(str(value))
    except OSError:
        remove_cgroup(group)
        return None
    return group


def remove_cgroup(group: str) -> None:
    try:
        os.rmdir(group)
    except OSError:
        return


def kill(target: int) -> None:
    try:
        os.kill(target, signal.SIGKILL)
    except OSError:
        return


def list_children() -> list[int]:
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return []
    return [pid for pid in list_numeric_names("/proc") if parent_of(pid) == os.getpid()]


def list_descendants() -> list[int]:
    parents = {pid: parent_of(pid) for pid in list_numeric_names("/proc")}
    generation, found = {os.getpid()}, list[int]()
    while generation := {pid for pid, parent in parents.items() if parent in generation}:
        found += generation
    return found


def list_numeric_names(folder: str) -> list[int]:
    try:
        return [int(name) for name in os.listdir(folder) if name.isdigit()]
    except OSError:
        return []


def parent_of(pid: int) -> int | None:
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            return int(file.read().rpartition(b")")[2].split()[1])
    except (OSError, IndexError):
        return None


def read_kernel_table(path: str) -> dict[str, int]:
    """Return the numbers in one of the kernel's tables, by name."""
    try:
        with open(path, encoding="ascii", errors="replace") as file:
            rows = [line.split() for line in file]
    except OSError:
        return {}
    return {row[0].rstrip(":"): int(row[1]) for row in rows if len(row) > 1 and row[1].isdigit()}


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
