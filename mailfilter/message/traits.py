"""Who a message says that it is from, and whether its parts agree on that. Pure."""

import re
from typing import Final, Literal, NamedTuple

from mailfilter.message.authentication import Findings
from mailfilter.message.digest import Digest
from mailfilter.message.domains import is_open_to_all, organisation
from mailfilter.message.links import host_of
from mailfilter.message.names import NameFit, name_fit

Owner = Literal["none", "own", "other"]

_DOMAIN: Final = re.compile(r"@([\w.-]+)")
# Honest mail also links to social networks, and loads pictures from other hosts.
_SHARE_OF_OWN_LINKS: Final = 0.25
# The large mailing services send every link through a counter of their own, and host the pictures.
# Such a link says nothing of where it leads.
_MAILING_SERVICES: Final = tuple(
    f".{domain}"
    for domain in """
    awstrack.me cloudfront.net constantcontact.com createsend.com customeriomail.com exct.net
    hubspotlinks.com klclick.com list-manage.com mailchimp.com mandrillapp.com mcusercontent.com
    mjt.lu pstmrk.it rs6.net sendgrid.net sparkpostmail.com
    """.split()
)


class Traits(NamedTuple):
    """An `Owner` is `own` where that part names the organisation of the From address."""

    organisation: str
    authentication: str
    name: NameFit
    signature: Owner
    return_path: Owner
    reply_to: Owner
    message_id: Owner
    links: Owner
    is_bulk: bool
    is_open_to_all: bool

    @property
    def is_self_consistent(self) -> bool:
        """Phishing can copy a firm's words, but not send from its domain."""
        is_the_firm = self.authentication == "pass" and not self.is_open_to_all
        return is_the_firm and self.name == "fits" and self.links != "other"


def traits_of(digest: Digest, findings: Findings) -> Traits:
    own = organisation(digest.sender_domain)

    def owner(*domains: str) -> Owner:
        return "none" if not domains else "own" if own in map(organisation, domains) else "other"

    return Traits(
        own,
        findings.overall,
        name_fit(digest.sender_name, own),
        owner(*findings.signers),
        owner(*_DOMAIN.findall(digest.first_header("return-path"))[:1]),
        owner(*_DOMAIN.findall(digest.reply_to)),
        owner(*_DOMAIN.findall(digest.message_id)[:1]),
        _owner_of_links(digest.links, own),
        bool(digest.first_header("list-unsubscribe") or digest.first_header("list-id")),
        is_open_to_all(digest.sender_domain),
    )


def _owner_of_links(links: str, own: str) -> Owner:
    telling = own_links = 0
    starts = [link.partition("/")[0] for link in links.split("\n")]
    for start in set(starts):  # Dozens of links lead to a few hosts.
        if (host := host_of(start)) and not f".{host}".endswith(_MAILING_SERVICES):
            count = starts.count(start)
            telling += count
            own_links += count * f".{host}".endswith(f".{own}")
    if not telling:
        return "none"
    return "own" if own_links >= _SHARE_OF_OWN_LINKS * telling else "other"
