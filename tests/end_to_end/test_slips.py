"""The real daemon, while the user moves the whole inbox to Junk and back."""

import pytest

from demo.mail import make
from demo.server import wait_for
from mailfilter import Filter
from tests.support.person import SEEN, Person
from tests.support.programs import account_table


@pytest.mark.parametrize("lessons_by_then", [1, 450])
def test_a_slip_leaves_no_lesson_and_spam_is_still_caught(dovecot, site, lessons_by_then):
    user = dovecot.new_user()
    site.configure(account_table(dovecot.port, user))
    with Person(dovecot.port, user) as person, Filter.open(site.state) as store:
        for number in range(450):
            person.receive(make("ham", number), flags=[SEEN, b"Mine"], days_old=10)
        for number in range(40):
            person.receive(make("spam", number), "Junk", days_old=10)
        site.start()
        person.drag_all("INBOX", "Junk")
        wait_for(lambda: store.users.lessons("default")["spam"] >= 40 + lessons_by_then, "lessons")
        person.drag_all("Junk", "INBOX", "KEYWORD Mine")
        person.receive(make("spam", 100), flags=[SEEN])
        spam, ham = person.receive(make("spam", 101)), person.receive(make("ham", 1000))
        wait_for(lambda: len(store.records.outcomes("default", 0)) == 3, "the verdicts")
        model = site.status()["users"]["default"]
        assert (model["sources"], model["recent"]["caught"]) == ({"seed": 490}, 1)
        wait_for(lambda: person.places(spam) == ["Junk"], "the move")
        assert person.places(ham) == ["INBOX"]
        assert "already read" in site.run("history", "--verdict", "spam").out
