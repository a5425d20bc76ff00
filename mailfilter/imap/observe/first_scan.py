"""Get to know the mail that a folder already holds. Nothing here moves a message."""

from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from typing import Final, NamedTuple

from mailfilter.filter import AccountStore, Lesson, Source
from mailfilter.filter.batch import batched
from mailfilter.imap.apply import Applier
from mailfilter.imap.observe import first_mail
from mailfilter.imap.observe.download import Downloader
from mailfilter.imap.observe.mailbox import Mailbox
from mailfilter.imap.observe.sample import interleaved, sample, seed_labels
from mailfilter.imap.plan import changes
from mailfilter.imap.plan.changes import Fetched, Moment
from mailfilter.imap.plan.newcomers import Newcomers
from mailfilter.message.digest import Digest
from mailfilter.message.folders import Role
from mailfilter.message.seal import is_review_mail
from mailfilter.tracking import INBOX, Folder, Stage, Tracked

MESSAGES_PER_STEP: Final = 200
# Older mail is identified in the background, so that its rescue is recognised too.
INDEXED_ROLES: Final = (Role.JUNK, Role.UNSURE, Role.SORTED, Role.SENT)
MAX_INDEXED: Final = 20_000
# New mail cannot be judged, or told from a rescue, before these are known.
_NEEDED_FIRST: Final = (Role.INBOX, Role.JUNK, Role.SENT)

Seed = tuple[float, str, bytes]
"""A message's date, label and packed excerpt."""


class _Found(NamedTuple):
    seeds: list[Seed]
    if_regular: defaultdict[str, list[Seed]]
    """By sender, the mail that is unread or deleted."""


class FirstScan:
    def __init__(
        self, store: AccountStore, mailbox: Mailbox, applier: Applier, downloader: Downloader
    ) -> None:
        self._store, self._mailbox = store, mailbox
        self._applier, self._downloader = applier, downloader

    def take(self) -> None:
        """Scan now, if new mail cannot be judged before. Otherwise leave it to `steps`."""
        if any(folder.role in _NEEDED_FIRST for folder in self._pending()):
            list(self._scan())

    def steps(self) -> Iterator[None]:
        """Scan each folder that has not been. New mail may be dealt with between the steps."""
        self.take()
        yield from self._scan()

    def _pending(self) -> list[Folder]:
        return [
            folder
            for folder in self._mailbox.folders.values()
            if folder.stage is not Stage.WATCH and folder.name in self._mailbox.statuses
        ]

    def _scan(self) -> Iterator[None]:
        """It can be cut short and run again."""
        mailbox = self._mailbox
        if not (pending := self._pending()):
            return
        with self._store.unit_of_work(durable=False):
            # What has come since the first try is new, however long ago that was.
            last_scan = mailbox.last_scan or self._store.mailbox.first_try(self._store.clock())
        found = _Found([], defaultdict(list))
        done = []
        for folder in pending:
            done.append((yield from self._read(folder, found)))
        seeds = found.seeds
        for sender in sorted(self._store.regulars.among(found.if_regular)):
            seeds += found.if_regular[sender]
        newly_sorting = any(
            folder.role is Role.SORTED and folder.stage is Stage.SEED for folder in pending
        )
        if newly_sorting and all(folder.name != INBOX for folder in pending):
            from_inbox = _Found([], defaultdict(list))
            yield from self._read(mailbox.folders[INBOX]._replace(stage=Stage.SEED), from_inbox)
            seeds += [seed for seed in from_inbox.seeds if seed[1] != "ham"]
        self._teach(seeds)
        with self._store.unit_of_work():
            for folder in done:
                mailbox.save(folder)
            mailbox.last_scan = last_scan
            mailbox.save_scan_times()
        self._downloader.drop_kept()

    def index_older(self) -> Iterator[None]:
        """Identify the mail that the first scan left out. Yields between steps."""
        unfinished = (name for name, folder in self._mailbox.folders.items() if folder.to_index)
        for name in [name for name in unfinished if name in self._mailbox.statuses]:
            below = self._mailbox.folders[name].indexed_from
            older = [uid for uid in self._mailbox.open(name).search("UNDELETED") if uid < below]
            older = older[-self._mailbox.folders[name].to_index :]
            while (folder := self._mailbox.folders.get(name)) and folder.to_index:
                group, older = older[-MESSAGES_PER_STEP:], older[:-MESSAGES_PER_STEP]
                mails = self._download(folder, group, keep=False)
                with self._store.unit_of_work(durable=False):
                    self._recognise(folder, mails, old=True)
                    self._mailbox.save(
                        folder._replace(indexed_from=min(group, default=0), to_index=len(older))
                    )
                yield

    def _read(self, folder: Folder, found: _Found) -> Generator[None, None, Folder]:
        mailbox = self._mailbox
        session = mailbox.open(folder.name)
        chosen = sample(session, folder.role, mailbox.layout, folder.next_uid, self._store.clock())
        if (left_out := chosen.newest_recent_left_out) and folder.stage is Stage.SEED:
            for mail in self._downloader.download(
                session, [left_out], headers_only=True, keep=True
            ):
                mailbox.unindexed_until = max(
                    mailbox.unindexed_until, min(mail.date, self._store.clock())
                )
        next_uid = folder.next_uid
        renumbered = folder.stage is Stage.RECOGNISE and folder.role is Role.INBOX
        newcomers = Newcomers(self._moment()) if renumbered else None
        for group in batched(chosen.uids, MESSAGES_PER_STEP):
            mails = self._download(folder, group, keep=True)
            arriving = self._left_to_arrive(folder, mails, newcomers)
            next_uid = min([next_uid, *arriving])
            mails = [mail for mail in mails if mail.uid not in arriving]
            with self._store.unit_of_work(durable=False):
                self._recognise(folder, mails)
            if folder.stage is Stage.SEED and folder.role is not Role.SENT:
                self._gather(folder, mails, found)
            yield
        to_index = MAX_INDEXED if folder.role in INDEXED_ROLES and chosen.uids else 0
        indexed_from = min(chosen.uids, default=0)
        return folder._replace(
            next_uid=next_uid, stage=Stage.WATCH, indexed_from=indexed_from, to_index=to_index
        )

    def _left_to_arrive(
        self, folder: Folder, mails: Sequence[Fetched], newcomers: Newcomers | None
    ) -> set[int]:
        """The UIDs of the mail that is to be taken as new once the scan is done."""
        if folder.stage is Stage.SEED:
            if folder.name != INBOX or self._mailbox.last_scan:
                return set()
            return first_mail.among(mails, self._store, self._mailbox, self._downloader)
        known = self._store.mailbox.load(mail.digest.identity for mail in mails)
        if newcomers:
            return newcomers.among(mails, known)
        # What we have just moved here, so that the move is recorded.
        ours = {key for key, was in known.items() if was.awaited == folder.name}
        return {mail.uid for mail in mails if mail.digest.identity in ours}

    def _moment(self) -> Moment:
        at = self._mailbox.moment()
        newest_date = self._store.mailbox.newest_date(at.last_scan)
        return at._replace(newest_date=newest_date) if newest_date else at

    def _gather(self, folder: Folder, mails: Sequence[Fetched], found: _Found) -> None:
        for mail in mails:
            labels = seed_labels(folder.name, mail, self._mailbox.layout, self._store.is_own)
            packed = mail.digest.pack()
            found.seeds.extend((mail.date, label, packed) for label in labels)
            if not {"ham", "spam"} & set(labels):
                found.if_regular[mail.digest.sender].append((mail.date, "ham", packed))

    def _download(self, folder: Folder, uids: Sequence[int], *, keep: bool) -> list[Fetched]:
        mails = self._downloader.download(
            self._mailbox.open(folder.name), uids, headers_only=folder.role is Role.SENT, keep=keep
        )
        return [mail for mail in mails if not is_review_mail(mail.digest)]

    def _recognise(self, folder: Folder, mails: Sequence[Fetched], *, old: bool = False) -> None:
        if folder.role is Role.SENT:
            self._store.note_sent([mail.digest for mail in mails])
            return
        known = self._store.mailbox.load(mail.digest.identity for mail in mails)
        at = self._mailbox.moment()
        plans = []
        for mail in mails:
            identity = mail.digest.identity
            recognise = changes.indexed if old else changes.recognised
            if message := recognise(known.get(identity), folder.name, mail, at):
                known[identity] = message
                plans.append(changes.Plan(message))
        self._applier.commit(plans, {mail.digest.identity: mail.digest for mail in mails})

    def _teach(self, seeds: Sequence[Seed]) -> None:
        for group in batched(interleaved(seeds), MESSAGES_PER_STEP):
            with self._store.unit_of_work(durable=False):
                lessons = [
                    (Digest.unpack(packed), Lesson(label, Source.SEED)) for label, packed in group
                ]
                places = self._store.mailbox.load(digest.identity for digest, _ in lessons)
                judged_spam = self._store.judged_spam(places)
                self._store.teach(
                    [
                        (digest, lesson)
                        for digest, lesson in lessons
                        if digest.identity not in judged_spam
                        and self._is_fair_seed(digest, lesson.label, places[digest.identity])
                    ],
                    bulk=True,
                )
        self._store.rehearse()

    def _is_fair_seed(self, digest: Digest, label: str, message: Tracked) -> bool:
        """Mail that we have watched before, on another server, has taught what it had to."""
        if label == "spam":
            return not (message.moved or message.filed_in or self._store.is_protected(digest))
        return message.role is not Role.JUNK and not message.tidied
