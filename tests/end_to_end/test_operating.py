"""Corrections, health and metrics, beside the real daemon on Dovecot."""

import signal
import subprocess
import time
from datetime import datetime

from demo.mail import make
from demo.server import wait_for
from mailfilter import Filter
from mailfilter.config.load import load_settings
from tests.support.commands import invoke, rows
from tests.support.hop import Hop
from tests.support.person import Person, message_id
from tests.support.programs import account_table, free_port
from tests.support.rig import lesson_of
from tests.support.scraping import PROMTOOL, samples, scrape


def deliver(site, person, raw):
    """Returns the verdict, once any move is done."""
    person.receive(raw)

    def events():
        return {e["event"]: e for e in rows(site, "history") if e["message_id"] == message_id(raw)}

    verdict = wait_for(events, "the verdict")["verdict"]["label"]
    wait_for(lambda: verdict != "spam" or "move" in events(), "the move")
    return verdict


def test_corrections_beside_the_daemon(dovecot, trained):
    site, user = trained, dovecot.new_user()
    site.configure(account_table(dovecot.port, user))
    with Person(dovecot.port, user) as person, Filter.open(site.state) as filter_:
        slips = [person.receive(make("ham", number), days_old=3) for number in range(3)]
        site.start()
        invoke(site, "allow", "Raffle <raffle@village-fete.example>")
        invoke(site, "block", "@seminar-invites.example")
        blocked = make("sly", 1)
        assert [deliver(site, person, raw) for raw in (make("loud", 1), blocked)] == ["ham", "spam"]
        assert "returned 1 message" in invoke(site, "undo", message_id(blocked))
        invoke(site, "block", "--remove", "seminar-invites.example")
        assert deliver(site, person, make("sly", 2)) == "ham"
        spam = make("spam", 100)
        deliver(site, person, spam)

        since = datetime.now().isoformat()
        for raw in slips:
            person.drag(raw, "INBOX", "Junk")
        wait_for(lambda: all(lesson_of(filter_, raw)[0] == "spam" for raw in slips), "the slips")
        invoke(site, "train", "--spam", message_id(make("sly", 2)))
        invoke(site, "block", "pest.example")
        victim = make("sly", 3)
        assert deliver(site, person, victim) == "spam"

        preview = invoke(site, "undo", "--since", since, "--lessons", "--dry-run")
        assert ("spam (user) to ham" in preview, "would return 4" in preview) == (True, True)
        shown = site.run("undo", "--since", since, "--lessons").out
        assert "Took back 4 lessons of default, and restored 3" in shown
        assert "still blocked: pest.example" in shown
        last = rows(site, "history", "--event", "forget")[-1]["id"]
        assert deliver(site, person, make("sly", 4)) == "ham"
        assert [person.places(raw) for raw in (blocked, victim, *slips)] == [["INBOX"]] * 5
        assert person.places(spam) == ["Junk"]
        site.stop()
        assert rows(site, "history", "--event", "lesson")[-1]["id"] == last + 3
        assert filter_.records.summary("default").labels == {"ham": 40, "spam": 40}


def test_health_and_metrics_from_start_to_death(dovecot, trained):
    site, user, port = trained, dovecot.new_user(), free_port()

    def check(status):
        (line,) = invoke(site, "status", "--check", status=status).splitlines()
        return line

    with Hop() as hop, Person(dovecot.port, user) as person:
        settings = (
            f'[metrics]\nlisten = "127.0.0.1:{port}"\n[spamd]\nlisten = "127.0.0.1:{free_port()}"\n'
            f'[proxy]\nlisten = "smtp://127.0.0.1:{free_port()}"\nnext_hop = "{hop.url}"\n'
        ) + account_table(dovecot.port, user, name=None, user="default")
        site.configure(settings)
        site.config.chmod(0o600)
        site.start()
        assert check(0).endswith("1 account, proxy, spamd, metrics, next hop")
        invoke(site, "doctor")

        spam = make("spam", 100, Subject='WON"} 1 secret-subject')
        assert deliver(site, person, spam) == "spam"
        person.drag(spam, "Junk", "INBOX")
        label = rows(site, "status")[0]["accounts"][user]["metrics_label"]
        success = f'mailfilter_account_last_success_timestamp_seconds{{account="{label}"}}'
        for name in ('mailfilter_corrections_total{kind="wrongly_junked"}', success):
            wait_for(lambda name=name: samples(scrape(port))[name], name)
        text = scrape(port)
        found = samples(text)
        assert found['mailfilter_verdicts_total{verdict="spam",via="imap"}'] == 1
        assert found[f'mailfilter_account_state{{account="{label}",state="watching"}}'] == 1
        assert time.time() - found[success] < 60
        assert all(name.startswith("mailfilter_") for name in found)
        assert [word for word in ("@", ".example", "secret-subject") if word in text] == []
        subprocess.run([PROMTOOL, "check", "metrics"], input=text.encode(), check=True)

        hop.replies[b"CONNECT"] = b"421 Going down"
        result = site.run("status", "--check", status=2)
        assert (result.out.startswith("CRITICAL: next hop:"), result.err) == (True, "")
        hop.replies.clear()

        site.configure(
            settings + account_table(dovecot.port, dovecot.new_user(), user="bo", password="wrong")
        )
        site.process.send_signal(signal.SIGHUP)
        with Filter(load_settings(site.config), clock=lambda: time.time() + 600) as later:
            assert "refused the login" in wait_for(lambda: later.health.warnings("bo"))[0]
            assert later.health.warnings("default") == []
        wait_for(lambda: site.published()["accounts"].get("home", {}).get("state") == "error")
        assert "account home, since" in check(2)
        assert samples(scrape(port))['mailfilter_account_up{account="home"}'] == 0

    site.kill()
    site.configure(account_table(dovecot.port, user))
    assert "not running" in check(2)
    assert "FAIL  daemon: the daemon is not running" in invoke(site, "doctor", status=1)
    assert "Traceback" not in site.log
