"""Fetch and parse messages, so that one bad message never holds up the rest."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Final

from imapclient.exceptions import IMAPClientAbortError, IMAPClientError

from mailfilter.filter.batch import batched
from mailfilter.imap.plan.changes import Fetched
from mailfilter.imap.session import Session, is_refusal
from mailfilter.message.digest import Digest
from mailfilter.message.parse import parse
from mailfilter.message.wrappers import unwrap_report
from mailfilter.text import printable

# With the limit on each message, this bounds memory at about 20 MB.
MESSAGES_PER_FETCH: Final = 50
# Dovecot hangs up on a message that it cannot read. So does a bad network, but not always on the
# same message, and without a BYE.
_STRIKES: Final = 6
_STRIKES_FOR_BYE: Final = 3

log: Final = logging.getLogger(__name__)


class Downloader:
    """It outlives connections, to remember which messages broke them."""

    def __init__(
        self, account: str, as_known: Callable[[Sequence[Digest]], Sequence[Digest]] = list
    ) -> None:
        self._account, self._as_known = account, as_known
        self._strikes: Counter[tuple[str | None, int]] = Counter()

    def download(
        self,
        session: Session,
        uids: Sequence[int],
        *,
        headers_only: bool = False,
        may_be_judged: Callable[[Fetched], bool] = lambda _: False,
    ) -> list[Fetched]:
        found = []
        for group in batched(uids, MESSAGES_PER_FETCH):
            for uid, (marks, date, raw) in sorted(
                self._fetch(session, group, headers_only).items()
            ):
                if raw is None:
                    log.warning(
                        "%s: no content came for UID %d in %s",
                        self._account,
                        uid,
                        self._where(session),
                    )
                    continue
                mail = Fetched(uid, marks, date, parse(raw))
                if (original := unwrap_report(raw)) is not raw and not may_be_judged(mail):
                    mail = mail._replace(
                        digest=parse(original)._replace(identity=mail.digest.identity)
                    )
                found.append(mail)
        known = self._as_known([mail.digest for mail in found])
        return [mail._replace(digest=digest) for mail, digest in zip(found, known, strict=True)]

    def _fetch(
        self, session: Session, uids: Sequence[int], headers_only: bool
    ) -> dict[int, tuple[int, float, bytes | None]]:
        keys = [(session.selected, uid) for uid in uids]
        if len(uids) == 1 and self._strikes[keys[0]] >= _STRIKES:
            return self._give_up(session, uids[0], "the connection drops each time")
        if len(uids) == 1 or not any(key in self._strikes for key in keys):
            try:
                fetched = session.fetch(uids, headers_only=headers_only)
            except (IMAPClientAbortError, OSError) as error:
                said_bye = isinstance(error, IMAPClientAbortError) and "socket error" not in str(
                    error
                )
                self._strikes.update(dict.fromkeys(keys, _STRIKES_FOR_BYE if said_bye else 1))
                raise
            except (IMAPClientError, ValueError) as error:
                if isinstance(error, IMAPClientError) and not is_refusal(error):
                    raise
                if len(uids) == 1:
                    return self._give_up(session, uids[0], str(error))
            else:
                self._strikes.pop(keys[0], None)
                return fetched
        return {
            uid: item
            for one in uids
            for uid, item in self._fetch(session, [one], headers_only).items()
        }

    def _give_up(
        self, session: Session, uid: int, cause: str
    ) -> dict[int, tuple[int, float, bytes | None]]:
        log.warning(
            "%s: skipping UID %d in %s: %s",
            self._account,
            uid,
            self._where(session),
            printable(cause),
        )
        return {}

    @staticmethod
    def _where(session: Session) -> str:
        return printable(session.selected or "")
