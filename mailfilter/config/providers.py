"""The IMAP servers of well-known providers, by the domain of the address."""

from typing import Final, NamedTuple


class Provider(NamedTuple):
    host: str
    advice: str = ""


_APP_PASSWORD: Final = "This provider needs an app password, not your usual one."
_ENABLE_IMAP: Final = "Turn IMAP on in the webmail settings first."
_PROVIDERS: Final = {
    "gmail.com googlemail.com": Provider("imap.gmail.com", _APP_PASSWORD),
    "outlook.com hotmail.com live.com msn.com": Provider(
        "outlook.office365.com", "Microsoft accepts no passwords: use --oauth2-token-command."
    ),
    "icloud.com me.com mac.com": Provider("imap.mail.me.com", _APP_PASSWORD),
    "fastmail.com fastmail.fm": Provider("imap.fastmail.com", _APP_PASSWORD),
    "yahoo.com ymail.com": Provider("imap.mail.yahoo.com", _APP_PASSWORD),
    "aol.com": Provider("imap.aol.com", _APP_PASSWORD),
    "gmx.de gmx.net gmx.at gmx.ch": Provider("imap.gmx.net", _ENABLE_IMAP),
    "gmx.com": Provider("imap.gmx.com", _ENABLE_IMAP),
    "web.de": Provider("imap.web.de", _ENABLE_IMAP),
    "mailbox.org": Provider("imap.mailbox.org"),
    "posteo.de posteo.net": Provider("posteo.de"),
    "qq.com": Provider("imap.qq.com", _APP_PASSWORD),
}


def provider_of(address: str) -> Provider | None:
    domain = address.rpartition("@")[2].lower()
    return next(
        (provider for domains, provider in _PROVIDERS.items() if domain in domains.split()), None
    )
