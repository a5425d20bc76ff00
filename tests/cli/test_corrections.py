"""allow, block, and naming a message by its entry or Message-ID. No server is needed."""

import pytest

from demo.mail import make
from mailfilter import Filter
from mailfilter.filter import Lesson, Source
from mailfilter.message.parse import parse
from tests.support.commands import invoke, refusal, rows
from tests.support.person import message_id
from tests.support.programs import account_table
from tests.support.rig import lesson_of

SLY, OTHER = make("sly", 1), make("ham", 100, Subject="=?utf-8?q?GR=C3=9CSSE_aus__Wien_100%?=")


def judged(site, raw, user="default"):
    """Returns its entry."""
    with Filter.open(site.state) as filter_:
        filter_.screen(raw, [user], "proxy")
    return rows(site, "history", "--last", 1)[0]["id"]


def lesson(site, raw, user="default", task="spam"):
    with Filter.open(site.state) as filter_:
        return lesson_of(filter_, raw, task, user)


def verdict(site, sender, user="default", **headers):
    with Filter.open(config=site.config) as filter_:
        return filter_.judge(make("ham", 1, From=sender, **headers), user).verdict


def test_lists_are_per_user_and_the_most_specific_entry_decides(site):
    invoke(site, "block", "@Shop.example", "bücher.example", "--user", "ann")
    invoke(site, "allow", "Orders <orders@shop.example>", "--user", "ann")
    senders = ["a@mail.shop.example", "a@xn--bcher-kva.example", "a@bücher.example"]
    assert [verdict(site, sender, "ann") for sender in senders] == ["spam"] * 3
    assert verdict(site, "orders+1@shop.example", "ann") == "ham"
    assert verdict(site, "a@workshop.example", "ann") == verdict(site, senders[0]) == "unsure"
    forged = {"Authentication_Results": "mx.example.test; dmarc=fail header.from=shop.example"}
    assert verdict(site, "orders@shop.example", "ann", **forged) == "unsure"
    assert rows(site, "block") == []


def test_lists_show_and_overrule_the_settings_and_remove_only_their_own(site):
    account = account_table(1, "me@example.test", allow=["club.example"])
    site.configure(f'[senders]\nallow = ["a@shop.example"]\n{account}')
    invoke(site, "allow", "b@shop.example")
    assert "moved from the allow" in invoke(site, "block", "a@shop.example, b@shop.example")
    assert [(one["entry"], one["setting"], one["overruled"]) for one in rows(site, "allow")] == [
        ("a@shop.example", "senders.allow", True),
        ("club.example", "allow of the account home", False),
    ]
    assert [verdict(site, one) for one in ("a@shop.example", "a@club.example")] == ["spam", "ham"]
    assert "take it out of senders.allow" in refusal(site, "allow", "--remove", "a@shop.example")
    assert "not on the block" in refusal(site, "block", "--remove", "a@shop.example", "c.example")
    assert "neither" in refusal(site, "block", "d.example", "remove")
    assert "your own address" in refusal(site, "allow", "me+x@example.test")
    assert invoke(site, "block").count(".example") == 2
    invoke(site, "block", "--remove", "<A@shop.example>")
    assert verdict(site, "a@shop.example") == "ham"


def test_forgetting_mail_that_has_no_lesson_says_what_it_erases(site):
    entry, erased = judged(site, SLY), "the stored text of 1 message with no lesson"
    assert f"Would erase {erased}" in invoke(site, "forget", entry, "--dry-run")
    assert f"Erased {erased}" in invoke(site, "forget", entry)
    assert "Erased" not in invoke(site, "forget", entry)


def test_without_a_user_a_correction_never_goes_to_a_model_that_nobody_uses(site):
    ann, bo = (account_table(1, name, name=name, user=name) for name in ("ann", "bo"))
    site.configure(ann)
    assert "list of ann" in invoke(site, "block", "shop.example")
    site.configure(ann + bo)
    assert "--user: ann, bo" in refusal(site, "block", "shop.example")
    assert "--user: ann, bo" in refusal(site, "undo", "--since", "1h", "--lessons")


@pytest.mark.parametrize("form", ["{entry}", "{id}", "{bare}", "Message-ID: {id}"])
def test_a_message_is_named_by_its_entry_or_message_id(site, form):
    raw = make("sly", 1, Message_ID="<team/repo/1@forge.example>")
    name = form.format(entry=judged(site, raw), id=message_id(raw), bare=message_id(raw)[1:-1])
    assert rows(site, "explain", name)[0]["read"]["sender"] == "desk@seminar-invites.example"
    assert "Taught as spam" in invoke(site, "train", "--spam", name)
    assert "Known already" in invoke(site, "train", "--spam", name)
    invoke(site, "train", "--ham", name)
    assert lesson(site, raw) == ("ham", "user")
    for _ in range(2):
        invoke(site, "undo", name, "--lessons")
        assert lesson(site, raw) == ("spam", "user")
    shown = invoke(site, "forget", name, "--dry-run")
    assert ("Thursday seminar" in shown, "Would forget 1 lesson" in shown) == (True, True)
    assert "Forgot 1 lesson" in invoke(site, "forget", name)
    assert lesson(site, raw) is None
    assert "expired or was forgotten" in refusal(site, "train", "--spam", name)


@pytest.mark.parametrize("command", ["explain", "train --spam", "forget", "undo --lessons"])
def test_one_user_s_mail_is_never_another_s(site, command):
    entry, _ = judged(site, SLY, "ann"), judged(site, OTHER, "bo")
    assert "has no entry" in refusal(site, *command.split(), entry, "--user", "bo")
    for user in (["--user", "bo"], []):
        assert "no Message-ID in" in refusal(site, *command.split(), message_id(SLY), *user)


def test_an_entry_teaches_its_own_user_and_a_file_of_that_name_comes_first(site, monkeypatch):
    entry = judged(site, SLY, "ann")
    invoke(site, "train", "--category", "talks", entry, "--spam", entry)
    assert (lesson(site, SLY, "ann"), lesson(site, SLY)) == (("spam", "user"), None)
    assert lesson(site, SLY, "ann", "category") == ("talks", "user")
    monkeypatch.chdir(site.folder)
    (site.folder / str(entry)).write_bytes(OTHER)
    assert "Wien" in invoke(site, "explain", entry)
    assert "seminar" in invoke(site, "explain", "--entry", entry)


def test_a_reused_message_id_or_one_bad_name_teaches_nothing(site):
    first, second = judged(site, SLY), judged(site, make("spam", 1, Message_ID=message_id(SLY)))
    choices = refusal(site, "train", "--ham", message_id(SLY))
    assert (f"{first} (desk@" in choices, f"{second} (" in choices) == (True, True)
    assert "no entry 999" in refusal(site, "train", "--ham", first, "--ham", 999)
    other = judged(site, OTHER)
    assert "both" in refusal(site, "train", "--ham", other, "--spam", message_id(OTHER))
    assert rows(site, "history", "--event", "lesson") == []


def test_undoing_a_lesson_s_entry_leaves_a_later_lesson(site):
    entry = judged(site, SLY)
    for label in ("--spam", "--ham"):
        invoke(site, "train", label, entry)
    assert "Took back 0 lessons" in invoke(site, "undo", entry + 1)
    assert "restored 1" in invoke(site, "undo", entry + 2)
    assert lesson(site, SLY) == ("spam", "user")


def test_forget_s_dry_run_changes_nothing(site):
    invoke(site, "train", "--spam", site.write("mail", [SLY, OTHER]))
    before = rows(site, "history")
    for what in ([site.folder / "mail"], ["--since", "1h"]):
        assert "Would forget 2 lessons" in invoke(site, "forget", *what, "--dry-run")
    assert rows(site, "history") == before


def test_history_searches_subjects_and_says_whose_mail_it_shows(site):
    judged(site, OTHER, "ann")
    judged(site, SLY, "bo")
    for text, users in {
        "grüße aus wien": ["ann"],
        "%": ["ann"],
        "_\udcff": [],
        "THURS": ["bo"],
    }.items():
        assert [one["user"] for one in rows(site, "history", "--subject", text)] == users
    title, first, second = invoke(site, "history").splitlines()
    assert (title, " ann " in first, " bo " in second) == ("Mail of ann, bo:", True, True)
    title, only = invoke(site, "history", "--user", "bo").splitlines()
    assert (title, "seminar" in only) == ("Mail of bo:", True)
    assert "mail of bo" in invoke(site, "report", site.folder / "page", "--user", "bo")


def test_explain_says_that_the_model_is_not_ready_and_guesses_are_no_lessons(site):
    with Filter.open(site.state) as filter_:
        filter_.teach(SLY, "spam")
        guesses = [Lesson("spam", Source.UNLABELLED), Lesson("talks", Source.UNLABELLED)]
        filter_.teach_batch(filter_.prepare([parse(OTHER)] * 2), guesses, "default")
    assert "not ready. It needs 20 more ham and 2 more spam" in invoke(site, "explain", 1)
    user = rows(site, "status")[0]["users"]["default"]
    assert (user["spam"], user["categories"], user["guesses"]) == (1, {}, {"spam": 1, "talks": 1})


def test_restore_says_where_the_old_store_is_and_what_it_holds(site):
    judged(site, SLY)
    invoke(site, "backup", site.folder / "backup")
    shown = invoke(site, "restore", site.folder / "backup")
    assert "still holds excerpts of mail" in shown
    assert sorted(shown.rpartition(": rm ")[2].split()) == sorted(
        map(str, site.state.glob("*before-restore*"))
    )
