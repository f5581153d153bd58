"""A port for a server that cannot choose its own."""

import contextlib
import random
import socket


def free_port():
    """Below the ports that the kernel hands out, so that none takes it while its server starts or is down."""
    while True:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", random.randrange(20000, 30000))) as free:
            return free.getsockname()[1]
