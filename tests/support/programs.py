"""Find and run the programs that tests need, the daemon among them."""

import json
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

from demo.server import wait_for

PROJECT = Path(__file__).parents[2]
SERVICE = PROJECT / "service"
MAILFILTER = [sys.executable, "-m", "mailfilter"]

_ports_given = set()


def program(name):
    """A missing one fails the test. It never skips."""
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/sbin")
    assert path, f"{name} is not installed: run `make test`"
    return path


def free_port():
    """Below the range that the kernel gives to clients, and apart for each pytest worker."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw9")[2:]) % 10
    while True:
        port = 20_000 + 1000 * worker + random.SystemRandom().randrange(1000)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        if port not in _ports_given:
            _ports_given.add(port)
            return port


def account_table(port, username, **more):
    keys = {"name": "home", "host": "127.0.0.1", "port": port, "security": "none"}
    keys |= {"username": username, "password": "secret"} | more
    lines = (f"{key} = {json.dumps(value)}\n" for key, value in keys.items() if value is not None)
    return "[[account]]\n" + "".join(lines)


class Installation:
    """A settings file and a store in one folder, with the commands and the daemon on them."""

    def __init__(self, folder, settings=""):
        self.folder = Path(folder)
        self.config = self.folder / "config.toml"
        self.state = self.folder / "state"
        self.process = None
        self.configure(settings)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def configure(self, settings):
        self.config.write_text(f'state_dir = "state"\n{settings}')

    def command(self, *arguments):
        return [*MAILFILTER, "--config", str(self.config), *map(str, arguments)]

    def run(self, *arguments, stdin=b"", status=0, **options):
        result = subprocess.run(
            self.command(*arguments), input=stdin, capture_output=True, timeout=300, **options
        )
        result.out, result.err = result.stdout.decode(errors="replace"), result.stderr.decode()
        assert "Traceback" not in result.err, result.err
        assert status in (None, result.returncode), result.err or result.out
        return result

    def json(self, *arguments, **options):
        return [
            json.loads(line) for line in self.run(*arguments, "--json", **options).out.splitlines()
        ]

    def status(self):
        return self.json("status")[0]

    def held(self, user="default"):
        counts = self.status()["users"][user]
        return counts["spam"], counts["ham"]

    def write(self, name, messages):
        folder = self.folder / name
        folder.mkdir(parents=True)
        for number, raw in enumerate(messages):
            (folder / f"{number:05}.eml").write_bytes(raw)
        return folder

    def launch(self, prefix=(), **options):
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen([*prefix, *self.command("run")], stderr=log, **options)

    def start(self, **options):
        """Returns once it listens, and every account is watching."""
        self.launch(**options)
        self.wait_until("watching")
        return self

    def published(self):
        assert self.process.poll() is None, self.log
        try:
            status = json.loads((self.state / "daemon.json").read_text())
        except FileNotFoundError:
            return None
        return status if status["pid"] == self.process.pid else None

    def wait_until(self, state, seconds=60):
        def reached():
            status = self.published()
            return (
                status and all(a["state"] == state for a in status["accounts"].values()) and status
            )

        try:
            return wait_for(reached, state, seconds)
        except TimeoutError:
            raise AssertionError(f"never {state}:\n{self.log}") from None

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(20) == 0, self.log
        assert "Traceback" not in self.log, self.log

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    @property
    def log(self):
        return (self.folder / "log").read_text()
