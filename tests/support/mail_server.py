"""A Dovecot as a mail server has it: a list of users, and the master login that we ship."""

import itertools
import json
import re
import smtplib

from tests.support.dovecot import Dovecot, version
from tests.support.programs import SERVICE, free_port

MASTER, MASTER_PASSWORD = "filter", "master key"
# Dovecot reads its list again at most once a second, so tests take from users who are all there.
SPARE_USERS = 100


class MailServer(Dovecot):
    """`new_user()` exists. Its `alias-` opens the same mailbox, and `system1` has no domain."""

    def __init__(self, users=SPARE_USERS, *, takes_any_name=False, **options):
        super().__init__(**options)
        self._users = itertools.count()
        names = [f"user{number}" for number in range(users)]
        lines = [f"{name}@example.test:{{PLAIN}}secret::::::" for name in names]
        lines += [
            f"alias-{name}@example.test:{{PLAIN}}secret::::{self.folder}/mail/{name}::"
            for name in names
        ]
        lines += ["system1:{PLAIN}secret::::::"]
        (self.folder / "users").write_text("\n".join(lines) + "\n")
        (self.folder / "master-users").write_text(f"{MASTER}:{{PLAIN}}{MASTER_PASSWORD}\n")
        config = self.folder / "dovecot.conf"
        text = config.read_text()
        if not takes_any_name:
            text = re.sub(r"(?ms)^(pass|user)db (static \{|\{\n  driver = static).*?^\}", "", text)
        master = (SERVICE / f"dovecot-{version()}-master.conf").read_text()
        text += master.replace("/etc/dovecot", str(self.folder))
        config.write_text(text)

    def new_user(self):
        return f"user{next(self._users)}@example.test"

    def table(self, **more):
        keys = {"host": "127.0.0.1", "port": self.port, "security": "none", "master_user": MASTER}
        keys |= {"password": MASTER_PASSWORD} | more
        lines = (
            f"{key} = {json.dumps(value)}\n" for key, value in keys.items() if value is not None
        )
        return "[server]\n" + "".join(lines)

    def proxy_table(self):
        """And its port."""
        port, hop = free_port(), f"lmtp://127.0.0.1:{self.lmtp_port}"
        return f'[proxy]\nlisten = "lmtp://127.0.0.1:{port}"\nnext_hop = "{hop}"\n', port


def deliver(port, raw, recipient):
    with smtplib.LMTP("127.0.0.1", port, "client.example") as client:
        client.sendmail("sender@example.org", recipient, raw)
    return raw
