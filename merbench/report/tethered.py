"""Runs a server that ends with this process, however this process ends.

A small process in between waits on a pipe. The system closes that pipe when its other end dies, even by ``kill -9`` or
with its terminal.
"""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from typing import IO


def start(command: Sequence[str], environment: Mapping[str, str], log: IO[bytes]) -> subprocess.Popen[bytes]:
    """Start the command. The process that is returned ends when the command does."""
    tether = [sys.executable, "-m", __name__, *command]
    return subprocess.Popen(
        tether, env=environment, stdin=subprocess.PIPE, stdout=log, stderr=log, start_new_session=True
    )


def stop(tether: subprocess.Popen[bytes]) -> None:
    """Stop the command and all that it started, and wait for that."""
    assert tether.stdin
    tether.stdin.close()
    tether.wait()


def _hold(command: Sequence[str]) -> int:
    server = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)

    def stop_when_let_go() -> None:
        os.read(0, 1)
        if sys.platform == "win32":
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(server.pid)], check=False)
        else:
            os.killpg(server.pid, signal.SIGTERM)

    threading.Thread(target=stop_when_let_go, daemon=True).start()
    return server.wait()


if __name__ == "__main__":
    sys.exit(_hold(sys.argv[1:]))
