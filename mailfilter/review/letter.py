"""The weekly digest as a message. Pure.

Contract: it loads nothing and has no link, and what it quotes cannot become markup or a link.
"""

from collections.abc import Iterable, Sequence
from email.headerregistry import Address
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate
from typing import Final, NamedTuple

from mailfilter.message.parse import parse
from mailfilter.message.seal import sealed_message_id
from mailfilter.review.choice import Figures, Kind, Section
from mailfilter.review.inert import PLAIN_ADDRESS
from mailfilter.review.templates import template
from mailfilter.review.wording import wording

_NO_ADDRESS: Final = "digest@mailfilter.invalid"
_POLICY: Final = SMTP.clone(max_line_length=76)


class Letter(NamedTuple):
    message_id: str
    raw: bytes


def compose(
    sections: Sequence[Section],
    figures: Figures,
    warnings: Sequence[str],
    *,
    addresses: Iterable[str],
    began: float,
    now: float,
) -> Letter:
    """`addresses` are the reader's own, and `warnings` are whole sentences."""
    headline = _headline(sections)
    values = {
        "headline": headline,
        "sections": [(wording(one), one.items) for one in sections],
        "figures": figures.in_words(),
        "warnings": warnings,
        "began": began,
        "now": now,
    }
    # The reader's own address is never trusted. One of ours could be, and then be worth forging.
    address = next(filter(PLAIN_ADDRESS.fullmatch, addresses), _NO_ADDRESS)
    mail = EmailMessage(_POLICY)
    mail["From"] = Address("mailfilter", addr_spec=address)
    mail["To"] = address
    mail["Subject"] = f"Your mail digest: {headline}"
    mail["Date"] = formatdate(now, localtime=True)
    mail["Auto-Submitted"] = "auto-generated"
    plain, html = (template(name).render(values) for name in ("letter.txt", "letter.html"))
    mail.set_content(plain, cte=_encoding_for(plain))
    mail.add_alternative(html, "html", cte=_encoding_for(html))
    raw = mail.as_bytes()
    message_id = sealed_message_id(parse(raw), f"{now * 1000:.0f}")
    return Letter(message_id, f"Message-ID: {message_id}\r\n".encode() + raw)


def _headline(sections: Sequence[Section]) -> str:
    totals = dict.fromkeys(Kind, 0) | {section.kind: section.total for section in sections}
    counts = {
        "junked": totals[Kind.JUNKED],
        "unsure": totals[Kind.SET_APART] + totals[Kind.UNSURE],
        "likely spam": totals[Kind.LEFT],
    }
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)


def _encoding_for(text: str) -> str:
    """The shorter one. Past the size that we read of a message, the seal would not be found."""
    return "base64" if len(text.encode()) > 1.15 * len(text) else "quoted-printable"
