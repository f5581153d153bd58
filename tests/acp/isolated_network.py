"""Runs a program in a new network namespace, where one loopback port leads out through a Unix socket."""

import asyncio
import contextlib
import os
import shutil
import subprocess
import sys


async def relay(one, other):
    async def copy(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            while data := await reader.read(2**16):
                writer.write(data)

    await asyncio.gather(copy(one[0], other[1]), copy(other[0], one[1]))


async def main(door, port, *argv):
    async def out(*client):
        await relay(client, await asyncio.open_unix_connection(door))

    await asyncio.start_server(out, "127.0.0.1", int(port))
    return await (await asyncio.create_subprocess_exec(*argv)).wait()


if __name__ == "__main__":
    subprocess.run(
        [shutil.which("ip", path=f"{os.environ['PATH']}:/usr/sbin:/sbin"), "link", "set", "lo", "up"], check=True
    )
    assert not subprocess.check_output(["tail", "-n+2", "/proc/net/route"]), "this is not a namespace of its own"
    sys.exit(asyncio.run(main(*sys.argv[1:])))
