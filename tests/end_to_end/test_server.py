"""[server] and the commands for users and passwords, with the real daemon."""

import gc
import os
import re
import smtplib
import subprocess
import tempfile
import threading
import weakref

import pytest

from demo.mail import make
from demo.server import is_listening, wait_for
from mailfilter import Filter
from mailfilter.config.load import load_settings
from mailfilter.daemon.workers import Workers
from mailfilter.errors import ConfigError
from mailfilter.filter.learner import Learner
from tests.support.commands import invoke
from tests.support.dovecot import version
from tests.support.mail_server import MASTER, MASTER_PASSWORD, MailServer, deliver
from tests.support.person import SEEN, Person
from tests.support.postfix import Postfix
from tests.support.programs import Installation, account_table, free_port, program
from tests.support.rig import teach_basics


@pytest.fixture(scope="module")
def mail_server():
    with MailServer() as server:
        yield server


@pytest.fixture
def public_site():
    """Others can enter its folder, as they can /etc."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, Installation(folder) as site:
        os.chmod(folder, 0o755)
        site.config.chmod(0o644)
        yield site


def test_a_user_from_their_first_message_to_their_removal(root, mail_server, site):
    user = mail_server.new_user()
    with Postfix("lmtp", mail_server) as postfix, Person(mail_server.port, user) as person:
        site.configure(postfix.proxy_settings + mail_server.table())
        for number in range(40):
            person.receive(make("ham", number), flags=[SEEN], days_old=10)
            person.receive(make("spam", number), "Junk", days_old=10)
        site.start()

        def send(raw, recipient=user):
            postfix.send(raw, recipient)
            return wait_for(lambda: person.places(raw), "delivery")

        def state():
            return site.published()["accounts"].get(user, {}).get("state")

        send(first := make("spam", 99), user.upper())
        wait_for(lambda: state() == "watching", "the user")
        assert person.places(first) == ["Junk"]
        assert send(make("spam", 100)) == ["Junk"]
        missed = make("sly", 1)
        assert send(missed) == ["INBOX"]
        person.drag(missed, "INBOX", "Junk")
        wait_for(lambda: site.json("users")[0]["spam"] == 41, "the lesson")
        status = site.status()
        assert (status["accounts"][user]["state"], status["users"][user]["ham"]) == ("watching", 40)
        assert f"ok    server: for {user}, logged in" in site.run("doctor", status=None).out

        site.run("users", "remove", user, stdin=b"n\n", status=1)
        site.run("users", "remove", user.title(), "--yes")
        assert site.json("users") == []
        send(make("ham", 101))
        wait_for(lambda: [one["ham"] for one in site.json("users")] == [40], "a fresh start")
        assert site.json("history", "--event", "verdict")[0]["message_id"].startswith("<ham.101")
        site.stop()


def test_init_prints_what_makes_dovecot_take_the_master_login(mail_server, site):
    site.config.unlink()
    out = site.run("init", "--server", "--port", mail_server.port).out
    settings = load_settings(site.config)
    assert (settings.server.security, settings.proxy.next_hop.protocol) == ("none", "lmtp")
    assert settings.server.password_file.stat().st_mode & 0o777 == 0o600
    assert settings.server.password_file.read_text().strip() not in out
    lines = re.search(rf"(?s)Dovecot {version()}:\n\n(.*?)\n\n", out)[1]
    for expected in ("master = yes", "auto = subscribe", "mailfilter.sieve"):
        assert out.count(expected) >= 2
        assert expected in lines

    user = mail_server.new_user()
    doctor = ("doctor", "--address", f" {user.title()}")
    assert "skip  server: the master login has not been tried" in invoke(site, "doctor", status=1)
    assert "FAIL  server: 127.0.0.1 refused the login" in invoke(site, *doctor, status=1)

    steps = "\n".join(line for line in out.splitlines() if re.match(r" +(p=|echo )", line))
    doveadm = f"{program('doveadm')} -c {mail_server.folder}/dovecot.conf"
    steps = steps.replace("/etc/dovecot", str(mail_server.folder)).replace("doveadm", doveadm)
    subprocess.run(["sh", "-ec", steps], check=True, start_new_session=True)
    wait_for(lambda: f"ok    server: for {user}" in invoke(site, *doctor, status=1), "the login")
    assert "already" in site.run("init", "--server", status=1).err


def test_init_tries_a_master_login_and_finds_out_that_logins_have_no_domain(mail_server, site):
    site.configure(f'[spamd]\nlisten = "127.0.0.1:{free_port()}"\n')
    init = ("init", "--yes", "--master-user", MASTER, "--port", mail_server.port)
    assert "--domain" in site.run(*init, status=2).err
    trial = ("--address", "System1@example.test", "--password-file", "-")
    out = site.run(*init, *trial, stdin=MASTER_PASSWORD.encode()).out
    assert "auth_username_format" in out
    settings = load_settings(site.config)
    assert (settings.server.strip_domain, settings.server.domains) == (True, ("example.test",))
    assert settings.proxy is None


def test_doctor_finds_that_system_users_mail_would_bounce_and_init_s_lines_mend_that(site):
    with MailServer() as server:
        doctor = ("doctor", "--address", "system1@example.test")
        site.configure(server.table() + server.proxy_table()[0])
        found = invoke(site, *doctor, status=1)
        assert re.search("FAIL  server: .* set strip_domain", found)
        assert re.search("FAIL  next hop: .* would bounce", found)

        site.configure("")
        init = ("init", "--server", "--yes", "--system-users")
        invoke(site, *init, status=2)
        out = invoke(site, *init, "--domain", "example.test")
        assert ("mailbox_transport" in out, "virtual_transport" in out) == (True, False)
        assert load_settings(site.config).server.strip_domain
        lines = re.search(rf"(?s)Dovecot {version()}:\n\n(.*?)\n\n", out)[1]
        server.stop()
        with (server.folder / "dovecot.conf").open("a") as config:
            config.write(lines[lines.rindex("protocol lmtp") :] + "\n")
        server.start()
        site.configure(
            server.table(strip_domain=True, domains=["example.test"]) + server.proxy_table()[0]
        )
        found = invoke(site, *doctor, status=1)
        assert re.search("(?s)ok    server: .*ok    next hop: .* takes mail for system1@", found)
        assert server.doveadm("mailbox", "status", "-u", "system1", "messages", "INBOX").endswith(
            "=0\n"
        )


def test_the_daemon_closes_its_own_settings_if_others_can_read_a_password(dovecot, public_site):
    public_site.configure(account_table(dovecot.port, dovecot.new_user()))
    public_site.start().stop()
    assert public_site.config.stat().st_mode & 0o777 == 0o600
    assert "now private" in public_site.log


def test_such_a_password_in_another_s_file_stops_it_until_it_is_moved(root, dovecot, public_site):
    site = public_site
    os.chown(site.config, 65534, -1)
    site.configure(account_table(dovecot.port, dovecot.new_user(), password="hunter2"))
    error = site.run("run", status=1).err
    assert ("mailfilter password home" in error, "hunter2" in error) == (True, False)
    before = site.config.read_text()
    assert "refused the login" in site.run("password", stdin=b"wrong\n", status=1).err
    assert (site.config.read_text(), list(site.folder.glob("*.secret"))) == (before, [])
    site.run("password", "home", stdin=b"secret\r\n")
    assert "hunter2" not in site.config.read_text()
    site.start().stop()
    assert "choose from home" in site.run("password", "hmoe", status=1).err


def test_init_moves_such_a_password_to_a_file_that_the_unit_loads(dovecot, public_site):
    site = public_site
    site.configure(account_table(dovecot.port, dovecot.new_user()))
    site.run("init", "--server", "--yes")
    assert 'password = "' not in site.config.read_text()
    assert load_settings(site.config).account[0].password_file.read_text() == "secret\n"
    site.run("service", "install", "--scope", "system", "--unit-dir", site.folder, "--no-start")
    assert (site.folder / "mailfilter.service").read_text().count("\nLoadCredential=") == 2


def test_a_mistyped_user_is_pointed_out_and_one_with_an_account_is_not_removed(site):
    site.configure(account_table(1, "me", user="annette"))
    assert "did you mean annette?" in site.run("history", "--user", "anette", status=1).err
    assert "did you mean annette?" in site.run("users", "remove", "Annette", status=1).err
    assert "account home" in site.run("users", "remove", "annette", "--yes", status=1).err
    taught = site.run("train", "--user", "anette", "--spam", "-", stdin=make("spam", 1))
    assert "did you mean annette?" in taught.err
    rows = [" ".join(line.split()) for line in site.run("users").out.splitlines()[1:]]
    assert rows == ["anette 1 0 -", "annette 0 0 home, me"]


@pytest.fixture
def workers(mail_server, site):
    proxy, site.port = mail_server.proxy_table()
    site.tables = f'[spamd]\nlisten = "127.0.0.1:{free_port()}"\n{proxy}'
    site.configure(site.tables)
    with Filter.open(site.state) as filter_:
        teach_basics(filter_)
    running = Workers(load_settings(site.config), lambda: None)
    yield running
    running.stop()


def test_the_start_waits_for_no_model(trained, monkeypatch):
    loaded_by, refresh = set(), Learner.refresh

    def noted(self, **options):
        loaded_by.add(threading.current_thread())
        refresh(self, **options)

    monkeypatch.setattr(Learner, "refresh", noted)
    trained.configure(f'[spamd]\nlisten = "127.0.0.1:{free_port()}"')
    running = Workers(load_settings(trained.config), lambda: None)
    try:
        assert threading.current_thread() not in loaded_by
    finally:
        running.stop()


def test_a_reload_keeps_connections_and_lets_the_old_models_go(mail_server, site, workers):
    user = mail_server.new_user()
    with (
        smtplib.LMTP("127.0.0.1", site.port, "client.example") as client,
        Person(mail_server.port, user) as person,
    ):
        client.sendmail("sender@example.org", user, make("spam", 100))
        client.mail("sender@example.org")
        client.rcpt(user)
        old = weakref.ref(workers._filter._models.of("default"))
        site.configure(f"{site.tables}tag_subject = true")
        gc.disable()
        try:
            workers.reload(load_settings(site.config))
            assert old() is None
        finally:
            gc.enable()
        assert client.data(make("spam", 101))[0] == 250
        deliver(site.port, make("spam", 102), user)
        assert [b"[SPAM]" in raw for raw in person.contents("Junk")] == [False, False, True]


def test_a_reload_that_cannot_listen_leaves_every_port_open(site, workers):
    spamd, first = workers.settings.spamd.listen.port, free_port()
    with smtplib.LMTP("127.0.0.1", site.port, "client.example") as client:
        moved = site.tables.replace(f":{site.port}", f":{first}")
        site.configure(moved.replace(f"127.0.0.1:{spamd}", "/no/such/folder/socket"))
        with pytest.raises(ConfigError, match="cannot listen"):
            workers.reload(load_settings(site.config))
        assert client.noop()[0] == 250
    assert (is_listening(spamd), is_listening(first)) == (True, False)
    site.configure(site.tables.replace(f"127.0.0.1:{spamd}", f"127.0.0.2:{spamd}"))
    workers.reload(load_settings(site.config))
    assert (is_listening(spamd), is_listening(site.port)) == (False, True)
