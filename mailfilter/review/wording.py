"""What is said above and below each list of mail. Pure."""

from typing import Final, NamedTuple

from mailfilter.review.choice import Kind, Section

_IN_THE_INBOX: Final = (
    "Drag any spam to Junk. If you want a message, flag it, answer it, or read and archive it."
)
_WORDS: Final = {
    Kind.JUNKED: (
        "In Junk, but perhaps wanted",
        "If you want one of these, drag it from {folder} to your inbox, and mailfilter will"
        " learn from that. The likeliest come first.",
    ),
    Kind.SET_APART: (
        "Unsure",
        "These are in the folder {folder}. Drag each to your inbox if you want it, or to Junk if it"
        " is spam.",
    ),
    Kind.UNSURE: ("Unsure, in your inbox", _IN_THE_INBOX),
    Kind.LEFT: ("Likely spam, still in your inbox", _IN_THE_INBOX),
}


class Wording(NamedTuple):
    title: str
    advice: str
    """It may hold a folder's name, as the server gave it."""
    rest: str
    """Empty if all are listed."""


def wording(section: Section) -> Wording:
    title, advice = _WORDS[section.kind]
    more = section.total - len(section.items)
    return Wording(
        title,
        advice.format(folder=section.folder or "Junk"),
        f"And {more:,} more, less likely to be in the wrong place." if more else "",
    )
