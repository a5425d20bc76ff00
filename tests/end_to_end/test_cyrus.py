"""The real daemon on Cyrus, which Fastmail's server descends from."""

import pytest

from demo.mail import make
from demo.server import wait_for
from tests.support.cyrus import Cyrus
from tests.support.person import SEEN, Person
from tests.support.programs import account_table


@pytest.mark.parametrize("prefix", ["", "INBOX."])
def test_the_main_story_on_cyrus(site, prefix):
    junk, archive = f"{prefix}Junk", f"{prefix}Archive"
    with (
        Cyrus(under_inbox=bool(prefix)) as server,
        Person(server.port, server.new_user()) as person,
    ):
        for folder in (junk, archive, f"{prefix}Trash"):
            person.client.create_folder(folder)
        for number in range(40):
            person.receive(make("ham", number), flags=[SEEN], days_old=10)
            person.receive(make("spam", number), junk, days_old=10)
        site.configure(account_table(server.port, person.username))
        site.config.chmod(0o600)
        assert "ok    account" in site.run("doctor").out
        assert site.start().held() == (40, 40)

        def wait_for_moves(count):
            wait_for(lambda: len(site.json("history", "--event", "move")) == count, "the move")

        missed, junked = person.receive(make("sly", 1)), person.receive(make("loud", 1))
        wait_for_moves(1)
        assert (person.places(missed), person.places(junked)) == (["INBOX"], [junk])
        assert person.flags(junked, junk) == person.flags(missed) == set()
        person.drag(missed, "INBOX", junk)
        person.drag(junked, junk, archive)
        wait_for(lambda: site.held() == (41, 41), "both lessons")

        site.stop()
        wanted, next_one = person.receive(make("loud", 2)), person.receive(make("sly", 2))
        person.drag(junked, archive, "INBOX")
        site.start()
        wait_for_moves(2)
        places = [person.places(raw) for raw in (junked, wanted, next_one)]
        assert (places, site.held()) == ([["INBOX"], ["INBOX"], [junk]], (41, 41))
        site.stop()
        assert "error" not in site.log.lower()
