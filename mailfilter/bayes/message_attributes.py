"""A message's attributes besides its words, in the forms that Categorical and Gaussian take."""

import math

from mailfilter.message.digest import Digest


def discrete_attributes(digest: Digest) -> dict[str, str]:
    types = digest.part_types
    return {
        "body": "+".join(kind for kind in ("plain", "html") if f"text/{kind}" in types) or "none",
        "attachment": "yes" if types - {"text/plain", "text/html"} else "no",
        "reply": "yes" if digest.header("in-reply-to") else "no",
        "dmarc": digest.authentication,
    }


def numeric_attributes(digest: Digest) -> dict[str, float]:
    """Counts are given as log2(1 + n), which is far nearer to a normal distribution than n is."""
    letters = sum(map(str.isalpha, digest.text))
    counts = {
        name: math.log2(1 + digest.measure(name))
        for name in ("size", "links", "recipients", "hops")
    }
    return counts | {"capitals": sum(map(str.isupper, digest.text)) / max(letters, 1)}


def ranged_attributes(digest: Digest) -> dict[str, str]:
    """The numeric attributes cut into ranges: counts at each doubling, capitals at each tenth."""
    return {
        name: str(math.floor(10 * value if name == "capitals" else value))
        for name, value in numeric_attributes(digest).items()
    }
