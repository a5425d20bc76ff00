"""Other filters, from Debian's packages, on loopback and with network checks off."""

import http.client
import json
import subprocess
import tempfile
from contextlib import ExitStack, closing
from itertools import chain
from pathlib import Path
from typing import Final, Protocol

from benchmarks.corpus import resident_mb
from demo.server import free_port, is_listening, wait_for

# The Bayes classifier alone, scoring from the first lesson on.
_RSPAMD: Final = """
options {
  pidfile = "HOME/pid"; tempdir = "HOME"; hs_cache_dir = "HOME"; stats_file = "HOME/stats";
  control_socket = "HOME/control"; filters = ""; disable_monitoring = true;
  url_tld = "$SHAREDIR/effective_tld_names.dat";
  dns { nameserver = ["127.0.0.1:9"]; timeout = 0.1s; retransmits = 0; }
}
logging { type = "file"; filename = "HOME/log"; level = "error"; }
actions { reject = 150; add_header = 6; }
redis { servers = "127.0.0.1:REDIS"; }
worker "controller" { bind_socket = "127.0.0.1:PORT"; secure_ip = "127.0.0.1"; count = 1; }
group "statistics" { symbols { "BAYES_SPAM" { weight = 5.1; } "BAYES_HAM" { weight = -3.0; } } }
classifier "bayes" {
  backend = "redis"; new_schema = true; min_learns = 1; min_tokens = 11;
  tokenizer { name = "osb"; } cache { }
  statfile { symbol = "BAYES_HAM"; spam = false; }
  statfile { symbol = "BAYES_SPAM"; spam = true; }
}
"""


class Peer(Protocol):
    def judge(self, raw: bytes) -> tuple[float, str]: ...
    def teach(self, raw: bytes, label: str) -> None: ...


class _Running(ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self.home = self.enter_context(tempfile.TemporaryDirectory())
        Path(self.home).chmod(0o777)
        self.pids: list[int] = []

    def serve(self, port: int, command: str) -> None:
        process = self.enter_context(
            subprocess.Popen(["sh", "-c", f"exec {command} >/dev/null 2>&1"])
        )
        self.callback(process.terminate)
        self.pids.append(process.pid)
        wait_for(lambda: is_listening(port), command, 120)


class Bogofilter(_Running):
    def command(self, *flags: str) -> list[str]:
        return ["bogofilter", "-C", "-d", self.home, *flags]

    def judge(self, raw: bytes) -> tuple[float, str]:
        result = subprocess.run(self.command("-TT"), input=raw, capture_output=True)
        return float(result.stdout or 0.52), {0: "spam", 1: "ham"}.get(result.returncode, "unsure")

    def teach(self, raw: bytes, label: str) -> None:
        subprocess.run(self.command("-s" if label == "spam" else "-n"), input=raw, check=True)


class Rspamd(_Running):
    def __init__(self) -> None:
        super().__init__()
        redis, self.port = free_port(), free_port()
        settings = (
            _RSPAMD.replace("HOME", self.home)
            .replace("REDIS", str(redis))
            .replace("PORT", str(self.port))
        )
        Path(self.home, "rspamd.conf").write_text(settings)
        self.serve(
            redis, f"redis-server --bind 127.0.0.1 --port {redis} --save '' --dir {self.home}"
        )
        self.serve(self.port, f"rspamd -f -u _rspamd -g _rspamd -c {self.home}/rspamd.conf")

    def post(self, path: str, raw: bytes) -> bytes:
        with closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("POST", path, raw)
            return connection.getresponse().read()

    def judge(self, raw: bytes) -> tuple[float, str]:
        symbols = json.loads(self.post("/checkv2", raw).decode(errors="replace")).get("symbols", {})
        score = sum(symbol["score"] for name, symbol in symbols.items() if name.startswith("BAYES"))
        return score, "spam" if "BAYES_SPAM" in symbols else "ham"

    def teach(self, raw: bytes, label: str) -> None:
        self.post(f"/learn{label}", raw)

    def resident_mb(self) -> float:
        children = [
            Path(f"/proc/{pid}/task/{pid}/children").read_text().split() for pid in self.pids
        ]
        return sum(resident_mb(int(pid)) for pid in chain(map(str, self.pids), *children))


class SpamAssassin(_Running):
    """Its stock local rules, and Bayes from the first lesson on."""

    def __init__(self) -> None:
        super().__init__()
        self.port = free_port()
        lines = [
            f"bayes_path {self.home}/bayes",
            "bayes_auto_learn 0",
            "bayes_min_ham_num 1",
            "bayes_min_spam_num 1",
        ]
        settings = " ".join(f"--cf='{line}'" for line in lines)
        self.serve(
            self.port,
            f"spamd -L -x -l -m1 -u nobody -s null --listen=127.0.0.1:{self.port} {settings}",
        )

    def judge(self, raw: bytes) -> tuple[float, str]:
        result = self._spamc(raw, "-c")
        return float(
            result.stdout.partition(b"/")[0] or 0
        ), "spam" if result.returncode == 1 else "ham"

    def teach(self, raw: bytes, label: str) -> None:
        self._spamc(raw, "-L", label)

    def _spamc(self, raw: bytes, *flags: str) -> subprocess.CompletedProcess[bytes]:
        command = ["spamc", "-d", "127.0.0.1", "-p", str(self.port), "-s", "30000000", *flags]
        return subprocess.run(command, input=raw, capture_output=True)
