from pathlib import Path

import pytest

from mailfilter.config.credentials import credential_name
from mailfilter.config.load import find_config, load_settings, parse_settings
from mailfilter.config.settings import Endpoint
from mailfilter.errors import ConfigError
from tests.support.programs import PROJECT

ACCOUNT = '[[account]]\nhost = "imap.example.org"\nusername = "Me@example.org"\n'


def parse(text):
    return parse_settings(text, Path("/somewhere/config.toml"))


def test_the_example_loads_and_so_does_each_line_that_it_comments_out():
    path = PROJECT / "config.example.toml"
    assert load_settings(path).account[0].name == "home"
    alternatives = ("#password ", "#password_command", "#oauth2_token_command")
    lines = [line for line in path.read_text().splitlines() if not line.startswith(alternatives)]
    everything = parse(
        "\n".join(line if line.startswith("# ") else line.removeprefix("#") for line in lines)
    )
    assert everything.proxy
    assert everything.spamd


def test_defaults_and_relative_paths():
    settings = parse(
        f'state_dir = "s"\n{ACCOUNT}password_file = "p"\n[proxy]\nnext_hop = "lmtp:///run/lmtp"'
    )
    account = settings.account[0]
    assert (settings.state_dir, account.password_file) == (
        Path("/somewhere/s"),
        Path("/somewhere/p"),
    )
    assert (account.port, account.security, account.action, account.user) == (
        993,
        "tls",
        "move",
        "default",
    )
    assert settings.proxy.next_hop == Endpoint("lmtp", path="/run/lmtp")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ACCOUNT + 'pasword = "hunter2"', r"account\[1\].pasword: did you mean password\?"),
        (ACCOUNT + 'state_dir = "x"', "belongs at the top"),
        (ACCOUNT + 'port = "993"', "port must be a whole number, without quotes"),
        (ACCOUNT + 'action = "delete"', 'action must be one of "move", "tag", "watch"'),
        (ACCOUNT + 'security = "none"', "loopback only"),
        (ACCOUNT + 'addresses = "a@b"', r'addresses = \["..."\]'),
        (ACCOUNT + 'password = "hunter2"\npassword_file = "p"', "both password and password_file"),
        (ACCOUNT + "password = hunter2", r"not valid TOML.*line 4"),
        (ACCOUNT + "password = 2222", "password must be text in quotes"),
        (ACCOUNT + "password_command = ['echo', 2222]", "password_command must be a command"),
        (ACCOUNT + 'password_command = "echo \'hunter2"', "quotations closed"),
        (ACCOUNT + "password_command = []", "password_command must be a command"),
        (ACCOUNT + 'ca_file = " "', "ca_file is empty"),
        (ACCOUNT + 'allow = ["a@b", 1]', r"account\[1\].allow\[2\] must be text in quotes"),
        (ACCOUNT + "settle_days = nan", "settle_days must be zero or more, not nan"),
        ("colour = 1", "unknown setting colour: the known ones are state_dir, model"),
        ("proxy = true", r"write \[proxy\] above its keys"),
        ('[proxy]\ntag_subject = "yes"', "proxy.tag_subject must be true or false"),
        ('[proxy]\nreject_score = "9"', "reject_score must be a number, without quotes"),
        (ACCOUNT * 2, "user is missing"),
        (ACCOUNT.replace("imap.", "imaps://imap."), "bare name"),
        ('[account]\nhost = "h"', r"write \[\[account\]\]"),
        ('[[account]]\nhost = "h"', "username is missing"),
        ('[senders]\nallow = ["Ann <a@b>"]', "neither an address nor a domain"),
        ('[proxy]\nlisten = "smtp://0.0.0.0:25"', "allowed_networks must say"),
        ('[spamd]\nlisten = "0.0.0.0:783"', "allowed_networks must say"),
        ('[proxy]\nallowed_networks = ["0.0.0.0/0"]', "open relay"),
        ('[proxy]\nlisten = "127.0.0.1:25"', "must look like"),
        ('[proxy]\nnext_hop = "smtp://127.0.0.1:10025"', "would loop"),
        ("[proxy]\nreject_score = 5", "at least 8"),
        ('[proxy]\nlisten = "lmtp://127.0.0.1:24"\nreject_score = 9', "before-queue"),
    ],
)
def test_a_mistake_names_the_key_and_the_fix_but_no_secret(text, message):
    with pytest.raises(ConfigError, match=message) as caught:
        parse(text)
    assert "hunter2" not in str(caught.value)
    assert "2222" not in str(caught.value)


def test_an_account_s_name_may_be_any_text():
    account = parse(ACCOUNT + 'name = "Zoë\'s mail/home"').account[0]
    assert (account.name, credential_name(account)) == (
        "Zoë's mail/home",
        "Zo_C3_AB_27s_20mail_2Fhome.password",
    )


def test_secrets_do_not_show_in_a_repr():
    for line in ('password = "hunter2"', 'password_command = "echo hunter2"'):
        assert "hunter2" not in repr(parse(ACCOUNT + line))


def test_a_file_saved_on_windows(tmp_path):
    path = tmp_path / "config.toml"
    path.write_bytes((ACCOUNT + 'password = "pä ss"\n').replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_settings(path).account[0].password == "pä ss"
    path.write_bytes(ACCOUNT.encode("utf-16"))
    with pytest.raises(ConfigError, match="save it again as UTF-8"):
        load_settings(path)


def test_where_the_file_is_looked_for(tmp_path, monkeypatch):
    usual = tmp_path / "xdg-config/mailfilter/config.toml"
    usual.parent.mkdir(parents=True)
    usual.touch()
    assert find_config() == usual
    monkeypatch.setenv("MAILFILTER_CONFIG", "/from/environment")
    assert (find_config(), find_config("/given")) == (Path("/from/environment"), Path("/given"))
