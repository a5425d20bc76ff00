"""`status --check` and `doctor`, for what no real daemon can be made to show in a moment."""

import os
import socket
import time

import pytest

from mailfilter import Filter
from mailfilter.daemon import lock_and_status, probes
from mailfilter.store import history
from mailfilter.store.history import Event
from mailfilter.units import DAY
from tests.support.commands import invoke, rows
from tests.support.programs import account_table, free_port

WATCHING = {"state": "watching", "detail": ""}


@pytest.fixture
def publish(site):
    """Stands in for a daemon: it holds the lock, and publishes these accounts."""
    with lock_and_status.sole_daemon(site.state):
        yield lambda accounts, **more: lock_and_status.publish(
            site.state, {"pid": 1, "started": 0, "accounts": accounts} | more
        )


def check(site, status):
    (line,) = invoke(site, "status", "--check", status=status).splitlines()
    return line


def test_every_account_must_work(site, publish):
    site.configure(account_table(1, "me"))
    assert "starting" in check(site, 2)
    for accounts, status, finding in [
        ({"home": WATCHING}, 0, "OK: "),
        ({"home": {"state": "seeding", "detail": ""}}, 0, "OK: "),
        ({"home": {"state": "connecting", "detail": ""}}, 2, "not connected yet"),
        ({"home": {"state": "watching", "detail": "cannot move\nmail"}}, 2, "cannot move mail"),
        ({}, 2, "reload it"),
    ]:
        publish(accounts)
        assert finding in check(site, status)
    publish({"home": WATCHING}, server={"state": "error", "detail": "refused"})
    assert "the master login: refused" in check(site, 2)
    assert "Server:   error: refused" in invoke(site, "status")


def test_a_daemon_that_is_stuck(site, publish):
    publish({})
    os.utime(site.state / "daemon.json", (0, time.time() - 600))
    assert "stuck since" in check(site, 2)
    assert "stuck since" in invoke(site, "status")
    lock_and_status.beat(site.state)
    check(site, 0)


def test_a_listener_that_is_silent_or_gone(site, publish, monkeypatch):
    monkeypatch.setattr(probes, "PROBE_SECONDS", 0.1)
    publish({})
    site.configure('[spamd]\nlisten = "./spamd"')
    monkeypatch.chdir(site.folder)
    with socket.create_server(str(site.folder / "spamd"), family=socket.AF_UNIX):
        assert "does not answer" in check(site, 2)
    assert "does not listen" in check(site, 2)


def test_wrong_settings_or_a_damaged_store_are_one_line_too(site, publish):
    publish({})
    (site.state / "mailfilter.db").write_bytes(b"damaged" * 1000)
    assert "damaged" in check(site, 2)
    site.configure("[metric]")
    assert "did you mean metrics" in check(site, 2)


def test_both_notice_a_model_s_warnings(site, publish):
    publish({})
    now = time.time()
    verdicts = [(now - hours * 3600, "ham") for hours in range(25, 40 * 24)]
    verdicts += [(now - DAY / 2, "spam")] * 30
    with Filter.open(site.state) as filter_, filter_._db.writing():
        history.record(filter_._db, [Event(t, "default", "verdict", 1, v) for t, v in verdicts])
    for shown in (check(site, 1), invoke(site, "doctor", status=1), invoke(site, "status")):
        assert ("learned no wanted mail" in shown, "has jumped" in shown) == (True, True)


def test_two_hundred_users_take_few_lines(site, publish):
    names = [f"user{number}@example.test" for number in range(200)]
    site.configure("".join(account_table(1, name, name=name, user=name) for name in names))
    publish(dict.fromkeys(names, WATCHING))
    assert "200 accounts" in check(site, 0)
    refused = {"state": "error", "detail": "refused the login"}
    publish(dict.fromkeys(names, WATCHING) | dict.fromkeys(names[:150], refused))
    assert check(site, 2).endswith("user4@example.test and 145 more: refused the login")
    assert len(invoke(site, "status").splitlines()) < 210
    assert len(rows(site, "status")[0]["users"]) == 200
    invoke(site, "status", "--check", "--user", names[-1])


def test_doctor_knows_when_the_daemon_should_be_running(site, dovecot):
    account = account_table(dovecot.port, dovecot.new_user())
    site.configure(account)
    site.config.chmod(0o600)
    assert "ok    daemon: it has not been started yet" in invoke(site, "doctor")
    assert "not running" in check(site, 2)
    site.configure(f'[spamd]\nlisten = "127.0.0.1:{free_port()}"')
    assert "FAIL  daemon" in invoke(site, "doctor", status=1)
    site.configure(account)
    invoke(site, "service", "install", "--scope", "user", "--no-start")
    assert "FAIL  daemon" in invoke(site, "doctor", status=1)
