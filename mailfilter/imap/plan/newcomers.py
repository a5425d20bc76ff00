"""In an inbox whose UIDs mean nothing any more, find the mail that is still to be judged."""

from collections.abc import Mapping, Sequence

from mailfilter.imap.plan.changes import Fetched, Moment, is_new
from mailfilter.tracking import Tracked


class Newcomers:
    """Give it the inbox's mail in the order of the new UIDs."""

    def __init__(self, at: Moment) -> None:
        self._at = at
        self._dates_hold = True
        self._latest = 0.0

    def among(self, mails: Sequence[Fetched], known: Mapping[str, Tracked]) -> set[int]:
        """The UIDs of those that were delivered since the last scan."""
        pairs = [(mail, known.get(mail.digest.identity)) for mail in mails]
        # The server may have given old mail new dates along with its new UIDs.
        self._dates_hold &= all(was.date >= mail.date for mail, was in pairs if was)
        came = set()
        for mail, was in pairs:
            # Mail that is older than the mail before it was put there, as by a rescue.
            self._latest = max(self._latest, mail.date)
            delivered = self._dates_hold and not was and mail.date == self._latest
            if delivered and is_new(mail, self._at, slack=0):
                came.add(mail.uid)
        return came
