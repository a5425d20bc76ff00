"""init, service install and doctor."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from demo.mail import make
from mailfilter.config.load import load_settings
from mailfilter.config.providers import provider_of
from tests.support.hop import Hop
from tests.support.person import SEEN, Person
from tests.support.programs import PROJECT, SERVICE, account_table, free_port, program


def init(site, dovecot, user, *options, password=b"secret\n", **more):
    server = ["--host", "localhost", "--port", dovecot.tls_port, "--ca-file", dovecot.certificate]
    return site.run(
        "init",
        "--yes",
        "--address",
        user,
        *server,
        "--password-file",
        "-",
        *options,
        stdin=password,
        **more,
    )


def test_init_tries_the_filter_writes_private_files_and_changes_no_mail(site, dovecot):
    site.config.unlink()
    with Person(dovecot.port, dovecot.new_user()) as person:
        for number in range(60):
            person.receive(make("ham", number), flags=[SEEN], days_old=9)
            person.receive(make("spam", number), "Junk", days_old=9)
        person.receive(make("spam", 100), flags=[SEEN])
        unread = person.receive(make("spam", 101))
        result = init(site, dovecot, person.username)
        assert (person.count("INBOX"), person.flags(unread)) == (62, set())
    for expected in (
        "junk: Junk",
        "junked 1 of 31 wanted",
        "missed 0 of 30 spam",
        "own junk filter",
        "service install",
    ):
        assert expected in result.out
    account = load_settings(site.config).account[0]
    assert (account.password_file.read_text(), account.password_file.stat().st_mode & 0o777) == (
        "secret\n",
        0o600,
    )
    assert "ok    account" in site.run("doctor").out


def test_init_asks_for_what_it_is_not_told(site, dovecot):
    answers = f"{dovecot.new_user()}\n127.0.0.1\nsecret\n".encode()
    site.run("init", "--port", dovecot.port, "--security", "none", stdin=answers)
    assert load_settings(site.config).account[0].host == "127.0.0.1"
    assert provider_of("Me@GMail.com").host == "imap.gmail.com"


def test_init_never_overwrites_and_gives_each_person_a_model(site, dovecot):
    first, second, third = (dovecot.new_user() for _ in range(3))
    before = site.config.read_text()
    assert "refused the login" in init(site, dovecot, first, password=b"wrong", status=1).err
    assert (site.config.read_text(), list(site.folder.glob("*.secret"))) == (before, [])
    init(site, dovecot, first)
    assert "already" in init(site, dovecot, first, status=1).err
    init(site, dovecot, second)
    init(site, dovecot, third, "--user", "default")
    assert site.config.read_text().startswith(before)
    assert [account.user for account in load_settings(site.config).account] == [
        "default",
        second,
        "default",
    ]


@pytest.fixture
def systemctl(site, monkeypatch):
    """Records the calls, since a test must not start services on the machine that runs it."""
    for name, status in (("systemctl", 0), ("loginctl", 1)):
        script = site.folder / "bin" / name
        script.parent.mkdir(exist_ok=True)
        script.write_text(f'#!/bin/sh\necho {name} "$@" >> {site.folder}/calls\nexit {status}\n')
        script.chmod(0o755)
    monkeypatch.setenv("PATH", f"{site.folder}/bin:{os.environ['PATH']}")
    return lambda: (site.folder / "calls").read_text().splitlines()


def analyze(*arguments):
    result = subprocess.run(
        [program("systemd-analyze"), *arguments], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def test_the_system_unit_verifies_and_is_hardened(site):
    (site.folder / "100% secret").write_text("x")
    site.configure(account_table(1, "me", password=None, password_file="100% secret"))
    assert (
        "system service can"
        in site.run(
            "service", "install", "--scope", "system", "--unit-dir", site.folder, status=1
        ).err
    )
    site.run("service", "install", "--scope", "system", "--unit-dir", site.folder, "--no-start")
    unit = site.folder / "mailfilter.service"
    assert f"LoadCredential=home.password:{site.folder}/100%% secret\n" in unit.read_text()
    assert "mailfilter.service" not in analyze("verify", unit)
    analyze("security", "--offline=true", "--threshold=15", unit)


def test_the_user_unit_is_started_and_the_command_says_how_it_outlives_logout(
    site, systemctl, tmp_path
):
    site.configure(account_table(1, "me"))
    assert "loginctl enable-linger" in site.run("service", "install", "--scope", "user").out
    actions = ["daemon-reload", "enable mailfilter.service", "restart mailfilter.service"]
    assert systemctl() == [f"systemctl --user {action}" for action in actions] + [
        "loginctl enable-linger"
    ]
    unit = tmp_path / "xdg-config/systemd/user/mailfilter.service"
    assert f"--config {site.config} run" in unit.read_text()
    assert "mailfilter.service" not in analyze("verify", unit)
    site.run("service", "uninstall", "--scope", "user")
    assert not unit.exists()


def test_root_s_commands_leave_the_service_s_store_its_own(root, site):
    site.state.mkdir(0o700)
    os.chown(site.state, 61234, 61234)
    site.run("train", "--spam", site.write("spam", [make("spam", number) for number in range(400)]))
    site.run("backup", site.folder / "backup")
    site.run("restore", site.folder / "backup")
    assert list(site.state.glob("snapshots/*"))
    assert {path.stat().st_uid for path in site.state.rglob("*")} == {61234}


def test_doctor_gives_the_fix_for_each_failure(site, dovecot):
    secret = site.folder / "secret"
    secret.write_text("secret")
    secret.chmod(0o644)
    keys = {"password": None, "password_file": "secret"}
    proxy = f'[proxy]\nlisten = "smtp://127.0.0.1:{free_port()}"\nnext_hop = '
    site.configure(
        account_table(dovecot.port, dovecot.new_user(), junk_folder="Nope", **keys)
        + f'{proxy}"smtp://127.0.0.1:{free_port()}"'
    )
    failures = [
        line for line in site.run("doctor", status=1).out.splitlines() if line.startswith("FAIL")
    ]
    for line, fix in zip(
        failures,
        ["chmod go=", "the server has only", "Start it with", "correct proxy.next_hop"],
        strict=True,
    ):
        assert fix in line
    secret.chmod(0o600)
    with Hop() as hop:
        site.configure(
            account_table(dovecot.port, dovecot.new_user(), **keys) + f'{proxy}"{hop.url}"'
        )
        assert site.start().run("doctor").out.count("ok  ") == 8


def test_the_wheel_holds_every_module_and_unit(tmp_path):
    source = tmp_path / "source"
    for name in ("mailfilter", "service"):
        shutil.copytree(PROJECT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(PROJECT / name, source)
    expected = {str(path.relative_to(source)) for path in source.glob("mailfilter/**/*.*")}
    expected |= {f"mailfilter/service/{path.name}" for path in SERVICE.glob("[a-z]*")}
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        assert expected <= set(wheel.namelist())
