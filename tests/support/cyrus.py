"""A throwaway Cyrus on loopback, from the packages that `make test` unpacks. Any login works."""

import itertools
import os
import pwd
import shutil
import subprocess
import tempfile
from pathlib import Path

from demo.server import is_listening, wait_for
from tests.support.person import Person
from tests.support.programs import PROJECT, free_port

UNPACKED = PROJECT / ".venv/cyrus"

_SETTINGS = """
configdirectory: {folder}/state
defaultpartition: default
partition-default: {folder}/mail
sievedir: {folder}/state/sieve
idlesocket: {folder}/state/socket/idle
servername: cyrus.example.test
cyrus_user: {owner}
admins: admin
allowplaintext: yes
sasl_pwcheck_method: alwaystrue
sasl_mech_list: PLAIN
virtdomains: userid
altnamespace: {modern}
unixhierarchysep: {modern}
"""
_SERVICES = """
START {{
  recover cmd="{programs}/ctl_cyrusdb -C {folder}/imapd.conf -r"
}}
SERVICES {{
  imap cmd="{programs}/imapd -C {folder}/imapd.conf" listen="127.0.0.1:{port}" proto="tcp4"
}}
DAEMON {{
  idled cmd="{programs}/idled -C {folder}/imapd.conf"
}}
"""


class Cyrus:
    def __init__(self, *, under_inbox=False):
        """`under_inbox` gives the older names of folders, such as INBOX.Junk."""
        assert UNPACKED.exists(), "Cyrus is not unpacked: run `make test`"
        self.folder = Path(tempfile.mkdtemp(prefix="cyrus"))
        self.port = free_port()
        self._numbers = itertools.count()
        self._separator = "." if under_inbox else "/"
        # Cyrus refuses to run as root, and another user may not be able to enter the project.
        self._owner = pwd.getpwuid(os.geteuid()) if os.geteuid() else pwd.getpwnam("nobody")
        self._programs = self.folder / "programs"
        shutil.copytree(UNPACKED / "usr/lib/cyrus/bin", self._programs, symlinks=True)
        for library in itertools.chain(*map(UNPACKED.glob, ["usr/lib/*/*.so*", "lib/*/*.so*"])):
            if library.exists():
                shutil.copy(library, self._programs, follow_symlinks=False)
        for name in ("state/db", "state/socket", "state/proc", "state/sieve", "mail"):
            (self.folder / name).mkdir(parents=True)
        values = {"folder": self.folder, "programs": self._programs, "port": self.port}
        values |= {"owner": self._owner.pw_name, "modern": "no" if under_inbox else "yes"}
        (self.folder / "imapd.conf").write_text(_SETTINGS.format(**values))
        (self.folder / "cyrus.conf").write_text(_SERVICES.format(**values))
        for path in (self.folder, *self.folder.rglob("*")):
            os.lchown(path, self._owner.pw_uid, self._owner.pw_gid)

    def __enter__(self):
        files = {"-C": "imapd.conf", "-M": "cyrus.conf", "-p": "master.pid"}
        options = [part for option, name in files.items() for part in (option, self.folder / name)]
        self._process = subprocess.Popen(
            [self._programs / "master", "-D", *options],
            env={"LD_LIBRARY_PATH": str(self._programs), "CYRUS_USER": self._owner.pw_name},
            cwd=self.folder,
            start_new_session=True,
            **({} if os.geteuid() else {"user": self._owner.pw_uid, "group": self._owner.pw_gid}),
        )
        wait_for(lambda: self._process.poll() is not None or is_listening(self.port), "Cyrus")
        assert self._process.poll() is None, "Cyrus did not start"
        return self

    def __exit__(self, *_):
        os.killpg(self._process.pid, 9)
        self._process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)

    def new_user(self):
        """With an inbox and no other folder."""
        name = f"user{next(self._numbers)}@example.test"
        with Person(self.port, "admin") as admin:
            admin.client.create_folder(f"user{self._separator}{name}")
        return name
