"""The stdio server that the gateway starts: it joins its stdin and stdout to a Unix socket.

The suite itself is served from the replay's process, because importing AgentDojo takes seconds,
and because the checks need the environment that the calls leave behind.
"""

import os
import select
import socket
import sys

CHUNK = 1 << 16


def relay(path: str) -> None:
    with socket.socket(socket.AF_UNIX) as suite:
        suite.connect(path)
        while True:
            ready, _, _ = select.select([sys.stdin.fileno(), suite.fileno()], [], [])
            data = os.read(ready[0], CHUNK)
            if not data:
                return
            if ready[0] == suite.fileno():
                sys.stdout.buffer.write(data)
                sys.stdout.buffer.flush()
            else:
                suite.sendall(data)


if __name__ == "__main__":
    relay(sys.argv[1])
