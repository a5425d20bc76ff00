"""What is known of who sent a message, in plain words. Pure."""

from collections.abc import Iterator
from typing import Final

from mailfilter.filter.rules import Facts, suspected_forgery
from mailfilter.message.traits import traits_of

_AUTHENTICATION: Final = {
    "pass": "it is really from {}: your server checked",
    "fail": "it claims to be from {}, but fails that domain's check",
    "none": "nothing shows that it is really from {}",
}
_NAME: Final = {
    "fits": "its name fits its domain",
    "partly": "its domain has a word of its name in it, among others",
    "other": "its name is not its domain's, which is usual for a person but not for a firm",
}
_ELSEWHERE: Final = {
    "signature": "it is signed only by another organisation",
    "links": "its links lead elsewhere",
    "reply_to": "replies go to another organisation",
    "return_path": "bounces go to another organisation",
}


def sender_notes(facts: Facts, ham: int, spam: int) -> Iterator[str]:
    """`ham` and `spam` are the lessons from the sender's organisation."""
    traits = traits_of(facts.digest, facts.findings)
    if not traits.organisation:
        yield "it has no sender's address"
        return
    yield from filter(None, [suspected_forgery(facts)])
    yield _AUTHENTICATION[traits.authentication].format(traits.organisation)
    yield from filter(None, [_NAME.get(traits.name)])
    yield from (note for trait, note in _ELSEWHERE.items() if getattr(traits, trait) == "other")
    if ham or spam:
        yield f"your lessons have {ham:,} ham and {spam:,} spam from {traits.organisation}"
    else:
        yield f"{traits.organisation} is new to you"
