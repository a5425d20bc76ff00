"""The digest and the unsure folder, through the real commands and daemon."""

import tomllib

from demo.mail import make
from demo.server import wait_for
from mailfilter import Filter
from tests.imap.test_review_mail import digests, listed
from tests.support.commands import rows
from tests.support.doubtful import doubtful, write_to_doubtful_sender
from tests.support.person import Person
from tests.support.programs import account_table, free_port
from tests.support.rig import teach_basics


def test_each_account_gets_its_own_and_a_drag_corrects(trained, dovecot):
    site = trained
    with Filter.open(site.state) as filter_:
        teach_basics(filter_, user="ann")
    assert "needs an IMAP account" in site.run("digest", status=1).err
    with (
        Person(dovecot.port, dovecot.new_user()) as home,
        Person(dovecot.port, dovecot.new_user()) as work,
        Person(dovecot.port, dovecot.new_user()) as ann,
    ):
        accounts = (
            account_table(dovecot.port, home.username, user="default", unsure_folder="Unsure")
            + account_table(dovecot.port, work.username, name="work", user="default")
            + account_table(dovecot.port, ann.username, name="ann", user="ann")
        )
        site.configure(accounts)
        write_to_doubtful_sender(home)
        site.start()
        odd = home.receive(doubtful(100, Subject="Odd"))
        for number, person in enumerate((home, work, ann)):
            person.receive(make("spam", 101 + number, Subject=f"Claim your cash Prize {number}"))
        wait_for(lambda: len(rows(site, "history", "--event", "move")) == 4, "the moves")
        assert "home: put a digest of 2 messages in the inbox." in site.run("digest").out
        assert [list(map(listed, digests(person))) for person in (home, work, ann)] == [
            [["Prize 0", "Odd"]],
            [["Prize 1"]],
            [["Prize 2"]],
        ]
        page = site.run("report", "-").out
        assert [words in page for words in ("Odd", "Prize 1", "Prize 2")] == [True, True, False]

        (digest,) = digests(home)
        home.drag(digest, "INBOX", "Junk")
        home.drag(odd, "Unsure", "INBOX")
        wait_for(lambda: site.held() == (40, 41))
        site.stop()
        assert "never learned" in site.run("train", "--spam", "-", stdin=digest).err
        assert site.held() == (40, 41)

    site.configure(accounts.replace(f"port = {dovecot.port}", f"port = {free_port()}", 1))
    result = site.run("digest", status=1)
    assert "home: " in result.err
    assert result.out == "work: nothing new to review.\nann: nothing new to review.\n"


def test_init_turns_it_on_unless_declined(site, dovecot):
    for options in ([], ["--no-digest"]):
        site.run(
            *("init", "--yes", "--host", "127.0.0.1", "--port", dovecot.port, "--security", "none"),
            *("--address", dovecot.new_user(), "--password-file", "-", *options),
            stdin=b"secret\n",
        )
    accounts = tomllib.loads(site.config.read_text())["account"]
    assert [account.get("digest") for account in accounts] == [True, None]
