"""A person with a mail client."""

import re
import socket
import time
from datetime import UTC, datetime

from imapclient import IMAPClient

from mailfilter.units import DAY

SEEN, FLAGGED, ANSWERED, DELETED = b"\\Seen", b"\\Flagged", b"\\Answered", b"\\Deleted"


def message_id(raw):
    return re.search(rb"(?im)^Message-ID:\s*(\S+)", raw)[1].decode()


class Person:
    def __init__(self, port, username, clock=time.time, password="secret"):
        self.username, self.clock = username, clock
        self._port, self._password = port, password
        self.client = None
        self.log_in()

    def log_in(self):
        if self.client:
            self.client.shutdown()
        self.client = IMAPClient("127.0.0.1", self._port, ssl=False, timeout=120)
        self.client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.client.login(self.username, self._password)
        # Dovecot only stops advertising what it is told to hide.
        self.client._cached_capabilities = (*self.client.capabilities(), b"MOVE", b"UIDPLUS")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.shutdown()

    def receive(self, raw, folder="INBOX", flags=(), days_old=0):
        date = datetime.fromtimestamp(self.clock() - DAY * days_old, UTC)
        # A date that is old by the time the server has it would make the mail look moved.
        is_delivery = self.clock is time.time and not days_old
        self.client.append(folder, raw, flags, None if is_delivery else date)
        return raw

    def select(self, folder):
        self.client.select_folder(folder)

    def uids(self, raw, folder, criteria="UNDELETED"):
        self.select(folder)
        return self.client.search([criteria, "HEADER", "Message-ID", message_id(raw)])

    def folders(self):
        return [name for flags, _, name in self.client.list_folders() if b"\\Noselect" not in flags]

    def places(self, raw):
        return sorted(folder for folder in self.folders() for _ in self.uids(raw, folder))

    def count(self, folder):
        self.select(folder)
        return len(self.client.search("UNDELETED"))

    def contents(self, folder):
        self.select(folder)
        fetched = self.client.fetch(self.client.search("UNDELETED"), ["BODY.PEEK[]"])
        return [data[b"BODY[]"] for data in fetched.values()]

    def fetch(self, raw, folder, *items):
        (uid,) = self.uids(raw, folder)
        return self.client.fetch([uid], items)[uid]

    def flags(self, raw, folder="INBOX"):
        return set(self.fetch(raw, folder, "FLAGS")[b"FLAGS"]) - {b"\\Recent"}

    def mark(self, raw, *flags, folder="INBOX"):
        self.client.add_flags(self.uids(raw, folder), flags)

    def drag(self, raw, source, target, how="move"):
        uids = self.uids(raw, source)
        assert uids, f"{message_id(raw)} is not in {source}"
        if how == "move":
            self.client.move(uids, target)
            return
        if how == "append":
            self.receive(b"X-Client: rewritten\n" + raw.replace(b"\r\n", b"\n"), target)
        else:
            self.client.copy(uids, target)
        self.client.add_flags(uids, [DELETED])
        if how != "copy without expunge":
            self.client.uid_expunge(uids)

    def drag_all(self, source, target, criteria="ALL"):
        self.select(source)
        uids = self.client.search(criteria)
        for start in range(0, len(uids), 5000):
            self.client.move(uids[start : start + 5000], target)

    def copy(self, raw, source, target):
        self.client.copy(self.uids(raw, source), target)

    def download_all(self):
        """Each message's folder, bytes, flags and date."""
        everything = []
        for folder in self.folders():
            self.select(folder)
            items = ["BODY.PEEK[]", "FLAGS", "INTERNALDATE"]
            for _, data in sorted(
                self.client.fetch(self.client.search("UNDELETED"), items).items()
            ):
                flags = set(data[b"FLAGS"]) - {b"\\Recent"}
                everything.append((folder, data[b"BODY[]"], flags, data[b"INTERNALDATE"]))
        return everything

    def upload(self, everything, keep_dates=True):
        for folder, raw, flags, date in everything:
            now = datetime.fromtimestamp(self.clock(), UTC)
            self.client.append(folder, raw, flags, date if keep_dates else now)

    def delete(self, raw, folder):
        uids = self.uids(raw, folder)
        self.client.add_flags(uids, [DELETED])
        self.client.uid_expunge(uids)
