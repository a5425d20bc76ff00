import os
import smtplib
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from demo.mail import make
from demo.server import wait_for
from mailfilter import Filter
from tests.support.person import Person
from tests.support.postfix import Postfix
from tests.support.programs import SERVICE, account_table, program
from tests.support.rig import teach_basics


@pytest.mark.parametrize("place", ["lmtp", "after-queue", "before-queue"])
def test_the_whole_loop(root, dovecot, trained, place):
    user = dovecot.new_user()
    with Postfix(place, dovecot) as postfix, Person(dovecot.port, user) as person:
        trained.configure(
            postfix.proxy_settings + account_table(dovecot.port, user, action="watch")
        )
        trained.start()

        def deliver(raw, **options):
            postfix.send(raw, user, **options)
            return wait_for(lambda: person.places(raw), "delivery")

        junked = make("loud", 1)
        assert deliver(junked) == ["Junk"]
        assert b"X-Spam-Flag: YES" in person.contents("Junk")[0]
        wait_for(lambda: tracked(trained), "the daemon to see it in Junk")
        person.drag(junked, "Junk", "INBOX")
        wait_for(lambda: trained.held() == (40, 41), "the lesson")
        assert deliver(make("loud", 2, From="other@village-fete.example")) == ["INBOX"]

        # Postfix itself bounces SMTPUTF8 mail when it is the one that speaks to Dovecot 2.3.
        utf8 = ["SMTPUTF8"] * (place == "lmtp")
        options = {
            "mail_options": [*utf8, "BODY=8BITMIME", "RET=HDRS"],
            "rcpt_options": ["NOTIFY=FAILURE"],
        }
        assert deliver(
            make("ham", 100, Subject="Grüße", X_Spam_Flag="YES"), sender="", **options
        ) == ["INBOX"]
        assert "status=bounced" not in postfix.log
        trained.stop()


def tracked(site):
    with closing(sqlite3.connect(site.state / "mailfilter.db")) as store:
        return store.execute("SELECT count(*) FROM tracked").fetchone()[0]


@pytest.mark.parametrize(("place", "refused"), [("before-queue", True), ("after-queue", False)])
def test_spam_is_rejected_only_before_the_queue(root, dovecot, trained, place, refused):
    user = dovecot.new_user()
    with Postfix(place, dovecot) as postfix, Person(dovecot.port, user) as person:
        trained.configure(postfix.proxy_settings + "reject_score = 8")
        with Filter.open(trained.state) as filter_:
            teach_basics(filter_, 300)
        trained.start()
        if refused:
            with pytest.raises(smtplib.SMTPDataError, match="550"):
                postfix.send(make("spam", 1000), user)
        else:
            postfix.send(make("spam", 1000), user)
            assert wait_for(lambda: person.count("Junk")) == 1


def test_the_procmail_snippet_files_spam(trained, tmp_path):
    path = f"{Path(sys.executable).parent}:{os.defpath}"
    recipe = tmp_path / "procmailrc"
    recipe.write_text(
        f"SHELL=/bin/sh\nPATH={path}\nMAILFILTER_CONFIG={trained.config}\nMAILDIR={tmp_path}\nDEFAULT=inbox/\n"
        + (SERVICE / "procmailrc").read_text()
    )
    for kind in ("ham", "spam"):
        raw = make(kind, 100).replace(b"\r\n", b"\n")
        subprocess.run([program("procmail"), "-m", recipe], input=raw, check=True)
    (junked,), (kept,) = (list(tmp_path.glob(f"{folder}/new/*")) for folder in (".Junk", "inbox"))
    assert b"<spam.100@" in junked.read_bytes()
    assert kept.read_bytes().startswith(b"X-Spam-Status: No")
