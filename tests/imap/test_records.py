"""What the watcher remembers of a message."""

from hypothesis import given, settings
from hypothesis import strategies as st

from mailfilter.config.settings import Account
from mailfilter.message.folders import Role
from mailfilter.store.database import Database
from mailfilter.store.mailboxes import MailboxRecords
from mailfilter.tracking import Copy, Intent, Tracked

FOLDERS, FEW = st.sampled_from(["INBOX", "Junk"]), st.integers(0, 2)
COPIES = st.lists(
    st.builds(Copy, FOLDERS, FEW, FEW, st.sampled_from(Intent)), unique_by=lambda copy: copy[:2]
)
STATES = st.builds(
    Tracked,
    st.just("identity"),
    FOLDERS,
    st.sampled_from(Role),
    st.just("delivery"),
    FEW,
    FEW,
    open=st.booleans(),
    filed_in=st.sampled_from(["", "Junk"]),
    copies=COPIES.map(sorted).map(tuple),
    **dict.fromkeys(["touched", "copied_out", "moved"], FEW),
    **dict.fromkeys(["evidence", "inbox_uid"], FEW),
    awaited=FOLDERS,
)


@settings(max_examples=20)
@given(st.lists(STATES, min_size=2, max_size=6))
def test_each_state_is_read_back_and_saving_it_again_writes_nothing(states):
    db = Database(None)
    records = MailboxRecords(db, Account("host", "login", "name"))
    with db.writing():
        for state in states:
            records.save([state])
            assert records.load(["identity"]) == {"identity": state}
            changes = db.connection.total_changes
            records.save([state])
            assert db.connection.total_changes == changes
    db.close()
