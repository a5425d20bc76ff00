"""What the filter keeps of a message: a size-capped excerpt that no tokenizer has touched."""

import re
import threading
from typing import Final, NamedTuple

import msgspec.json
import zstandard

from mailfilter.message.addresses import author
from mailfilter.message.authentication import Authentication, authenticate
from mailfilter.message.headers import only_kept

_MAILTO: Final = re.compile(r"mailto:([^\s<>?,]+)")
_SEPARATOR: Final = "\0"
# The fields of the first format. Later ones follow the last of these as a line of JSON, so that
# a process which knows fewer fields can still read an excerpt.
_FIRST_FIELDS: Final = 13


class _Codecs(threading.local):
    """Zstandard contexts are costly to make and unsafe to share between threads."""

    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=1, write_checksum=True).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_codecs: Final = _Codecs()


class Digest(NamedTuple):
    """Every field is text without NUL. The order is part of the store's format: only append."""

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
    """Link and image addresses without their schemes, one a line."""
    parts: str = ""
    """A `type name` line per MIME part."""
    markup: str = ""
    """The first HTML tags."""
    defects: str = ""
    """Words for what was malformed."""
    authentication_results: str = ""
    """The topmost such header, whoever wrote it."""
    measures: str = ""
    """`name=number` words, counted before any field was cut."""
    sender_name: str = ""
    """The display name of From, decoded."""
    trace: str = ""
    """The hops and all Authentication-Results, in order. See `trace.py`."""
    reply_to: str = ""
    """The first Reply-To address, in lower case."""
    wrapper: str = ""
    """The identity of the forward that it was taken out of."""

    def header(self, name: str) -> list[str]:
        """The kept values of a header, topmost first. `name` is in lower case."""
        return [rest.partition("\n")[0] for rest in f"\n{self.headers}".split(f"\n{name} ")[1:]]

    def first_header(self, name: str) -> str:
        """The topmost value, or nothing."""
        lines = f"\n{self.headers}\n"
        start = lines.find(f"\n{name} ")
        return "" if start < 0 else lines[start + len(name) + 2 : lines.find("\n", start + 1)]

    def measure(self, name: str) -> int:
        return int(self.measures.partition(f"{name}=")[2].partition(" ")[0] or 0)

    @property
    def part_types(self) -> set[str]:
        return {line.partition(" ")[0] for line in self.parts.splitlines()}

    @property
    def sender_domain(self) -> str:
        return self.sender.rpartition("@")[2]

    @property
    def list_address(self) -> str:
        """Where to post to the mailing list that sent it on, if one did."""
        found = _MAILTO.search(self.first_header("list-post").lower())
        return found[1] if found else ""

    @property
    def authentication(self) -> Authentication:
        """Whether the From address is genuine, with no knowledge of the user's server."""
        return authenticate(self).overall

    def pack(self) -> bytes:
        first, later = _SEPARATOR.join(self[:_FIRST_FIELDS]), self[_FIRST_FIELDS:]
        return _codecs.compress(b"%b\n%b" % (first.encode(), msgspec.json.encode(later)))

    @classmethod
    def unpack(cls, packed: bytes) -> "Digest":
        *first, last = _codecs.decompress(packed).decode().split(_SEPARATOR)
        measures, _, later = last.partition("\n")
        fields = [*first, measures, *msgspec.json.decode(later or "[]")]
        digest = cls(*fields[: len(cls._fields)])
        if later:
            return digest
        # Release 0.1 wrote it, with more headers and without these fields.
        name = author(digest.first_header("from")).name
        reply_to = author(digest.first_header("reply-to")).address
        headers = only_kept(digest.headers)
        return digest._replace(headers=headers, sender_name=name, reply_to=reply_to)
