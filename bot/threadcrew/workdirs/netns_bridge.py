"""A script that passes the bot sockets from the empty network namespace in which it runs, and then execs the sandbox.

The first socket is where commands find the bot's proxy. So nothing inside the sandbox has to relay, or be trusted.
"""

import os
import signal
import socket
import sys


def main(bot: socket.socket, argv: list[str]) -> None:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        socket.send_fds(bot, [b"."], [listener.fileno()])
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    if os.fork():
        bot.close()
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        proxies = dict.fromkeys(("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), url)
        os.execve(argv[0], argv, {**os.environ, **proxies, "NODE_USE_ENV_PROXY": "1"})
    os.closerange(0, 3)
    while family := bot.recv(1):
        with socket.socket(family[0]) as inside:
            socket.send_fds(bot, [b"."], [inside.fileno()])


if __name__ == "__main__":
    main(socket.socket(fileno=int(sys.argv[1])), sys.argv[2:])
