"""The headers that are kept of a message: the sender's own, decoded and cut short."""

from typing import Final

from mailfilter.message.charsets import header_text
from mailfilter.message.mime import Part

HEADER_VALUE_CHARS: Final = 300
ADDRESS_LIST_CHARS: Final = 2000
HEADERS_CHARS: Final = 8000
HEADER_REPEATS: Final = 12
MAX_HEADERS: Final = 300

_ADDRESS_LISTS: Final = frozenset({"to", "cc", "bcc"})
# Other code looks these up, so no heap of other headers may push them out.
_ESSENTIAL: Final = frozenset(
    "from reply-to return-path sender message-id in-reply-to references list-id list-post"
    " list-unsubscribe auto-submitted precedence to cc".split()
)

# A provider's verdict can have any name. Mail in Junk has one value of it and all that we judge has
# the other, so a model would learn nothing else. So only headers that are known to be written on
# the way to the provider are kept: by mail programs, lists, bulk mailers and relays.
_KEPT: Final = _ESSENTIAL | frozenset(
    """
    received delivered-to x-original-to x-apparently-to bcc resent-from resent-to resent-sender
    mime-version content-type content-transfer-encoding content-disposition content-language
    content-class content-id accept-language x-accept-language organization comments
    importance priority sensitivity x-priority x-msmail-priority thread-topic reply-by
    mail-followup-to mail-reply-to disposition-notification-to return-receipt-to
    x-autoreply x-autorespond x-auto-response-suppress
    user-agent x-mailer x-mailer-version x-mimeole x-newsreader x-operating-system x-url openpgp
    x-sender x-x-sender x-original-sender x-original-from x-originating-ip x-originatororg
    x-originalarrivaltime x-authentication-warning x-authenticated-sender x-mime-autoconverted
    x-php-originating-script x-php-script x-source x-source-args x-source-dir x-loop
    list-unsubscribe-post list-owner feedback-id x-feedback-id bounces-to x-report-abuse
    x-complaints-to x-csa-complaints x-campaign x-campaignid x-campaign-id x-job x-entity-id
    x-sg-id x-ses-outgoing x-sfmc-stack x-mailgun-tag x-mc-user x-mandrill-user x-pm-tag
    """.split()
)


def only_kept(lines: str) -> str:
    """Drops from stored `header_lines` those that an earlier release kept and this one does not."""
    return "\n".join([line for line in lines.split("\n") if line.partition(" ")[0] in _KEPT])


def header_lines(message: Part, charset: str) -> str:
    """A `name value` line for each, with those of one name together."""
    values: dict[str, list[str]] = {}
    for number, (name, value) in enumerate(message.headers):
        if name in _ESSENTIAL or (number < MAX_HEADERS and name in _KEPT):
            values.setdefault(name, []).append(value)
    lines = [
        f"{name} {header_text(value[:ADDRESS_LIST_CHARS], charset)[:limit]}"
        for name, repeats in values.items()
        for limit in [ADDRESS_LIST_CHARS if name in _ADDRESS_LISTS else HEADER_VALUE_CHARS]
        for value in repeats[:HEADER_REPEATS]
    ]
    joined = "\n".join(lines)
    return joined if len(joined) < HEADERS_CHARS else _essential_first(lines)[:HEADERS_CHARS]


def _essential_first(lines: list[str]) -> str:
    """With the topmost line of each essential header before all the rest."""
    essential: dict[str, str] = {}
    others = []
    for line in lines:
        if (name := line.partition(" ")[0]) in _ESSENTIAL and name not in essential:
            essential[name] = line
        else:
            others.append(line)
    return "\n".join([*essential.values(), *others])
