"""What the filter keeps of a message: a size-capped excerpt that no tokenizer has touched."""

import re
import threading
from typing import Final, Literal, NamedTuple, cast

import zstandard

Authentication = Literal["pass", "fail", "none"]

_SEPARATOR: Final = "\0"
_COMMENT_OR_QUOTED: Final = re.compile(r'"[^"]*"|\([^()]*\)')
_DMARC: Final = re.compile(r"(?:^|;)\s*dmarc\s*=\s*(pass|fail)\b([^;]*)")
_DMARC_DOMAIN: Final = re.compile(r"header\.from\s*=\s*([^\s;]+)")


class _Codecs(threading.local):
    """Zstandard contexts are costly to make and unsafe to share between threads."""

    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=1, write_checksum=True).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_codecs: Final = _Codecs()


class Digest(NamedTuple):
    """Every field is text without NUL. The order is part of the store's format."""

    identity: str = ""
    message_id: str = ""
    sender: str = ""
    """The From address, in lower case."""
    subject: str = ""
    headers: str = ""
    """A `name value` line per header, decoded, without other filters' verdicts."""
    text: str = ""
    """What a reader sees. Of a long text, the start and the end."""
    hidden: str = ""
    """The start of the text that HTML hides from the reader."""
    links: str = ""
    """Link and image addresses, one a line."""
    parts: str = ""
    """A `type name` line per MIME part."""
    markup: str = ""
    """The first HTML tags."""
    defects: str = ""
    """Words for what was malformed."""
    authentication_results: str = ""
    """The topmost such header, which is the only one that the user's own server wrote."""
    measures: str = ""
    """`name=number` words, counted before any field was cut."""

    def header(self, name: str) -> list[str]:
        """The kept values of a header, topmost first. `name` is in lower case."""
        return [rest.partition("\n")[0] for rest in f"\n{self.headers}".split(f"\n{name} ")[1:]]

    def first_header(self, name: str) -> str:
        start = f"\n{self.headers}".find(f"\n{name} ")
        return self.headers[start + len(name) + 1 :].partition("\n")[0] if start >= 0 else ""

    def measure(self, name: str) -> int:
        return int(self.measures.partition(f"{name}=")[2].partition(" ")[0] or 0)

    @property
    def sender_domain(self) -> str:
        return self.sender.rpartition("@")[2]

    @property
    def authentication(self) -> Authentication:
        """The DMARC result for the From address."""
        # Senders choose what comments and quoted strings say, so those never count.
        results = _DMARC.findall(_COMMENT_OR_QUOTED.sub("", self.authentication_results.lower()))
        if not results:
            return "none"
        result, detail = min(results)  # "fail" sorts first
        domain = _DMARC_DOMAIN.search(detail)
        if result == "pass" and domain and not f".{self.sender_domain}".endswith(f".{domain[1]}"):
            return "none"
        return cast(Authentication, result)

    def pack(self) -> bytes:
        return _codecs.compress(_SEPARATOR.join(self).encode())

    @classmethod
    def unpack(cls, packed: bytes) -> "Digest":
        return cls(*_codecs.decompress(packed).decode().split(_SEPARATOR))
