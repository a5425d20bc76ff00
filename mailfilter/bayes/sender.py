"""The sender field: a message's traits, each alone and in pairs."""

from mailfilter.message.authentication import as_claimed
from mailfilter.message.digest import Digest
from mailfilter.message.traits import traits_of


def trait_lines(digest: Digest) -> str:
    """A line for each trait, with that as its key and the later ones as its words."""
    # A lesson's features must never change, so they cannot depend on which server is believed.
    # With the server's name in them, a forger's results are just features that no ham has.
    server, findings = as_claimed(digest)
    traits = traits_of(digest, findings)
    values = {
        "from": traits.organisation,
        "result": f"{traits.authentication}.{server}",
        "spf": f"{findings.spf}.{server}",
        "signature": f"{traits.signature}.{server}",
        "name": traits.name,
        "return": traits.return_path,
        "reply": traits.reply_to,
        "id": traits.message_id,
        "links": traits.links,
        "suffix": traits.organisation.partition(".")[2],
        "bulk": traits.is_bulk,
        "answer": bool(digest.first_header("in-reply-to")),
        "html": "text/html" in digest.part_types,
    }
    line, lines = "", ""
    for name, value in reversed(values.items()):
        line = f"{name}={value} {line}"
        lines = f"\n{line}{lines}"
    return lines
