"""Invariants over generated histories, on a real server."""

import tempfile
from collections import Counter
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    Bundle,
    RuleBasedStateMachine,
    consumes,
    precondition,
    rule,
    run_state_machine_as_test,
)

from demo.mail import make
from tests.support.doubtful import doubtful, write_to_doubtful_sender
from tests.support.person import SEEN
from tests.support.relay import REFUSALS, ImapRelay
from tests.support.rig import Rig
from tests.support.running import persevere

FOLDERS = ["INBOX", "Junk", "Archive", "Unsure", "Trash"]
SETTINGS = {"unsure_folder": "Unsure"}


class Mailbox(RuleBasedStateMachine):
    messages = Bundle("messages")

    def __init__(self, server):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.rig = Rig(server, Path(self.folder.name), **SETTINGS).seed(25)
        for number in range(25, 55):
            self.rig.receive(make("ham", number), flags=[SEEN], days_old=10)
        write_to_doubtful_sender(self.rig)
        self.rig.sync()
        self.settings = SETTINGS
        self.alive = Counter(raw for folder in FOLDERS for raw in self.rig.contents(folder))
        self.last_word = {}
        self.in_junk = {}
        self.unobserved = set()
        self.copied = set()

    def teardown(self):
        try:
            self.daemon_catches_up()
        finally:
            self.rig.__exit__()
            self.folder.cleanup()

    @rule(fault=st.sampled_from(list(REFUSALS)), after=st.integers(0, 60))
    def server_throttles(self, fault, after):
        with ImapRelay(self.rig.server.port) as relay:
            relay.arm(fault, after)
            self.rig.configure(port=relay.port, **self.settings)
            persevere(self.rig)
        self.daemon_restarts()

    @rule(
        target=messages,
        kind=st.sampled_from(["ham", "spam", "sly", "loud"]),
        folder=st.sampled_from(FOLDERS[:4]),
    )
    def mail_arrives(self, kind, folder):
        raw = self.rig.receive(make(kind, 100 + len(self.alive)), folder)
        self.alive[raw] += 1
        self.unobserved.add(raw)
        return raw

    @rule(target=messages)
    def doubtful_mail_arrives(self):
        raw = self.rig.receive(doubtful(100 + len(self.alive)))
        self.alive[raw] += 1
        self.unobserved.add(raw)
        return raw

    @rule(
        raw=messages,
        to=st.sampled_from(FOLDERS),
        how=st.sampled_from(["move", "copy", "copy without expunge"]),
    )
    def user_moves(self, raw, to, how):
        # IMAP keeps no record of a place that a message has already left, so the daemon sees
        # each message between two of its moves. Moves of different messages overlap freely.
        if raw in self.copied:
            return
        if raw in self.unobserved:
            self.daemon_catches_up()
        (place,) = self.rig.places(raw)
        if place == to:
            return
        self.rig.drag(raw, place, to, how)
        self.unobserved.add(raw)
        was_junk = place == "Junk" or (place == "Trash" and self.in_junk.get(raw))
        self.in_junk[raw] = to == "Junk" or (to == "Trash" and was_junk)
        if to == "Junk":
            self.last_word[raw] = "spam"
        elif (was_junk or place == "Unsure") and to != "Trash":
            self.last_word[raw] = "ham"

    @rule(raw=messages, to=st.sampled_from(["INBOX", "Archive"]))
    def user_copies(self, raw, to):
        """It teaches nothing, even out of Junk, and nor does deleting either copy later."""
        self.daemon_catches_up()
        place, *others = self.rig.places(raw)
        if not others and place not in (to, "Trash"):
            self.rig.copy(raw, place, to)
            self.alive[raw] += 1
            self.copied.add(raw)
            self.daemon_catches_up()
            self.rig.wait(days=0.01)

    @precondition(lambda self: not self.copied)
    @rule(daemon_restarts=st.booleans())
    def user_junks_the_whole_inbox_and_takes_it_back(self, daemon_restarts):
        rig = self.rig
        self.daemon_catches_up()
        rig.wait(days=4).select("Junk")
        before, first = rig.ledger(), max(rig.client.search(), default=0) + 1
        rig.drag_all("INBOX", "Junk", "UNDELETED")
        rig.sync()
        if daemon_restarts:
            self.daemon_restarts()
        rig.drag_all("Junk", "INBOX", ["UID", f"{first}:*"])
        assert rig.sync().ledger()[0] == before[0]

    @rule(name=st.sampled_from(["home", "work"]), daemon_runs=st.booleans(), dates=st.booleans())
    def account_goes_to_a_new_server(self, name, daemon_runs, dates):
        rig = self.rig
        self.daemon_catches_up()
        self.settings = SETTINGS | {"name": name}
        places = {folder: rig.count(folder) for folder in FOLDERS}
        everything = rig.change_server(**self.settings)
        rig.client.create_folder("Unsure")
        if daemon_runs:
            rig.sync()
        rig.upload(everything, keep_dates=dates)
        self.daemon_catches_up()
        assert {folder: rig.count(folder) for folder in FOLDERS} == places

    @rule(name=st.sampled_from(["home", "work"]))
    def account_is_renamed(self, name):
        self.settings = SETTINGS | {"name": name}
        self.daemon_restarts()

    @rule(raw=messages)
    def user_reads(self, raw):
        self.rig.mark(raw, SEEN, folder=self.rig.places(raw)[0])

    @rule(raw=consumes(messages))
    def user_deletes(self, raw):
        self.daemon_catches_up()
        self.rig.delete(raw, self.rig.places(raw)[0])
        self.alive[raw] -= 1

    @rule()
    def daemon_restarts(self):
        self.rig.configure(**self.settings)

    @rule()
    def daemon_takes_one_step(self):
        self.rig.connect().look()

    @rule()
    def days_pass(self):
        self.daemon_catches_up()
        self.rig.wait(days=2)

    @rule()
    def daemon_catches_up(self):
        self.rig.sync()
        self.unobserved.clear()
        held = {folder: self.rig.contents(folder) for folder in FOLDERS}
        assert Counter(raw for folder in FOLDERS for raw in held[folder]) == +self.alive
        for raw in self.alive:
            lesson = self.rig.lesson(raw)
            assert (lesson[0] if lesson and lesson[1] == "user" else None) == self.last_word.get(
                raw
            )
            assert not (self.last_word.get(raw) == "ham" and raw in held["Junk"])


def test_no_mail_is_lost_rescues_are_final_and_lessons_follow_the_last_move(server, scale):
    limits = settings(max_examples=scale(5, 150), stateful_step_count=30)
    run_state_machine_as_test(lambda: Mailbox(server), settings=limits)
