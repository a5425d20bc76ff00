"""A throwaway IMAP server in pure Python, which needs no root."""

import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Final, TypeVar

Found = TypeVar("Found")

USERNAME: Final = "me@example.test"
PASSWORD: Final = "secret"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_for(condition: Callable[[], Found], what: str = "", seconds: float = 30) -> Found:
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what or condition}")
        time.sleep(0.03)
    return found


@contextmanager
def pymap() -> Iterator[int]:
    """Yields its port on loopback."""
    port = free_port()
    command = [str(Path(sys.executable).with_name("pymap"))]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    command += ["--no-tls", "--no-service", "managesieve", "--no-service", "admin"]
    command += ["dict", "--demo-user", USERNAME, "--demo-password", PASSWORD]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(lambda: is_listening(port), "pymap to start")
            yield port
        finally:
            process.kill()
