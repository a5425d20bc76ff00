"""The mbox format: messages one after another, each under a line that starts with `From `."""

import re
from collections.abc import Iterator
from typing import BinaryIO, Final

from mailfilter.message.charsets import header_text
from mailfilter.message.framing import READ_LIMIT, normalise

BLOCK_BYTES: Final = 1 << 20

_MAX_SEPARATOR_BYTES: Final = 700
_MARKS_WITHIN_BYTES: Final = 16 * 1024
# Writers do not all quote "From " in bodies, so a separator must also look like one.
_SEPARATOR: Final = re.compile(
    rb"From (?<=[\r\n]From )(?:\S{0,200}|[^\r\n]{0,300}\d:\d\d[^\r\n]{0,40}?) ?(?:\r\n?+|\n)"
    # Thunderbird's exports keep its own separator, quoted, under the new one.
    rb"(?=(?:>From [^\r\n]{0,100}[\r\n]{1,2})?[!-9;-~]{1,100}(?::|(?<=From)[ \t]{1,9}:))"
)
_START: Final = re.compile(rb"(?:\xef\xbb\xbf)?\s*From (?![ \t]*:)")
_THUNDERBIRD_DELETED: Final = re.compile(rb"\nX-Mozilla-Status: \w{3}[89a-fA-F]\n")
_GMAIL_LABELS: Final = re.compile(rb"\nX-Gmail-Labels:(.*+(?:\n[ \t].*+)*+)", re.I)
_LABEL: Final = re.compile(r'\s*+"[^"]*+"|[^,]++')


def starts_like_mbox(start: bytes) -> bool:
    return _START.match(start) is not None


def split_mbox(buffer: bytes, stream: BinaryIO) -> Iterator[bytes]:
    """The first `READ_LIMIT` bytes of each message. `buffer` has been read from the stream."""
    kept = b""
    while True:
        block = stream.read(BLOCK_BYTES)
        buffer += block
        position = 0
        for separator in _SEPARATOR.finditer(buffer):
            message = kept + buffer[position : separator.start()]
            if message.strip(b"\xef\xbb\xbf\r\n"):
                yield message[:READ_LIMIT]
            kept, position = b"", separator.start()
        if not block:
            yield (kept + buffer[position:])[:READ_LIMIT]
            return
        # A separator may lie across two blocks.
        searched = max(position, len(buffer) - _MAX_SEPARATOR_BYTES)
        kept = (kept + buffer[position:searched])[:READ_LIMIT]
        buffer = buffer[searched:]


def is_deleted(raw: bytes) -> bool:
    """Thunderbird keeps a message that was moved away until the folder is compacted."""
    return _THUNDERBIRD_DELETED.search(_head(raw)) is not None


def gmail_labels(raw: bytes) -> list[str]:
    """Google Takeout's names for the folders that hold it, with each level on its own."""
    found = _GMAIL_LABELS.search(_head(raw))
    labels = _LABEL.findall(header_text(found[1].decode("latin-1"))) if found else []
    return [level for label in labels for level in label.strip('" ').split("/")]


def _head(raw: bytes) -> bytes:
    return b"\n%b\n" % normalise(raw[:_MARKS_WITHIN_BYTES]).partition(b"\n\n")[0]
