"""The store's tables. A released migration never changes: append a new one to `MIGRATIONS`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Final

if TYPE_CHECKING:
    from sqlite_utils import Database


def _version_1(db: "Database") -> None:
    # One row per message that a user's lessons or history mention.
    db.table("messages").create(
        {
            "id": int,
            "user": str,
            "identity": str,
            "message_id": str,
            "sender": str,
            "subject": str,
            "authentication": str,
            "seen": float,
            "verdict": str,
            "points": float,
        },
        pk="id",
    ).create_index(["user", "identity"], unique=True)
    db.table("messages").create_index(["user", "sender"])
    db.table("digests").create({"message": int, "packed": bytes}, pk="message")

    # `position` counts a model's changes. `floor` is the oldest position that can still be
    # caught up from. A rebuild starts a new `epoch`.
    db.table("models").create(
        {
            "id": int,
            "user": str,
            "task": str,
            "recipe": str,
            "epoch": str,
            "labels": str,
            "position": int,
            "floor": int,
            "aged": int,
        },
        pk="id",
    ).create_index(["user", "task"], unique=True)
    db.table("lessons").create(
        {
            "model": int,
            "position": int,
            "message": int,
            "label": str,
            "source": str,
            "rescue": int,
            "time": float,
            "steps": bytes,
        },
        pk=("model", "position"),
    ).create_index(["message", "model"], unique=True)
    db.execute("CREATE INDEX guessed_lessons ON lessons (model, label) WHERE source = 'unlabelled'")
    db.execute(
        "CREATE INDEX junked_lessons ON lessons (model, position)"
        " WHERE label = 'spam' AND source = 'user'"
    )
    db.table("removals").create(
        {
            "model": int,
            "position": int,
            "added_at": int,
            "label": str,
            "steps": bytes,
            "keeps_steps": int,
            "features": bytes,
        },
        pk=("model", "position"),
    )

    # History entries are cited by id, so an id must never come back.
    db.execute(
        """CREATE TABLE events (
            id INTEGER PRIMARY KEY AUTOINCREMENT, time REAL, user TEXT, event TEXT, message INTEGER,
            label TEXT, source TEXT, via TEXT, detail TEXT, points REAL, probability REAL
        )"""
    )
    # Addresses that the user wrote to, and the Message-IDs of what they wrote.
    db.execute("CREATE TABLE sent (user TEXT, key TEXT, PRIMARY KEY (user, key)) WITHOUT ROWID")

    # The IMAP watcher's memory; mailfilter.tracking describes the columns.
    db.table("accounts").create(
        {"name": str, "mailbox": str, "last_scan": float, "unindexed_until": float}, pk="name"
    )
    db.table("folders").create(
        {
            "account": str,
            "name": str,
            "role": str,
            "validity": int,
            "next_uid": int,
            "stage": str,
            "indexed_from": int,
            "to_index": int,
        },
        pk=("account", "name"),
    )
    db.execute(
        """CREATE TABLE tracked (
            account TEXT, identity TEXT, folder TEXT, role TEXT, deliveries TEXT, date REAL,
            since REAL, open INTEGER, evidence INTEGER, touched REAL, awaited TEXT, copied_out REAL,
            moved REAL, inbox_uid INTEGER, PRIMARY KEY (account, identity)
        ) WITHOUT ROWID"""
    )
    db.execute("CREATE INDEX open_tracked ON tracked (account, since) WHERE open")
    db.execute("CREATE INDEX touched_tracked ON tracked (account) WHERE touched")
    db.execute(
        """CREATE TABLE copies (
            account TEXT, folder TEXT, uid INTEGER, identity TEXT, marks INTEGER, errand TEXT,
            target TEXT, PRIMARY KEY (account, folder, uid)
        ) WITHOUT ROWID"""
    )
    db.execute("CREATE INDEX copies_by_identity ON copies (account, identity)")
    db.execute("CREATE INDEX errands ON copies (account) WHERE errand != ''")


def _version_2(db: "Database") -> None:
    # `lessons.steps`, `removals`, and the `recipe`, `floor` and `aged` of `models` are no longer
    # read. Dropping them would stop a daemon that is still running from before the upgrade.
    db.execute("DELETE FROM removals")
    db.execute(
        "CREATE TABLE origin AS SELECT EXISTS (SELECT 1 FROM messages)"
        " OR EXISTS (SELECT 1 FROM tracked) AS has_first_identities"
    )
    # Of a message with a lesson; mailfilter.store.messages.Origin describes them.
    origin = {"claim": str, "organisation": str, "name": str, "fits": int, "list_address": str}
    for column, kind in origin.items():
        db.table("messages").add_column(column, kind)
    db.execute("CREATE INDEX list_mail ON messages (user, list_address) WHERE list_address != ''")
    _fill_in_senders(db)
    db.execute(
        "CREATE TABLE recipients (user TEXT, message_id TEXT, address TEXT,"
        " PRIMARY KEY (user, message_id, address)) WITHOUT ROWID"
    )
    # Of those in `sent`: what reads like a list's address, and what a list has sent on.
    db.execute("CREATE TABLE public (user TEXT, key TEXT, PRIMARY KEY (user, key)) WITHOUT ROWID")
    # What each recipe, which is a kind of model and a version of its features, makes of a lesson.
    # `revised` is the model's position when that last changed.
    db.execute(
        """CREATE TABLE fits (
            model INTEGER, position INTEGER, recipe TEXT, revised INTEGER, counted INTEGER,
            margin REAL, scores BLOB, visited INTEGER, steps BLOB,
            PRIMARY KEY (model, position, recipe)
        ) WITHOUT ROWID"""
    )
    db.table("removed_lessons").create(
        {"model": int, "position": int, "lesson": int, "recipe": str, "features": bytes},
        pk=("model", "position"),
    )

    # The spam lessons summed up by sender; mailfilter.store.senders describes the columns.
    db.execute(
        """CREATE TABLE senders (
            user TEXT, address TEXT, ham INTEGER, spam INTEGER, authenticated_ham INTEGER,
            ham_at REAL, rescued_at REAL, junked_at REAL, authenticated_junked_at REAL,
            said TEXT, said_at REAL, times_said INTEGER, authenticated_spam INTEGER,
            organisation TEXT, name TEXT, fits INTEGER, PRIMARY KEY (user, address)
        ) WITHOUT ROWID"""
    )
    db.execute(
        "CREATE INDEX junked_organisations ON senders (user, organisation) WHERE authenticated_spam"
    )
    db.execute("CREATE TEMP TABLE held AS SELECT * FROM lessons")
    db.execute("DELETE FROM lessons")
    for trigger in _SENDER_TRIGGERS:
        db.execute(trigger)
    db.execute(
        "INSERT INTO lessons SELECT model, position, message, label, source, rescue, time, x''"
        " FROM held ORDER BY model, position"
    )
    db.execute("DROP TABLE held")
    _version_2_watcher_tables(db)
    _version_2_list_and_health_tables(db)
    # mailfilter.tracking.ReviewState describes the columns.
    db.execute(
        """CREATE TABLE reviews (
            account TEXT PRIMARY KEY, due REAL, began REAL, listed_until REAL,
            tried_at REAL, tried_id TEXT, tried_until REAL
        )"""
    )
    # The addresses whose mailboxes [server] has opened. Aliases share a `mailbox_id` and a `user`.
    db.table("enrolled").create({"address": str, "user": str, "mailbox_id": str}, pk="address")
    db.execute("CREATE TABLE last_trim (time REAL)")


def _version_2_watcher_tables(db: "Database") -> None:
    """A daemon of format 1 fills rows by position, so no table gains a column."""
    # The later fields of mailfilter.tracking.Tracked, for the messages that have any set.
    db.execute(
        """CREATE TABLE tracked_details (
            account TEXT, identity TEXT, filed_in TEXT, tidied INTEGER, read_alone INTEGER,
            PRIMARY KEY (account, identity)
        ) WITHOUT ROWID"""
    )
    db.execute("CREATE INDEX tracked_by_date ON tracked (account, date, since)")
    db.table("first_tries").create({"account": str, "time": float}, pk="account")
    db.execute(
        """CREATE TABLE bursts (
            account TEXT, began REAL, last REAL, size INTEGER, seen INTEGER, strangers INTEGER,
            returned INTEGER, PRIMARY KEY (account, began)
        ) WITHOUT ROWID"""
    )
    db.execute(
        """CREATE TABLE junkings (
            account TEXT, identity TEXT, burst REAL, returned INTEGER,
            PRIMARY KEY (account, identity)
        ) WITHOUT ROWID"""
    )
    db.execute("CREATE INDEX junkings_by_burst ON junkings (account, burst, returned)")
    db.execute(
        """CREATE TABLE replaced_lessons (
            model INTEGER, replaced_at REAL, message INTEGER, label TEXT, source TEXT,
            rescue INTEGER, time REAL
        )"""
    )
    db.execute("CREATE INDEX replaced_by_message ON replaced_lessons (message)")
    # mailfilter.store.sightings describes the columns.
    db.execute(
        """CREATE TABLE sightings (
            user TEXT, identity TEXT, sender INTEGER, date REAL, failed INTEGER, junked INTEGER,
            state INTEGER, PRIMARY KEY (user, identity)
        ) WITHOUT ROWID"""
    )
    db.execute("CREATE INDEX sightings_by_sender ON sightings (user, sender, state, date)")
    db.execute("CREATE INDEX barring_sightings ON sightings (user, sender) WHERE failed OR junked")
    db.execute("CREATE INDEX settling_sightings ON sightings (user, date) WHERE state = 1")


def _version_2_list_and_health_tables(db: "Database") -> None:
    db.execute(
        "CREATE TABLE listed_senders (user TEXT, entry TEXT, list TEXT, time REAL,"
        " PRIMARY KEY (user, entry)) WITHOUT ROWID"
    )
    db.execute(
        "CREATE TABLE failing_accounts"
        " (account TEXT PRIMARY KEY, user TEXT, since REAL, cause TEXT, worked_at REAL)"
    )
    db.execute(
        "CREATE INDEX verdicts_by_user ON events (user, time, label, source)"
        " WHERE event = 'verdict'"
    )


def _fill_in_senders(db: "Database") -> None:
    from mailfilter.store.excerpts import readable
    from mailfilter.store.messages import Origin

    held = "SELECT message, packed FROM digests WHERE message IN (SELECT message FROM lessons)"
    for message, packed in db.execute(held):
        # One damaged excerpt must not keep the whole store shut. `doctor` reports it.
        if digest := readable(packed):
            db.execute(
                "UPDATE messages SET (organisation, name, fits, list_address) = (?, ?, ?, ?)"
                " WHERE id = ?",
                (*Origin.of(digest)[2:], message),
            )


_SENDER_TRIGGERS: Final = (
    """CREATE TRIGGER count_sender AFTER INSERT ON lessons
    WHEN new.source != 'unlabelled' AND (SELECT task FROM models WHERE id = new.model) = 'spam'
    BEGIN
        INSERT INTO senders SELECT
            user, sender, new.label = 'ham', new.label = 'spam',
            new.label = 'ham' AND authentication = 'pass',
            new.time * (new.label = 'ham'), new.time * new.rescue,
            new.time * (new.label = 'spam' AND new.source = 'user' AND authentication != 'fail'),
            new.time * (new.label = 'spam' AND new.source = 'user' AND authentication = 'pass'),
            new.label, new.time, new.source = 'user',
            new.label = 'spam' AND authentication = 'pass',
            organisation, iif(new.label = 'ham', name, NULL), fits
        FROM messages WHERE id = new.message AND sender != ''
        ON CONFLICT DO UPDATE SET
            ham = ham + excluded.ham, spam = spam + excluded.spam,
            authenticated_ham = authenticated_ham + excluded.authenticated_ham,
            authenticated_spam = authenticated_spam + excluded.authenticated_spam,
            -- A daemon of format 1 leaves these three NULL.
            organisation = coalesce(organisation, excluded.organisation),
            name = coalesce(excluded.name, name),
            fits = iif(excluded.name IS NULL, fits, excluded.fits),
            ham_at = max(ham_at, excluded.ham_at),
            rescued_at = max(rescued_at, excluded.rescued_at),
            junked_at = max(junked_at, excluded.junked_at),
            authenticated_junked_at =
                max(authenticated_junked_at, excluded.authenticated_junked_at),
            said = new.label,
            said_at = iif(new.source = 'user', new.time, said_at),
            -- It is another occasion if the message came after the last such lesson or, where
            -- we first meet it in this lesson, if an hour has passed.
            times_said = CASE
                WHEN said != new.label OR NOT times_said THEN new.source = 'user'
                ELSE times_said + ((new.source = 'user' OR new.label = 'ham') AND said_at < (
                    SELECT seen - 3600 * (seen = new.time) FROM messages WHERE id = new.message
                )) END;
    END""",
    """CREATE TRIGGER uncount_sender AFTER DELETE ON lessons
    WHEN old.source != 'unlabelled' AND (SELECT task FROM models WHERE id = old.model) = 'spam'
    BEGIN
        UPDATE senders SET
            ham = ham - (old.label = 'ham'), spam = spam - (old.label = 'spam'),
            authenticated_ham = authenticated_ham - (old.label = 'ham'
                AND (SELECT authentication FROM messages WHERE id = old.message) = 'pass'),
            authenticated_spam = authenticated_spam - (old.label = 'spam'
                AND (SELECT authentication FROM messages WHERE id = old.message) = 'pass'),
            times_said = iif(old.source = 'user', 0, times_said)
        WHERE (user, address) = (SELECT user, sender FROM messages WHERE id = old.message);
        UPDATE senders SET (ham_at, rescued_at, junked_at, authenticated_junked_at) = (
            SELECT
                coalesce(max(time * (label = 'ham')), 0), coalesce(max(time * rescue), 0),
                coalesce(max(time * (label = 'spam' AND source = 'user'
                    AND authentication != 'fail')), 0),
                coalesce(max(time * (label = 'spam' AND source = 'user'
                    AND authentication = 'pass')), 0)
            FROM messages CROSS JOIN lessons ON message = messages.id AND model = old.model
            WHERE messages.user = senders.user AND sender = address AND source != 'unlabelled'
        )
        WHERE (user, address) = (SELECT user, sender FROM messages WHERE id = old.message)
            AND old.time IN (ham_at, rescued_at, junked_at, authenticated_junked_at);
        UPDATE senders SET (name, fits) = (
            SELECT messages.name, messages.fits
            FROM messages CROSS JOIN lessons ON message = messages.id AND model = old.model
            WHERE messages.user = senders.user AND sender = address AND label = 'ham'
                AND messages.name IS NOT NULL ORDER BY messages.id DESC LIMIT 1
        )
        WHERE (user, address, name) =
            (SELECT user, sender, name FROM messages WHERE id = old.message);
        DELETE FROM senders WHERE NOT ham AND NOT spam
            AND (user, address) = (SELECT user, sender FROM messages WHERE id = old.message);
    END""",
)


def _version_3(db: "Database") -> None:
    # mailfilter.store.mailboxes.MailboxRecords.gaps describes the columns.
    db.execute(
        "CREATE TABLE gaps (account TEXT, folder TEXT, count INTEGER,"
        " PRIMARY KEY (account, folder)) WITHOUT ROWID"
    )


MIGRATIONS: Final[tuple[Callable[["Database"], None], ...]] = (_version_1, _version_2, _version_3)
FORMAT: Final = len(MIGRATIONS)
# "mflt", which tells our files from other programs' databases.
APPLICATION_ID: Final = 0x6D666C74
