"""Where links lead.

A *wrapper* is a redirecting service, whose links hold their real target in a parameter or a path.
"""

import re
from collections.abc import Sequence
from typing import Final
from urllib.parse import unquote

from mailfilter.message.transfer import from_base64

MAX_LINKS: Final = 40
# Past the first links, only those to a new host are kept.
MAX_LINKS_SEEN: Final = 400
MAX_FURTHER_HOSTS: Final = 20
MAX_WRAPPINGS: Final = 4
LINK_CHARS: Final = 100
WRAPPED_LINK_CHARS: Final = 2000

_IN_TEXT: Final = re.compile(r"://[^\s<>\"')\]]+")
# The scheme, and any user name: browsers pass over what stands before an @.
_START: Final = re.compile(r"(?i:[a-z]*+:[/\\]{2,}+|https?:[/\\]?|//)(?:[^/\\?#]*@)?")
_HOST: Final = re.compile(r"([\w-]++(?:\.[\w-]++)++)\.?(?::\d*+)?(?:[/\\?#]|\Z)")
_WRAPPED: Final = re.compile(
    r"[=/?_](?:(?P<escaped>(?i:https?(?::|%(?:25)*3a)%(?:25)*2f)[^&/#]*+)"
    r"|(?P<plain>(?i:https?)://[^&]*+)"
    r"|(?P<proofpoint>https?-3A__[^&]*+)"
    r"|(?:a1)?(?P<base64>aHR0c[\w-]*+)"
    r"|amp/s/(?P<amp>.++))"
)
_PROOFPOINT: Final = str.maketrans("-_", "%/")
_URL_SAFE: Final = str.maketrans("-_", "+/")


def links_in(text: str) -> list[str]:
    """Without the punctuation of the sentence around them."""
    return [link.rstrip(".,;:!?") for link in _IN_TEXT.findall(text)]


def without_wrappers(text: str) -> str:
    """Plain text, with each escaped link replaced by its target."""
    if "%2F" not in text and "%2f" not in text and "-3A__" not in text:
        return text
    return _IN_TEXT.sub(lambda link: "://" + _stops(link[0])[-1], text, MAX_LINKS_SEEN)


def kept_links(links: Sequence[str]) -> list[str]:
    """Without schemes. A wrapper's host stays too: anyone can put a good name in a parameter."""
    kept = [line for link in links[:MAX_LINKS] for line in _lines(link)]
    if len(links) > MAX_LINKS:
        hosts = set(map(host_of, kept))
        # Nearly all of a newsletter's further links start like one of its first.
        usual = tuple(f"{s}://{host}/" for host in hosts if host for s in ("https", "http"))
        for link in links[MAX_LINKS:MAX_LINKS_SEEN]:
            if not link.startswith(usual) or _may_wrap(link[len("http") :]):
                new = [line for line in _lines(link) if host_of(line) not in hosts]
                kept += new
                hosts.update(map(host_of, new))
    return list(filter(None, kept))[: 2 * MAX_LINKS + MAX_FURTHER_HOSTS]


def host_of(link: str) -> str:
    """Of a link without its scheme, or nothing if it names no host."""
    host = _HOST.match(link)
    return host[1].lower()[-LINK_CHARS:] if host else ""


def _lines(link: str) -> list[str]:
    """The start of its target, and then the host of each wrapper."""
    stops = _stops(link)
    target = stops.pop()[:LINK_CHARS]
    return [target, *map(host_of, stops)] if stops else [target]


def _may_wrap(link: str) -> bool:
    """True wherever `_WRAPPED` could match, and far quicker."""
    return "http" in link.lower() or "aHR0c" in link or "/amp/" in link


def _stops(link: str) -> list[str]:
    """The link and each target that is wrapped in it, without their schemes."""
    stops: list[str] = []
    for _ in range(MAX_WRAPPINGS):
        # Browsers ignore tabs and line breaks anywhere in an address.
        link = link.replace("\n", "").replace("\r", "").replace("\t", "")
        link = link.strip()[:WRAPPED_LINK_CHARS]
        start = _START.match(link)
        if not start:
            # A relative link leads nowhere in mail, and must not pass for a host.
            return [*stops, f"/{link}" if _HOST.match(link) else link]
        link = link[start.end() :]
        stops.append(unquote(link))
        if not (wrapped := _may_wrap(link) and _WRAPPED.search(link)):
            break
        link = _target(wrapped)
    return stops


def _target(wrapped: re.Match[str]) -> str:
    kind = wrapped.lastgroup or ""
    text = wrapped[kind]
    if kind == "base64":
        return from_base64(text.translate(_URL_SAFE).encode()).decode(errors="replace")
    if kind == "amp":
        return f"//{text}"
    if kind == "plain":
        return text.partition("__;")[0]
    text = unquote(text.translate(_PROOFPOINT) if kind == "proofpoint" else text)
    return text if "://" in text[:8] else unquote(text)
