"""Show the whole job: the real daemon, on a throwaway IMAP server."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from imapclient import IMAPClient

from demo.mail import make
from demo.server import PASSWORD, USERNAME, pymap, wait_for

SETTINGS = """state_dir = "state"
[[account]]
name = "demo"
host = "127.0.0.1"
port = {port}
security = "none"
username = "{username}"
password = "{password}"
"""


class Demo:
    def __init__(self, client: Any, command: list[str]) -> None:
        self._client, self._command = client, command

    def mailfilter(self, *arguments: str) -> str:
        return subprocess.run(
            [*self._command, *arguments], capture_output=True, text=True, check=True
        ).stdout

    def events(self, kind: str, number: int, event: str) -> list[Any]:
        lines = map(json.loads, self.mailfilter("history", "--json", "--event", event).splitlines())
        return [line for line in lines if line["message_id"].startswith(f"<{kind}.{number}@")]

    def find(self, folder: str, kind: str, number: int) -> Any:
        self._client.select_folder(folder)
        return self._client.search(["HEADER", "Message-ID", f"<{kind}.{number}@"])

    def deliver(self, kind: str, number: int, expected: str) -> None:
        self._client.append("INBOX", make(kind, number))
        verdict = wait_for(lambda: self.events(kind, number, "verdict"), "a verdict")[0]
        folder = "Junk" if verdict["label"] == "spam" else "INBOX"
        wait_for(lambda: self.find(folder, kind, number), f"the message to be in {folder}")
        print(f"   {verdict['subject']!r:<36} {verdict['label']:<7} -> {folder}", flush=True)
        if folder != expected:
            raise SystemExit(f"The demo expected that message in {expected}.")

    def tell(self) -> None:
        def state() -> Any:
            return json.loads(self.mailfilter("status", "--json"))

        wait_for(lambda: state()["accounts"]["demo"]["state"] == "watching", "the daemon to start")
        lessons = state()["users"]["default"]
        print(
            f"1. The daemon has learned from the {lessons['ham']} ham and {lessons['spam']} spam"
            " already there."
        )
        print("2. Mail arrives.")
        self.deliver("ham", 100, "INBOX")
        self.deliver("spam", 100, "Junk")
        print("3. A new kind of spam arrives, and is missed.")
        self.deliver("sly", 1, "INBOX")
        print("4. You drag it to Junk.")
        self._client.move(self.find("INBOX", "sly", 1), "Junk")
        lesson = wait_for(lambda: self.events("sly", 1, "lesson"), "the lesson")[0]
        print(f"   Learned: {lesson['label']}")
        print("5. The next one like it is caught.")
        self.deliver("sly", 2, "Junk")


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        pymap() as port,
        IMAPClient("127.0.0.1", port, ssl=False) as client,
    ):
        client.login(USERNAME, PASSWORD)
        client.create_folder("Junk")
        for number in range(60):
            client.append("INBOX", make("ham", number), [b"\\Seen"])
            client.append("Junk", make("spam", number))
        config = Path(folder, "config.toml")
        config.write_text(SETTINGS.format(port=port, username=USERNAME, password=PASSWORD))
        command = [sys.executable, "-m", "mailfilter", "--config", str(config)]
        with subprocess.Popen([*command, "run"], stderr=subprocess.DEVNULL) as daemon:
            try:
                Demo(client, command).tell()
            finally:
                daemon.terminate()
    print("\nTo use a real account:\n   .venv/bin/mailfilter init\n   .venv/bin/mailfilter run")


if __name__ == "__main__":
    main()
