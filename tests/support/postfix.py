"""A throwaway Postfix on loopback, set up by the snippets that we ship. It needs root."""

import shutil
import smtplib
import subprocess
import tempfile
from pathlib import Path

from demo.server import is_listening, wait_for
from tests.support.programs import SERVICE, free_port, program

_MAIN = """
compatibility_level = 3.6
queue_directory = {folder}/queue
data_directory = {folder}/data
maillog_file = {folder}/log
maillog_file_prefixes = {folder}
myhostname = mx.example.test
inet_interfaces = 127.0.0.1
inet_protocols = ipv4
mynetworks = 127.0.0.0/8
mydestination =
alias_maps =
alias_database =
smtpd_peername_lookup = no
smtp_dns_support_level = disabled
in_flow_delay = 0
smtpd_authorized_xclient_hosts = 127.0.0.2
virtual_mailbox_domains = example.test
virtual_transport = lmtp:inet:[127.0.0.1]:{lmtp_port}
default_transport = discard
relay_transport = discard
local_transport = discard
"""
_SERVICES = """
cleanup unix n - n - 0 cleanup
qmgr unix n - n 300 1 qmgr
pickup unix n - n 60 1 pickup
rewrite unix - - n - - trivial-rewrite
bounce unix - - n - 0 bounce
defer unix - - n - 0 bounce
trace unix - - n - 0 bounce
flush unix n - n 1000? 0 flush
proxymap unix - - n - - proxymap
showq unix n - n - - showq
error unix - - n - - error
retry unix - - n - - error
discard unix - - n - - discard
lmtp unix - - n - - lmtp
anvil unix - - n - 1 anvil
scache unix - - n - 1 scache
postlog unix-dgram n - n - 1 postlogd
"""


class Postfix:
    """`place` is lmtp, milter, after-queue or before-queue. `milters` are there already."""

    def __init__(self, place, dovecot, milters="", more=""):
        self.folder = Path(tempfile.mkdtemp(prefix="postfix"))
        self.folder.chmod(0o755)
        self.port, filter_port, self.return_port = free_port(), free_port(), free_port()
        for name in ("etc", "queue", "data"):
            (self.folder / name).mkdir()
        shutil.chown(self.folder / "data", "postfix")
        snippet = (SERVICE / f"postfix-{place}.cf").read_text()
        snippet = snippet.replace(":10025", f":{filter_port}").replace(
            ":10026", f":{self.return_port}"
        )
        snippet = snippet.replace(":7831", f":{filter_port}")
        main = _MAIN.format(folder=self.folder, lmtp_port=dovecot.lmtp_port)
        main += f"{more}\n"
        main += f"smtpd_milters = {milters}\n" * (place != "milter")
        in_main = place in ("lmtp", "milter")
        master = "smtp inet n - n - - smtpd\n" if in_main else snippet
        snippet = snippet.replace("smtpd_milters =", f"smtpd_milters = {milters}")
        # Each process would warn of a setting that is made twice. So would the one that writes the
        # log, which then waits for itself if the others' lines have filled its queue.
        lines = (main + snippet * in_main).splitlines(keepends=True)
        last_of_each = {line.partition("=")[0]: line for line in lines}
        (self.folder / "etc/main.cf").write_text("".join(last_of_each.values()))
        (self.folder / "etc/master.cf").write_text(
            master.replace("smtp inet", f"127.0.0.1:{self.port} inet") + _SERVICES
        )
        # The snippet's comment has the matching settings.
        settings = "".join(
            line[4:] + "\n" for line in snippet.splitlines() if line.startswith("#   ")
        )
        self.proxy_settings = settings.replace("/run/dovecot/lmtp", str(dovecot.lmtp_socket))

    def __enter__(self):
        # Postfix waits for a file that was just written to age.
        subprocess.run(
            ["touch", "-d", "1 minute ago", *(self.folder / "etc").iterdir()], check=True
        )
        self._run("postfix", "start")
        wait_for(lambda: is_listening(self.port), "Postfix")
        return self

    def __exit__(self, *_):
        self._run("postfix", "abort")
        shutil.rmtree(self.folder, ignore_errors=True)

    def connect(self, posing_as=None):
        """`posing_as` is XCLIENT's attributes, such as an outside address or a login."""
        # Postfix takes a client on its own interface for local, whatever XCLIENT says.
        source = ("127.0.0.2", 0) if posing_as else None
        client = smtplib.SMTP("127.0.0.1", self.port, "client.example", 120, source)
        if posing_as:
            assert client.docmd("XCLIENT", posing_as)[0] == 220
        return client

    def send(self, raw, recipient, sender="sender@example.org", posing_as=None, **options):
        with self.connect(posing_as) as client:
            return client.sendmail(sender, recipient, raw, **options)

    def flush(self):
        self._run("postqueue", "-f")

    def queued(self):
        return len(self._run("postqueue", "-j").splitlines())

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def _run(self, name, *arguments):
        command = [program(name), "-c", self.folder / "etc", *arguments]
        return subprocess.run(command, check=True, capture_output=True).stdout
