"""One daemon with every part turned on, for a user whom [server] finds."""

import signal

from demo.mail import make
from demo.server import wait_for
from tests.support.mail_server import MailServer, deliver
from tests.support.milter_client import MilterClient, inserted
from tests.support.person import SEEN, Person
from tests.support.programs import free_port
from tests.support.scraping import scrape


def test_a_server_s_user_is_judged_counted_told_and_can_correct(site):
    with MailServer() as server, Person(server.port, user := server.new_user()) as person:
        (proxy, port), milter, metrics = server.proxy_table(), free_port(), free_port()
        site.configure(
            f'{proxy}{server.table(digest=True)}[milter]\nlisten = "127.0.0.1:{milter}"\n'
            f'[metrics]\nlisten = "127.0.0.1:{metrics}"\n'
            f'[spamd]\nlisten = "127.0.0.1:{free_port()}"\nallowed_networks = ["192.0.2.0/24"]\n'
        )
        for number in range(40):
            person.receive(make("ham", number), flags=[SEEN], days_old=10)
            person.receive(make("spam", number), "Junk", days_old=10)
        site.start()
        with MilterClient(milter) as client:
            client.submit(make("ham", 100), [user])
        wait_for(lambda: user in site.published()["accounts"], "the user")
        site.wait_until("watching")
        with MilterClient(milter) as client:
            assert inserted(client.submit(make("spam", 100), [user]))["X-Spam-Flag"] == "YES"

        spam = deliver(port, make("spam", 101, Subject="Cash prize for you"), user)
        assert person.places(spam) == ["Junk"]
        wait_for(lambda: "put a digest" in site.run("digest").out, "the digest")
        assert b"Cash prize for you" in person.contents("INBOX")[-1]

        wait_for(lambda: "returned 1 message" in site.run("undo", "--since", "1h").out, "undo")
        assert person.places(spam) == ["INBOX"]

        alias = f"alias-{user}"
        deliver(port, make("ham", 101), alias)
        wait_for(lambda: alias in site.json("users")[0]["addresses"], "the alias")
        assert "another address" in site.run("users", "remove", alias, "--yes", status=1).err

        site.process.send_signal(signal.SIGHUP)
        wait_for(lambda: "reloaded" in site.log, "the reload")
        wait_for(lambda: site.run("status", "--check", status=None).returncode == 0, "health")
        assert "1 account, proxy, spamd, milter, metrics" in site.run("status", "--check").out
        assert "no user zed" in site.run("block", "a@b.example", "--user", "zed", status=1).err
        assert user in site.run("block", "a@b.example", "--user", user.partition("@")[0]).out
        site.run("allow", "pest@prizes.example", "--user", alias)
        allowed = deliver(port, make("spam", 102, From="pest@prizes.example"), user)
        assert person.places(allowed) == ["INBOX"]
        counted = scrape(metrics)
        assert ("mailfilter_verdicts_total" in counted, "example.test" in counted) == (True, False)
        site.stop()
        site.run("status", "--check", status=2)
