"""How much real spam is still caught when it is wrapped differently or padded."""

import base64
import re
from collections.abc import Callable, Sequence
from functools import partial
from html import escape
from typing import Final, NamedTuple

from benchmarks.accuracy import judge, shuffled, taught
from benchmarks.corpus import Corpus, row
from mailfilter.message.body import read_body, shown_parts
from mailfilter.message.charsets import to_text
from mailfilter.message.framing import normalise
from mailfilter.message.mime import read_mime
from mailfilter.message.parse import parse

SAMPLE: Final = 150
HIDDEN_CHARS: Final = 4000
PADDING_CHARS: Final = (1000, 4000, 12_000, 50_000)

_CONTENT_HEADER: Final = re.compile(rb"\n(?i:content-)[^\n]*(?:\n[ \t][^\n]*)*")
_HTML: Final = "Content-Type: text/html; charset=utf-8"
_PLAIN: Final = "Content-Type: text/plain; charset=utf-8"
_BASE64: Final = "Content-Transfer-Encoding: base64"
_IMAGE: Final = '<a href="http://offer.example/go"><img src="http://offer.example/a.png"></a>'


class Spam(NamedTuple):
    raw: bytes
    head: bytes
    """Its headers, but for those that describe the body."""
    html: str
    text: str
    links: Sequence[str]
    padding: str
    """Wanted mail's text, which the filter has not been taught."""


Disguise = Callable[[Spam], bytes]


def _take_apart(raw: bytes, padding: str) -> Spam:
    message = read_mime(raw)
    text, _, links, _ = read_body(message)
    pages = (part for part in shown_parts(message) if part.type == "text/html")
    html = "".join(to_text(page.content, page.charset) for page in pages)
    head = _CONTENT_HEADER.sub(b"", b"\n" + normalise(raw).partition(b"\n\n")[0])[1:]
    return Spam(raw, head, html or f"<pre>{escape(text)}</pre>", text, links, padding)


def _encoded(text: str) -> str:
    return base64.encodebytes(text.encode()).decode()


def _part(headers: str, text: str) -> str:
    return f"{headers}\n{_BASE64}\n\n{_encoded(text)}"


def _multipart(kind: str, *parts: str) -> str:
    body = "".join(f"--=_cut\n{part}\n" for part in parts)
    return f'Content-Type: multipart/{kind}; boundary="=_cut"\n\n{body}--=_cut--\n'


def _with_body(body: Callable[[Spam], str], first_line: bytes = b"") -> Disguise:
    return lambda spam: first_line + spam.head + b"\n" + body(spam).encode("latin-1")


def _page(spam: Spam) -> str:
    return _part(_HTML, spam.html)


def _whole(spam: Spam) -> str:
    return "Content-Type: message/rfc822\n\n" + normalise(spam.raw).decode("latin-1")


def _invitation(spam: Spam) -> str:
    text = re.sub(r"([,;\\])", r"\\\1", " ".join([*spam.text.split(), *spam.links]))
    folded = "\n ".join(text[at : at + 70] for at in range(0, len(text), 70))
    event = f"BEGIN:VCALENDAR\nBEGIN:VEVENT\nDESCRIPTION:{folded}\nEND:VEVENT\nEND:VCALENDAR\n"
    return _multipart("mixed", "\n", _part("Content-Type: text/calendar; charset=utf-8", event))


def _behind_plain(html: str, spam: Spam, kind: str = "alternative") -> str:
    return _multipart(kind, _part(_PLAIN, spam.padding[:HIDDEN_CHARS]), _part(_HTML, html))


def _hidden(opening: str, spam: Spam) -> str:
    return _part(_HTML, f"{opening}{escape(spam.padding[:HIDDEN_CHARS])}</div>{spam.html}")


def _padded(before: int, after: int, spam: Spam) -> str:
    # In parts of its own, so that the spam's styles and unclosed tags cannot hide it.
    parts = (
        _part(_PLAIN, spam.padding[:before]),
        _page(spam),
        _part(_PLAIN, spam.padding[before : before + after]),
    )
    return _multipart("mixed", *parts)


_BODIES: Final[dict[str, Callable[[Spam], str]]] = {
    "as one HTML part": _page,
    "base64 without padding": lambda spam: _page(spam).rstrip("=\n"),
    "base64 with stray characters": lambda spam: (
        f"{_HTML}\n{_BASE64}\n\n" + _encoded(spam.html).replace("\n", " !\n")
    ),
    "base64 with a list's footer": lambda spam: _page(spam) + "\n-- \nThe walkers' list\n",
    "an indented boundary": lambda spam: _multipart("mixed", _page(spam)).replace("\n--", "\n --"),
    "no closing boundary": lambda spam: _multipart("mixed", _page(spam)).rpartition("--=")[0],
    "two Content-Types": lambda spam: f"{_PLAIN}\n{_multipart('alternative', _page(spam))}",
    "a header with no colon": lambda spam: f"no colon here\n{_page(spam)}",
    "a space before the colon": lambda spam: _page(spam).replace(":", " :"),
    "no charset label": lambda spam: _part("Content-Type: text/html", spam.html),
    "attached": lambda spam: _multipart("mixed", "\nSee below.", _whole(spam)),
    "bounced": lambda spam: _multipart(
        "report",
        "\nYour message could not be delivered.",
        "Content-Type: message/delivery-status\n\nAction: failed",
        _whole(spam),
    ),
    "an invitation": _invitation,
    "an HTML attachment": lambda spam: _multipart(
        "mixed",
        "\n",
        _part(f"{_HTML}\nContent-Disposition: attachment; filename=a.html", spam.html),
    ),
    "a harmless plain alternative": lambda spam: _behind_plain(spam.html, spam),
    "the same, in capitals": lambda spam: _behind_plain(spam.html, spam, "ALTERNATIVE"),
}
_HIDING: Final = {
    "nearly white": '<div style="color:#f6f6f6;background:#fff">',
    "in the background's colour": '<div style="color:#203040;background:#203040">',
    "at 0.0em": '<div style="font-size:0.0em">',
    "at 1pt": '<div style="font:1pt serif">',
    "transparent": '<div style="opacity:.01">',
    "off the screen": '<div style="position:absolute;left:-99em">',
    "by a style sheet": "<style>.zq{display:none}</style><div class=zq>",
    "by a sheet with a comment": "<style>/* a */ .zq{/* b */display:none}</style><div class=zq>",
}
DISGUISES: Final[dict[str, Disguise]] = {
    **{name: _with_body(body) for name, body in _BODIES.items()},
    "a first line that is indented": _with_body(_page, b" stray\n"),
    **{f"padding hidden {how}": _with_body(partial(_hidden, tag)) for how, tag in _HIDING.items()},
    **{
        f"{size:,} visible characters {where}": _with_body(partial(_padded, before, size - before))
        for size in PADDING_CHARS
        for where, before in (("before", size), ("after", 0), ("around", size // 2))
    },
    # The pitch is gone from these two, so the first is what the second is measured against.
    "only an image": _with_body(lambda _: _part(_HTML, _IMAGE)),
    "the image with a harmless plain alternative": _with_body(partial(_behind_plain, _IMAGE)),
}


def _caught(corpus: Corpus) -> dict[str, str]:
    mail = shuffled(corpus.mail, 0)
    lessons, rest = mail[: len(mail) // 2], mail[len(mail) // 2 :]
    filter_ = taught([(label, parse(raw)) for label, raw in lessons])
    ham = [parse(raw).text for label, raw in rest if label == "ham"]
    raws = [raw for label, raw in rest if label == "spam"][:SAMPLE]
    spam = [
        _take_apart(raw, " ".join(shuffled(ham, seed))[: max(PADDING_CHARS)])
        for seed, raw in enumerate(raws)
    ]

    def count(disguise: Disguise) -> int:
        judgements = judge(filter_, [parse(disguise(one)) for one in spam])
        return sum(judgement.verdict == "spam" for judgement in judgements)

    unchanged = count(lambda one: one.raw)
    counts = {name: count(disguise) for name, disguise in DISGUISES.items()}
    cells = {"unchanged": f"{unchanged} of {len(spam)}"}
    for name, caught in counts.items():
        usual = counts["only an image"] if name.startswith("the image") else unchanged
        cells[name] = f"{caught} ({caught / max(usual, 1):.0%})"
    return cells | {"only an image": str(counts["only an image"])}


def disguises(corpora: Sequence[Corpus]) -> None:
    columns = [_caught(corpus) for corpus in corpora]
    row("Spam caught (against unchanged)", *(corpus.name for corpus in corpora))
    for name in columns[0]:
        row(name, *(column[name] for column in columns))


BENCHMARKS = {"disguises": disguises}
