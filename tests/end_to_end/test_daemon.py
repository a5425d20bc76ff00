"""The real daemon, as a process."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from demo.mail import make
from demo.server import is_listening, wait_for
from mailfilter.config.load import load_settings
from mailfilter.daemon import supervisor
from mailfilter.daemon.workers import HUNG_SECONDS
from mailfilter.filter import Filter, Search
from mailfilter.imap import session
from tests.support.dovecot import Dovecot
from tests.support.person import Person
from tests.support.programs import PROJECT, account_table, free_port


def test_the_main_story_on_dovecot(server, trained):
    user = server.new_user()
    trained.configure(account_table(server.port, user))
    with Person(server.port, user) as person, Filter.open(trained.state) as store:
        moves = partial(store.records.history, Search(event="move"))
        trained.start()
        missed, junked = person.receive(make("sly", 1)), person.receive(make("loud", 1))
        wait_for(moves, "the move")
        assert (person.places(missed), person.places(junked)) == (["INBOX"], ["Junk"])
        person.drag(missed, "INBOX", "Junk")
        person.drag(junked, "Junk", "Archive")
        wait_for(lambda: store.users.lessons("default") == {"spam": 41, "ham": 41}, "both lessons")
        wanted, next_one = person.receive(make("loud", 2)), person.receive(make("sly", 2))
        wait_for(lambda: len(moves()) == 2, "the next one")
        assert (len(trained.json("history", "--event", "move")), trained.held()) == (2, (41, 41))
        assert (person.places(wanted), person.places(next_one)) == (["INBOX"], ["Junk"])

        connections = server.doveadm("-f", "flow", "who", "-1", user).count("imap")
        assert connections == 1 + 3
        status = trained.status()
        assert (status["daemon"]["running"], status["accounts"]["home"]["state"]) == (
            True,
            "watching",
        )
        recent = status["users"]["default"]["recent"]
        assert (recent["caught"], recent["missed"], recent["wrongly_junked"]) == (1, 1, 1)
        assert "returned 1 message" in trained.run("undo", "--since", "1h").out
        assert person.places(next_one) == ["INBOX"]
    trained.stop()
    assert trained.status()["accounts"]["home"]["state"] == "stopped"


def test_the_main_story_on_pymap():
    result = subprocess.run(
        [sys.executable, "-m", "demo"], cwd=PROJECT, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("-> Junk") == 2


def test_the_daemon_sees_the_command_s_lessons_at_once(dovecot, trained):
    user = dovecot.new_user()
    trained.configure(account_table(dovecot.port, user))
    trained.start().run("train", "--spam", "-", stdin=make("sly", 1))
    with Person(dovecot.port, user) as person:
        person.receive(make("sly", 2))
        assert wait_for(lambda: person.count("Junk")) == 1


@pytest.mark.parametrize("security", ["tls", "starttls"])
def test_tls_is_verified(dovecot, site, security):
    port = dovecot.tls_port if security == "tls" else dovecot.port
    site.configure(account_table(port, dovecot.new_user(), security=security))
    site.launch()
    assert "is not trusted" in site.wait_until("error")["accounts"]["home"]["detail"]
    site.stop()
    site.configure(
        account_table(port, dovecot.new_user(), security=security, ca_file=str(dovecot.certificate))
    )
    site.start().stop()
    assert site.log.count("is not trusted") == 1


def test_a_wrong_password_is_one_clear_message_and_other_accounts_carry_on(dovecot, site):
    wrong = account_table(
        dovecot.port, dovecot.new_user(), name="bad", user="a", password="hunter2"
    )
    site.configure(wrong + account_table(dovecot.port, dovecot.new_user(), user="b"))
    site.launch()
    wait_for(
        lambda: [a["state"] for a in site.status()["accounts"].values()] == ["error", "watching"]
    )
    shown = site.run("status").out
    site.stop()
    assert "refused the login" in shown
    assert site.log.count("refused the login") == 1
    assert "hunter2" not in site.log + shown


@pytest.mark.parametrize("source", ["file", "command", "credential"])
def test_a_password_with_accents_spaces_and_a_windows_line_end(dovecot, site, source):
    secret = site.folder / "home.password"
    secret.write_bytes("\ufeff pä ss wörd \r\n".encode())
    keys = {
        "file": {"password_file": "home.password"},
        "command": {"password_command": f"cat {secret}"},
    }
    site.configure(
        account_table(dovecot.port, "accent@example.test", password=None, **keys.get(source, {}))
    )
    credentials = {"CREDENTIALS_DIRECTORY": str(site.folder)} if source == "credential" else {}
    site.start(env=os.environ | credentials).stop()


@pytest.mark.parametrize("mechanism", ["xoauth2", "oauthbearer"])
def test_oauth2_asks_for_a_token_at_each_connect(site, mechanism):
    valid = set()

    class Introspection(BaseHTTPRequestHandler):
        def do_GET(self):
            active = self.path.rpartition("=")[2] in valid
            body = json.dumps({"active": active, "email": "oauth@example.test"}).encode()
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))

    with HTTPServer(("127.0.0.1", 0), Introspection) as provider:
        threading.Thread(target=provider.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{provider.server_port}/?token="
        server = Dovecot(mechanisms=mechanism, token_url=url)
        token = site.folder / "token"
        site.configure(
            account_table(
                server.port,
                "oauth@example.test",
                password=None,
                oauth2_token_command=f"cat {token}",
            )
        )
        with server:
            token.write_text("expired-token\n")
            refused = site.run("doctor", status=1).out
            assert "refused the login" in refused
            for value in ("first-token", "second-token"):
                token.write_text(value)
                valid = {value}
                if site.process:
                    server.stop()
                    site.wait_until("error")
                    server.start()
                    site.wait_until("watching")
                else:
                    site.start()
        provider.shutdown()
    assert "-token" not in site.log + refused


@pytest.fixture
def systemd(tmp_path, monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        name = f"mailfilter-test-{os.getpid()}"
        listener.bind(f"\0{name}")
        listener.settimeout(20)
        monkeypatch.setenv("NOTIFY_SOCKET", f"@{name}")
        yield listener


def test_systemd_hears_ready_watchdog_and_stopping(site, systemd):
    port = free_port()
    site.configure(f'[spamd]\nlisten = "127.0.0.1:{port}"')
    site.launch(env=os.environ | {"WATCHDOG_USEC": "300000"})
    assert systemd.recv(200).startswith(b"READY=1")
    assert is_listening(port)
    assert [systemd.recv(200) for _ in range(3)] == [b"WATCHDOG=1"] * 3
    site.process.terminate()
    wait_for(lambda: systemd.recv(200) == b"STOPPING=1")
    assert site.process.wait(20) == 0


def test_the_watchdog_starves_when_a_worker_hangs(dovecot, site, systemd, monkeypatch):
    stuck, released = threading.Event(), threading.Event()
    monkeypatch.setattr(
        session.Session, "list_folders", lambda _: (stuck.set(), released.wait(), [])[2]
    )
    site.configure(account_table(dovecot.port, dovecot.new_user()))
    workers = supervisor.Workers(load_settings(site.config), lambda: None)
    try:
        assert stuck.wait(20)
        supervisor.feed_watchdog(workers)
        assert systemd.recv(200) == b"WATCHDOG=1"
        workers.watchers[0].last_beat -= HUNG_SECONDS
        supervisor.feed_watchdog(workers)
        systemd.setblocking(False)
        with pytest.raises(BlockingIOError):
            systemd.recv(200)
    finally:
        released.set()
        workers.stop()


def test_reload_takes_new_settings_and_keeps_the_old_when_they_are_wrong(site):
    first, second = free_port(), free_port()
    site.configure(f'[spamd]\nlisten = "127.0.0.1:{first}"')
    site.start()

    def reload(settings, outcome):
        before = site.log.count(outcome)
        site.configure(settings)
        site.process.send_signal(signal.SIGHUP)
        wait_for(lambda: site.log.count(outcome) > before, outcome)

    reload("[spamd]\nlisen = 1", "keeping the old settings")
    with socket.create_server(("127.0.0.1", second)):
        reload(f'[spamd]\nlisten = "127.0.0.1:{second}"', "keeping the old settings")
    wait_for(lambda: is_listening(first))
    reload(f'[spamd]\nlisten = "127.0.0.1:{second}"', "reloaded the settings")
    assert (is_listening(first), is_listening(second)) == (False, True)
    site.stop()


def test_the_journal_gets_one_line_per_decision_whatever_the_mail_says(dovecot, trained):
    user = dovecot.new_user()
    trained.configure(account_table(dovecot.port, user))
    trained.config.chmod(0o600)
    (trained.folder / "log").touch()
    log = (trained.folder / "log").stat()
    trained.start(env=os.environ | {"JOURNAL_STREAM": f"{log.st_dev}:{log.st_ino}"})
    with Person(dovecot.port, user) as person:
        person.receive(make("ham", 100, Message_ID="=?utf-8?q?a=0A<0>forged=1B[2J?="))
    wait_for(lambda: "forged" in trained.log)
    assert all(line.startswith("<6>home: ") for line in trained.log.splitlines())
    assert "\x1b" not in trained.log
