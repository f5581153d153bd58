"""The bot, on a wall clock that SIGUSR1 sets back an hour and SIGUSR2 forward by two."""

import signal
import time

from threadcrew.cli import main

JUMPS = {signal.SIGUSR1: -3600, signal.SIGUSR2: 7200}

true_time, made = time.time, []
time.time = lambda: true_time() + sum(made)
for number in JUMPS:
    signal.signal(number, lambda number, _: made.append(JUMPS[number]))
main()
