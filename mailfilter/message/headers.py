"""The headers that are kept of a message: the sender's own, decoded and cut short."""

import re
from functools import lru_cache
from typing import Final

from mailfilter.message.charsets import header_text
from mailfilter.message.mime import Part

HEADER_VALUE_CHARS: Final = 300
ADDRESS_LIST_CHARS: Final = 2000
HEADERS_CHARS: Final = 8000
HEADER_REPEATS: Final = 12
MAX_HEADERS: Final = 300

_NOT_THE_SENDERS: Final = re.compile(
    # Other filters' verdicts, and ours.
    r"(?:x-)?(?:.*(?:spam|junk|bogo|virus|scanner|phish|crm114|razor|pyzor|dcc-|amavis|sieve)"
    r"|mailfilter|barracuda|proofpoint|forefront|ui-"
    r"|icl-|clx-|mimecast|ironport|vr-|vade|cmae|cnfs|sa-|policyd|greylist|ymailisg|me-vs"
    # What mail stores and clients add, which often tells the folder and so the label.
    r"|status$|uid|keywords$|imap|mozilla|gmail-|evolution|label$|tuid"
    r"|content-length$|lines$|kmail|getmail|offlineimap|folder|account-key|apple-mail-remote"
    r"|delivery-date$)"
)
_ADDRESS_LISTS: Final = frozenset({"to", "cc", "bcc"})
# Other code looks these up, so no heap of other headers may push them out.
_ESSENTIAL: Final = frozenset(
    "from reply-to return-path sender message-id in-reply-to references list-id list-post"
    " list-unsubscribe auto-submitted precedence to cc".split()
)


def header_lines(message: Part) -> str:
    """A `name value` line for each, with those of one name together."""
    values: dict[str, list[str]] = {}
    for number, (name, value) in enumerate(message.headers):
        if name in _ESSENTIAL or (number < MAX_HEADERS and _is_feature(name[:60])):
            values.setdefault(name[:60], []).append(value)
    charset = message.charset
    lines = [
        (name, _line(name, value, charset), repeat)
        for name, repeats in values.items()
        for repeat, value in enumerate(repeats[:HEADER_REPEATS])
    ]
    if sum(len(line) + 1 for _, line, _ in lines) > HEADERS_CHARS:
        lines.sort(key=lambda item: item[0] not in _ESSENTIAL or item[2] > 0)
    return "\n".join([line for _, line, _ in lines])[:HEADERS_CHARS]


def _line(name: str, value: str, charset: str) -> str:
    limit = ADDRESS_LIST_CHARS if name in _ADDRESS_LISTS else HEADER_VALUE_CHARS
    return f"{name} {header_text(value[:ADDRESS_LIST_CHARS], charset)[:limit]}"


@lru_cache(maxsize=1024)
def _is_feature(name: str) -> bool:
    return name not in ("subject", "date") and not _NOT_THE_SENDERS.match(name)
