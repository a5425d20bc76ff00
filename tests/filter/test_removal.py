"""Removing a user leaves nothing of them, and all of everyone else."""

from demo.mail import make
from mailfilter import Filter
from mailfilter.filter import learner
from mailfilter.store.users import OWNER_COLUMNS
from tests.support.rig import Rig, teach_basics

# Add a table here only if none of its rows is about any one user.
NOBODY_S = {"origin", "sqlite_sequence", "last_trim"}


def tables(db):
    names = [name for (name,) in db.run("SELECT name FROM sqlite_master WHERE type = 'table'")]
    query = "SELECT name FROM pragma_table_info(?)"
    return {name: {column for (column,) in db.run(query, name)} for name in names}


def contents(db):
    return {name: set(db.run(f"SELECT * FROM {name}")) for name in tables(db).keys() - NOBODY_S}


def test_every_table_has_a_column_by_which_a_user_s_rows_are_found(tmp_path):
    with Filter.open(tmp_path) as filter_:
        found = tables(filter_._db)
    unowned = {name for name, columns in found.items() if columns.isdisjoint(OWNER_COLUMNS)}
    assert unowned - NOBODY_S == {"accounts"}


def test_nothing_is_left_even_in_tables_that_come_later(dovecot, tmp_path, monkeypatch):
    monkeypatch.setattr(learner, "SNAPSHOT_AFTER_CHANGES", 1)
    with Rig(dovecot, tmp_path) as rig:
        rig.configure(user="leaver", name="leaver-s-mailbox")
        db = rig.filter._db
        teach_basics(rig.filter, 3, "stayer")
        with db.writing():
            for column in OWNER_COLUMNS:
                db.run(f"CREATE TABLE later_by_{column} ({column})")
                db.run(f"INSERT INTO later_by_{column} VALUES (1)")
        rig.filter.maintenance.load_and_save()
        before, files = contents(db), set(tmp_path.glob("state/snapshots/*"))

        rig.receive(make("ham", 50, From=rig.username, To="leaver-s-friend@far.test"), "Sent")
        rig.seed(3).sync()
        rig.move(rig.deliver(make("sly", 1, Subject="leaver-s-secret")), "INBOX", "Junk")
        rig.move(make("spam", 1), "Junk", "INBOX")
        rig.filter.teach(make("receipt", 1), "Receipts", "leaver")
        rig.filter.users.add("leaver-s-alias", "leaver", None)
        rig.filter.screen(make("ham", 60), ["leaver-s-alias"], "proxy")
        rig.filter.forget(make("ham", 2), "leaver")
        rig.filter.maintenance.load_and_save()
        rig.stop()
        with db.writing():
            db.run("INSERT INTO later_by_user VALUES ('leaver')")
            db.run("INSERT INTO later_by_account VALUES ('leaver-s-mailbox')")
            for kind in ("model", "message"):
                db.run(f"INSERT INTO later_by_{kind} SELECT id FROM {kind}s WHERE user = 'leaver'")
        assert sum(before[name] != rows for name, rows in contents(db).items()) > 18
        assert len(set(tmp_path.glob("state/snapshots/*")) - files) == 2

        with Filter.open(tmp_path / "state") as command:
            assert command.users.remove("leaver")
        # The other process still has the models in memory, and saves them as it closes.
        rig.filter.close()
        assert contents(db) == before
    assert set(tmp_path.glob("state/snapshots/*")) == files
    for path in tmp_path.glob("state/mailfilter.db*"):
        assert b"leaver" not in path.read_bytes()


def test_another_process_forgets_the_model_and_a_namesake_starts_afresh(tmp_path):
    with Filter.open(tmp_path) as daemon, Filter.open(tmp_path) as command:
        teach_basics(daemon, user="ann")
        assert daemon.judge(make("spam", 100), "ann").verdict == "spam"
        command.users.remove("ann")
        # Bob's model gets the number that Ann's had.
        command.teach(make("ham", 1), "ham", "bob")
        assert daemon.judge(make("spam", 100), "ann") == command.judge(make("spam", 100), "new")
        daemon.teach(make("spam", 1), "spam", "ann")
        assert [command.users.lessons(user) for user in ("ann", "bob")] == [
            {"spam": 1, "ham": 0},
            {"spam": 0, "ham": 1},
        ]
