"""A throwaway OpenDKIM on loopback. It signs for example.test, and reads keys from a file."""

import base64
import subprocess
import tempfile
from pathlib import Path

import dkim

from demo.server import is_listening, wait_for
from tests.support.programs import free_port, program

_CONFIG = """
Background no
Syslog no
Socket inet:{port}@127.0.0.1
Domain example.test
Selector s
KeyFile {folder}/key
RequireSafeKeys no
TestPublicKeys {folder}/public
"""


def _openssl(*arguments, key=None):
    command = [program("openssl"), *arguments]
    return subprocess.run(command, input=key, capture_output=True, check=True).stdout


class OpenDKIM:
    """`domains` are outside ones, whose mail `signed` can sign."""

    def __init__(self, *domains):
        self._folder = tempfile.TemporaryDirectory(prefix="opendkim")
        self.folder, self.port = Path(self._folder.name), free_port()
        self.milter = f"inet:127.0.0.1:{self.port}"
        self._key = _openssl("genrsa", "-traditional", "1024")
        public = _openssl("rsa", "-pubout", "-outform", "DER", key=self._key)
        self._record = f"v=DKIM1; p={base64.b64encode(public).decode()}"
        (self.folder / "key").write_bytes(self._key)
        (self.folder / "public").write_text(
            "".join(f"s._domainkey.{name} {self._record}\n" for name in ("example.test", *domains))
        )
        (self.folder / "conf").write_text(_CONFIG.format(folder=self.folder, port=self.port))

    def __enter__(self):
        self._process = subprocess.Popen([program("opendkim"), "-x", self.folder / "conf"])
        wait_for(lambda: self._process.poll() is not None or is_listening(self.port), "OpenDKIM")
        assert self._process.poll() is None, "OpenDKIM did not start"
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        self._folder.cleanup()

    def signed(self, raw, domain):
        return dkim.sign(raw, b"s", domain.encode(), self._key) + raw

    def verifies(self, raw):
        return dkim.verify(raw, dnsfunc=lambda *_, **__: self._record.encode())
