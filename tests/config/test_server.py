"""[server], who a recipient is, and settings that hold a password."""

import os
import tempfile
from contextlib import nullcontext
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from mailfilter.config.credentials import (
    check_private,
    credential_name,
    exposes_password,
    make_private,
)
from mailfilter.config.editing import set_password
from mailfilter.config.load import is_name, load_settings, parse_settings
from mailfilter.config.recipients import account_for
from mailfilter.config.settings import Account, MailboxSettings, Server
from mailfilter.errors import ConfigError
from mailfilter.filter import Filter
from mailfilter.filter.judging import sender_lists
from tests.support.programs import account_table

SERVER = '[server]\nhost = "127.0.0.1"\nmaster_user = "filter"\n'
ACCOUNTS = """
[[account]]
host = "localhost"
username = "carol"
user = "c"
[[account]]
host = "imap.far.test"
username = "Dan@own.test"
addresses = ["info@own.test"]
user = "d"
[[account]]
host = "imap.far.test"
username = "eve"
user = "eve@own.test"
"""


def parse(text):
    return replace(parse_settings(text, Path("/somewhere/config.toml")), state_dir=None)


def test_every_setting_of_an_account_that_is_not_about_who_it_is_reaches_the_server_s_users():
    own = set(Account.__struct_fields__) - set(Server.__struct_fields__)
    assert own == {"username", "name", "user", "addresses"}
    settings = parse(f'{SERVER}settle_days = 1\njunk_folder = "Spam"\nblock = ["@Pest.test"]')
    (account,) = settings.accounts_of("ann@own.test")
    for key in MailboxSettings.__struct_fields__:
        assert getattr(account, key) == getattr(settings.server, key)
    assert (account.settle_days, account.block, account.port) == (1, ("pest.test",), 993)
    assert credential_name(account) == credential_name(settings.server)
    assert settings.accounts_of("default") == []


@pytest.mark.parametrize(
    ("more", "recipient", "user"),
    [
        ("", "Ann+Shop@Own.Test", "ann@own.test"),
        ("", "ann@own.test.", "ann@own.test"),
        ("", "o'neill@own.test", "o'neill@own.test"),
        ("", "Jose\u0301@own.test", "jos\u00e9@own.test"),
        ("", "ann-shop@own.test", "ann-shop@own.test"),
        ('recipient_delimiter = "+-"', "ann-shop@own.test", "ann@own.test"),
        ('recipient_delimiter = ""', "c+d@own.test", "c+d@own.test"),
        ("", "ann*filter@own.test", "default"),
        ("", '"a b"@own.test', "default"),
        ("", "a@b@own.test", "default"),
        ("", "+tag@own.test", "default"),
        ("", "ann", "default"),
        ('domains = ["own.test"]', "Ann", "ann@own.test"),
        ('domains = ["own.test"]', "default", "default"),
        ('domains = ["own.test"]', "ann@far.test", "default"),
        (ACCOUNTS, "carol@own.test", "c"),
        (ACCOUNTS, "dan+x@own.test", "d"),
        (ACCOUNTS, "INFO@own.test", "d"),
        (ACCOUNTS, "eve@own.test", "eve@own.test"),
    ],
)
def test_whose_mail_a_recipient_s_is(more, recipient, user):
    with Filter(parse(SERVER + more)) as filter_:
        before = filter_.users.names()
        assert filter_.user_for(recipient) == user
        assert filter_.users.names() == before


def test_any_recipient_has_a_user_with_a_proper_name_and_enrolling_never_fails():
    with Filter(parse(SERVER)) as filter_, Filter(parse("")) as without:

        @given(st.text(max_size=8) | st.text("aA+@.İß\u0301", max_size=8))
        def check(recipient):
            filter_.enrol(recipient)
            without.enrol(recipient)
            user = filter_.user_for(recipient)
            assert is_name(user)
            assert filter_.user_for(user) == user

        check()
        assert (bool(filter_.deliveries.take()), without.deliveries.take()) == (True, [])


def test_a_user_s_other_account_leaves_the_records_of_their_server_mailbox_alone():
    with Filter(parse(SERVER + ACCOUNTS)) as filter_:
        for account in reversed(filter_.settings.accounts_of("eve@own.test")):
            store = filter_.account_store(account)
            with store.unit_of_work():
                store.mailbox.scan_times()
        assert sorted(filter_.users.watched_as("eve@own.test")) == ["eve", "eve@own.test"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[server]\nhost = "h"', "server.master_user is missing"),
        (SERVER + 'username = "ann"', "unknown setting server.username"),
        (SERVER + 'domains = ["ann@own.test"]', 'write it like "example.org"'),
        (SERVER + "strip_domain = true", "needs server.domains"),
        (SERVER + 'recipient_delimiter = "plus"', "must be signs"),
        (SERVER + 'oauth2_token_command = "oama"', "not with an OAuth2 token"),
        (SERVER.replace("127.0.0.1", "far.test") + 'security = "none"', "loopback only"),
    ],
)
def test_wrong_settings_name_the_fix(text, message):
    with pytest.raises(ConfigError, match=message):
        parse(text)


@pytest.mark.parametrize(
    ("key", "folder_mode", "mode", "exposed", "refused"),
    [
        ("password", 0o755, 0o644, True, True),
        ("password", 0o711, 0o640, True, True),
        ("password", 0o755, 0o600, False, False),
        ("password", 0o700, 0o644, True, False),
        ("password_file", 0o755, 0o644, False, False),
    ],
)
def test_an_exposed_password_is_made_private_or_refused(key, folder_mode, mode, exposed, refused):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        path = Path(folder, "config.toml")
        path.write_text(f'{SERVER}{key} = "x"')
        path.chmod(mode)
        os.chmod(folder, folder_mode)
        settings = load_settings(path)
        with pytest.raises(ConfigError, match="chmod go=") if refused else nullcontext():
            check_private(path, settings)
        assert make_private(path, settings) is exposed
        assert not exposes_password(path, settings)


@pytest.mark.parametrize("signs", ["+", "-", "+-", ""])
def test_the_server_s_delimiters_start_the_tags_of_every_own_address(signs):
    account = account_table(1, "login", user="ann", addresses=["ann@own.test"])
    settings = parse(f'{account}{SERVER}recipient_delimiter = "{signs}"\ndomains = ["club.test"]')
    for sign in "+-":
        address = f"ann{sign}shop@own.test"
        assert bool(account_for(settings, address)) is (sign in signs)
        assert sender_lists(settings, "ann").is_own(address) is (sign in signs)


def test_moving_a_password_out_keeps_the_rest_of_the_file(tmp_path):
    real, path = tmp_path / "real.toml", tmp_path / "config.toml"
    text = f'{ACCOUNTS}password = """old"""\n\n# The club.\n{SERVER}password = "kept" # too\n'
    real.write_bytes(("\ufeff" + text.replace("\n", "\r\n")).encode())
    real.chmod(0o640)
    path.symlink_to(real)
    settings = load_settings(path)
    file = set_password(path, settings, settings.account[2], 'n"ew ')
    assert (file.read_text(), file.stat().st_mode & 0o777) == ('n"ew \n', 0o600)
    moved = replace(settings.account[2], password=None, password_file=file)
    assert load_settings(path) == replace(settings, account=(*settings.account[:2], moved))
    assert ("old" in real.read_text(), "# The club." in real.read_text()) == (False, True)
    assert (path.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o640)
