"""What each command makes of a --user who is not there."""

import pytest
from click.testing import CliRunner

from demo.mail import make
from mailfilter import Filter
from mailfilter.cli.main import COMMANDS, cli
from mailfilter.config.load import load_settings
from tests.support.commands import invoke, refusal, rows
from tests.support.programs import account_table

SERVER = '[server]\nhost = "127.0.0.1"\nsecurity = "none"\nmaster_user = "m"\npassword = "x"\n'
NEED_A_USER = {
    "status": [],
    "history": [],
    "report": ["-"],
    "digest": [],
    "words": [],
    "forget": ["--source", "seed"],
    "undo": ["--since", "1h"],
    "rebuild": [],
}
MAY_MEAN_A_NEW_USER = {
    "classify": ["spam.eml"],
    "explain": ["spam.eml"],
    "pipe": [],
    "train": ["--spam", "spam.eml"],
    "allow": ["a@b.example"],
    "block": ["a@b.example"],
}


@pytest.fixture
def club(site):
    site.configure(SERVER + account_table(1, "c@home.example", name="garden", user="carol"))
    with Filter(load_settings(site.config)) as filter_:
        for user in ("annette@club.example", "robert@club.example"):
            filter_.users.add(user, user, None)
        filter_.users.add("treasurer@club.example", "robert@club.example", None)
    return site


def notes(site, *arguments):
    words = ["--config", str(site.config), *arguments]
    return CliRunner().invoke(cli, words, make("spam", 1), catch_exceptions=False).stderr


def test_every_command_that_takes_it_is_listed_here():
    commands = (cli.get_command(None, name) for name in COMMANDS)
    taking = {one.name for one in commands if any(param.name == "user" for param in one.params)}
    assert taking == {"init", *NEED_A_USER, *MAY_MEAN_A_NEW_USER}


@pytest.mark.parametrize("command", NEED_A_USER)
def test_it_is_an_error_where_there_would_be_nothing_to_show(club, command):
    error = refusal(club, command, *NEED_A_USER[command], "--user", "anette@club.example")
    assert error.endswith("did you mean annette@club.example?")


@pytest.mark.parametrize("command", MAY_MEAN_A_NEW_USER)
def test_it_is_pointed_out_where_the_user_may_be_new(club, command, monkeypatch):
    monkeypatch.chdir(club.folder)
    (club.folder / "spam.eml").write_bytes(make("spam", 1))
    arguments = (command, *MAY_MEAN_A_NEW_USER[command], "--user", "anette@club.example")
    for _ in range(1 + (command == "pipe")):
        assert "did you mean annette@club.example?" in notes(club, *arguments)


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("anette", "did you mean annette@club.example?"),
        ("Annette@clbu.example", "did you mean annette@club.example?"),
        ("tresurer", "did you mean robert@club.example?"),
        ("garden", "did you mean carol?"),
        ("zed@club.example", "`mailfilter users` lists them"),
    ],
)
def test_the_suggestion_goes_by_any_name_and_not_by_the_domain(club, typed, advice):
    assert refusal(club, "status", "--user", typed).endswith(advice)


def test_one_user_s_status_has_no_other_s_account(club):
    (status,) = rows(club, "status", "--user", "robert")
    assert list(status["accounts"]) == list(status["users"]) == ["robert@club.example"]
    assert "annette" not in invoke(club, "status", "--user", "carol")


def test_init_points_it_out_and_restore_is_never_for_one_user(club):
    init = ("init", "--yes", "--address", "c@work.example", "--host", "127.0.0.1")
    assert "did you mean carol?" in notes(club, *init, "--user", "carl")
    assert "takes no --user" in notes(club, "--user", "carol", "restore", "backup.db")
