"""Look at an account without changing it, for `init` and `doctor`."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from imapclient.exceptions import IMAPClientError

from mailfilter.config.settings import Account
from mailfilter.errors import ServerError
from mailfilter.imap.observe.download import Downloader
from mailfilter.imap.observe.sample import interleaved, sample, seed_labels
from mailfilter.imap.plan.roles import Layout, lay_out
from mailfilter.imap.session import Session
from mailfilter.message.digest import Digest
from mailfilter.message.folders import Role


@contextmanager
def inspecting(account: Account, secret: str | None = None) -> Iterator[tuple[Session, Layout]]:
    try:
        with closing(Session(account, secret)) as session:
            yield session, lay_out(session.list_folders(), account)
    except (IMAPClientError, OSError) as error:
        raise ServerError(f"the connection to {account.host} failed: {error}") from None


def recent_mail(session: Session, layout: Layout, account: Account) -> list[tuple[str, Digest]]:
    """The lessons that a first start would take, in its order."""
    downloader = Downloader(account.name)
    found = {}
    for folder, role in sorted(layout.roles.items(), key=lambda item: item[1] is Role.JUNK):
        if role not in (Role.TRASH, Role.SENT):
            session.select(folder)
            for mail in downloader.download(
                session, sample(session, role, layout, 2**32, time.time()).uids
            ):
                for label in seed_labels(folder, mail, layout, account.addresses)[:1]:
                    found[mail.digest.identity] = (mail.date, label, mail.digest)
    return interleaved(list(found.values()))


def describe(layout: Layout) -> list[str]:
    lines = []
    for role in (
        Role.JUNK,
        Role.TRASH,
        Role.SENT,
        Role.ARCHIVE,
        Role.ALL,
        Role.SORTED,
        Role.ORDINARY,
    ):
        if names := [name for name, other in layout.roles.items() if other is role]:
            more = f" and {len(names) - 6} more" if len(names) > 6 else ""
            lines.append(
                f"{'other' if role is Role.ORDINARY else role}: {', '.join(names[:6])}{more}"
            )
        elif role is Role.JUNK:
            lines.append("junk: none yet, so the daemon will make one")
    return lines
