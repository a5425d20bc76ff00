"""Turn UIDs into parsed messages."""

from collections.abc import Callable, Sequence
from typing import Final

from mailfilter.filter.batch import batched
from mailfilter.imap.observe.fetcher import Fetcher, Place, place_of
from mailfilter.imap.plan.changes import Fetched
from mailfilter.imap.session import Content, Session
from mailfilter.message.digest import Digest
from mailfilter.message.parse import parse
from mailfilter.message.seal import is_review_mail
from mailfilter.message.wrappers import unwrap_report

# With the limit on each message, this bounds memory at about 20 MB.
MESSAGES_PER_FETCH: Final = 50


class Downloader:
    """It outlives connections, to remember which messages have been fetched and which fail."""

    def __init__(
        self, account: str, as_known: Callable[[Sequence[Digest]], Sequence[Digest]] = list
    ) -> None:
        self.fetcher = Fetcher(account)
        self._as_known = as_known
        self._kept: dict[tuple[Place, bool], tuple[int, float, bytes]] = {}

    def drop_kept(self) -> None:
        self._kept.clear()

    def download(
        self,
        session: Session,
        uids: Sequence[int],
        *,
        headers_only: bool = False,
        keep: bool = False,
        may_be_judged: Callable[[Fetched], bool] = lambda _: False,
    ) -> list[Fetched]:
        """In the order of their UIDs, without those that are gone or can never be fetched.

        With `keep`, nothing is downloaded twice. A first scan that is cut short starts over, and
        would never end on a server that throttles it each time before it is through.
        """
        kept, found = self._kept, {}
        for uid in uids:
            if keep and (earlier := kept.get((place_of(session, uid), headers_only))):
                found[uid] = Fetched(uid, *earlier[:2], Digest.unpack(earlier[2]))
        for group in batched([uid for uid in uids if uid not in found], MESSAGES_PER_FETCH):
            for content in self.fetcher.fetch(session, group, headers_only):
                found[content.uid] = mail = _parsed(content, may_be_judged)
                if keep:
                    place = place_of(session, mail.uid)
                    kept[place, headers_only] = (mail.marks, mail.date, mail.digest.pack())
        mails = [found[uid] for uid in sorted(found)]
        known = self._as_known([mail.digest for mail in mails])
        return [mail._replace(digest=digest) for mail, digest in zip(mails, known, strict=True)]


def _parsed(content: Content, may_be_judged: Callable[[Fetched], bool]) -> Fetched:
    uid, marks, date, saved, raw = content
    mail = Fetched(uid, marks, date, parse(raw), saved)
    if (original := unwrap_report(raw)) is raw or may_be_judged(mail):
        return mail
    inner = parse(original)._replace(identity=mail.digest.identity)
    # A sender can wrap a message that has no Received line.
    return mail if is_review_mail(inner) else mail._replace(digest=inner)
