"""Look at an account without changing it, for `init`."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from imapclient.exceptions import IMAPClientError

from mailfilter.config.settings import Account
from mailfilter.errors import ServerError
from mailfilter.filter.batch import batched
from mailfilter.filter.rules import SenderLists
from mailfilter.imap.observe.download import MESSAGES_PER_FETCH, Downloader
from mailfilter.imap.observe.sample import interleaved, sample, seed_labels
from mailfilter.imap.plan.changes import Fetched
from mailfilter.imap.plan.roles import Layout, lay_out
from mailfilter.imap.refusals import describe_failure, stops_everything
from mailfilter.imap.session import Session
from mailfilter.message.digest import Digest
from mailfilter.message.folders import Role
from mailfilter.text import printable


@contextmanager
def inspecting(account: Account, secret: str | None = None) -> Iterator[tuple[Session, Layout]]:
    try:
        with closing(Session(account, secret)) as session:
            yield session, lay_out(session.list_folders(), account)
    except (IMAPClientError, OSError) as error:
        raise ServerError(printable(describe_failure(error, account.host))) from None


def recent_mail(session: Session, layout: Layout, account: Account) -> list[tuple[str, Digest]]:
    """The lessons that a first start would take, in its order."""
    downloader = Downloader(account.name)
    found, is_own = {}, SenderLists(own=account.addresses).is_own
    for folder, role in sorted(layout.roles.items(), key=lambda item: item[1] is Role.JUNK):
        if role not in (Role.TRASH, Role.SENT):
            for mail in _sampled(session, downloader, folder, layout):
                for label in seed_labels(folder, mail, layout, is_own)[:1]:
                    found[mail.digest.identity] = (mail.date, label, mail.digest)
    return interleaved(list(found.values()))


def _sampled(
    session: Session, downloader: Downloader, folder: str, layout: Layout
) -> Iterator[Fetched]:
    """This is only a preview, so a folder or a message that fails is left for the daemon."""
    uids: list[int] = []
    with _skipping_failure():
        session.select(folder)
        uids = sample(session, layout.roles[folder], layout, 2**32, time.time()).uids
    for group in batched(uids, MESSAGES_PER_FETCH):
        with _skipping_failure():
            yield from downloader.download(session, group)


@contextmanager
def _skipping_failure() -> Iterator[None]:
    try:
        yield
    except IMAPClientError as error:
        if stops_everything(error):
            raise


def login_report(login: str, layout: Layout) -> list[str]:
    return [f"Logged in to {login}. Folders:", *(f"  {line}" for line in describe(layout)), ""]


def describe(layout: Layout) -> list[str]:
    lines = []
    special = (Role.JUNK, Role.TRASH, Role.SENT, Role.ARCHIVE, Role.ALL, Role.SORTED, Role.UNSURE)
    for role in (*special, Role.ORDINARY):
        if names := [name for name, other in layout.roles.items() if other is role]:
            more = f" and {len(names) - 6} more" if len(names) > 6 else ""
            lines.append(f"{role if role in special else 'other'}: {', '.join(names[:6])}{more}")
        elif role is Role.JUNK:
            lines.append("junk: none yet, so the daemon will make one")
    return lines
