"""A script that imports the bot once, and forks a process of it for each start that `forks.py` asks for.

Each start is a socket of its own, passed over standard input. It brings a line of JSON, and takes back the bot's
process id and then its exit code.
"""

import gc
import importlib
import json
import os
import runpy
import socket
import sys

# Only what a plain start imports, so that an import that the bot forgets still fails.
PRELOADED = (
    "cli.run", "cli.config_file", "cli.serve",
    "discord.catch_up", "discord.command_tree", "discord.interactions", "discord.message_listener",
    "features.memory.feature", "features.schedules.feature", "features.teaching.feature", "features.votes.feature",
)  # fmt: skip


def preload():
    os.environ.update(FROZENLIST_NO_EXTENSIONS="1", PYDANTIC_DISABLE_PLUGINS="true")  # as `threadcrew run` does
    gc.disable()
    for name in PRELOADED:
        importlib.import_module(f"threadcrew.{name}")
    i18n = importlib.import_module("threadcrew.core.i18n")
    for locale in i18n.list_locales():  # a start reads each catalogue, to register its commands
        i18n.localize(i18n.N_("any message"), locale)
    gc.freeze()  # or each bot's collector would copy every page
    gc.enable()


def serve():
    """Fork until the tests end. It returns only in a bot's process, with what the start asked for."""
    waiters = []
    with socket.socket(fileno=os.dup(0)) as starts:
        while passed := socket.recv_fds(starts, 1, 1)[1]:
            with socket.socket(fileno=passed[0]) as test:
                if not (pid := os.fork()):
                    return fork_and_wait(test)
            waiters = [each for each in (*waiters, pid) if not os.waitpid(each, os.WNOHANG)[0]]
    for pid in waiters:  # so that the bots' time counts as the tests'
        os.waitpid(pid, os.WNOHANG)
    os._exit(0)


def fork_and_wait(test):
    with test.makefile("rb") as lines:
        start = json.loads(lines.readline())
    if not (pid := os.fork()):
        os.setsid()
        test.sendall(b"%d\n" % os.getpid())  # only now is there a process group to kill
        return start
    try:
        test.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    finally:
        os._exit(0)


def run_bot(arguments, cwd, env, log):
    with open(os.devnull, "rb") as nothing, open(log, "ab") as output:  # noqa: PTH123
        for number, file in enumerate((nothing, output, output)):
            os.dup2(file.fileno(), number)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv[1:] = arguments
    runpy.run_module("threadcrew", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    preload()
    run_bot(**serve())
