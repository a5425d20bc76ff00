"""train, forget, classify, explain, words, pipe and evaluate."""

import os
import pty
import subprocess

import pytest

from demo.mail import make
from tests.support.firms import notice
from tests.support.hop import without_verdict

HAM, SPAM = make("ham", 100), make("spam", 100)


def many(kind, count, start=0):
    return [make(kind, number) for number in range(start, start + count)]


def test_train_classify_and_forget_on_several_cores(site):
    ham, spam = site.write("ham", many("ham", 300)), site.write("spam", many("spam", 200))
    assert "500 new lessons" in site.run("train", "--spam", spam, "--ham", ham).out
    assert "0 new lessons, 200 known" in site.run("train", "--spam", spam).out
    assert {event["label"] for event in site.json("history")[:6]} == {"spam", "ham"}
    fresh = site.write("fresh", many("spam", 250, 1000) + many("ham", 250, 1000))
    rows = site.json("classify", fresh)
    assert [row["path"] for row in rows] == sorted(map(str, fresh.iterdir()))
    assert [(row["verdict"], round(row["probability"])) for row in rows] == [("spam", 1)] * 250 + [
        ("ham", 0)
    ] * 250
    assert site.held() == (200, 300)
    site.run("train", "--ham", rows[0]["path"])
    corrected = site.json("classify", fresh)[0]
    assert (corrected["verdict"], corrected["rule"]) == ("ham", "you said that this message is ham")
    site.run("forget", rows[0]["path"])
    assert "Forgot 200 lessons" in site.run("forget", spam).out
    assert site.held() == (0, 300)
    assert site.status()["users"]["default"]["missing"] == {"spam": 3}


def test_a_spam_folder_inside_the_ham_folder_stays_spam(site):
    site.write("mail/inbox", many("ham", 2))
    site.run(
        "train",
        "--ham",
        site.folder / "mail",
        "--spam",
        site.write("mail/rubbish", many("spam", 3)),
    )
    assert site.held() == (3, 2)


def test_train_shows_a_progress_bar_on_a_terminal(site):
    screen, terminal = pty.openpty()
    subprocess.run(
        site.command("train", "--ham", site.write("ham", many("ham", 30))),
        stderr=terminal,
        check=True,
    )
    os.set_blocking(screen, False)
    assert b"Teaching" in os.read(screen, 4096)


def test_commands_work_with_no_settings_file_and_per_user(tmp_path, site):
    site.command = lambda *arguments: [*type(site).command(site)[:3], *map(str, arguments)]
    site.run("--user", "ann", "train", "--spam", "-", stdin=SPAM)
    assert site.run("classify", "--user", "ann", "-", stdin=SPAM).out.startswith("-\tspam\t")
    assert site.run("classify", "-", stdin=SPAM).out == "-\tunsure\t0.5000\n"
    assert (tmp_path / "xdg-state/mailfilter/mailfilter.db").exists()


def test_a_missing_file_or_mistyped_setting_is_one_clear_message(trained):
    result = trained.run("classify", "nowhere.eml", "-", stdin=HAM, status=1)
    assert result.err == "mailfilter: cannot read nowhere.eml: No such file or directory\n"
    assert result.out.startswith("-\tham")
    trained.configure('[modle]\nkind = "bernoulli"')
    assert (
        trained.run("status", status=1).err
        == f"mailfilter: {trained.config}: unknown setting modle: did you mean model?\n"
    )
    trained.config.unlink()
    assert trained.run("run", status=1).err.count("\n") == 1


def test_forget_by_entry_source_and_time(trained):
    trained.run("forget", "--entry", trained.json("history")[0]["id"])
    assert trained.held() == (40, 39)
    assert trained.json("history", "--last", 1)[0]["event"] == "forget"
    assert "Forgot 0" in trained.run("forget", "--source", "kept").out
    assert "Forgot 0" in trained.run("forget", "--until", "yesterday").out
    trained.run("forget", status=2)
    assert "Forgot 79" in trained.run("forget", "--source", "user", "--since", "1h").out


@pytest.mark.parametrize("kind", ["adaptive", "bernoulli", "multinomial"])
def test_explain_s_parts_add_up_and_words_mark_each_label(trained, kind):
    trained.configure(f'[model]\nkind = "{kind}"')
    (found,) = trained.json(
        "explain", "-", "--top", 50, stdin=make("spam", 100, body="casino bonus tomatoes")
    )
    assert sum(found["parts"].values()) == pytest.approx(found["score"])
    assert "casino" in [clue["text"] for clue in found["for"]]
    assert "tomatoes" in [clue["text"] for clue in found["against"]]
    (words,) = trained.json("words", "--top", 60)
    assert "guaranteed" in [word["word"] for word in words["spam"]]
    assert "folder" in [word["word"] for word in words["ham"]]


def test_explain_names_the_rule_and_takes_a_history_entry(trained):
    trained.run("pipe", stdin=SPAM)
    trained.configure('[senders]\nallow = ["example"]')
    shown = trained.run(
        "explain", "--entry", trained.json("history", "--verdict", "spam")[0]["id"]
    ).out
    assert "Judged spam" in shown
    assert "Rule:     the sender is on your allow list" in shown


def test_pipe_tags_and_on_any_failure_changes_nothing(trained):
    raw = b"X-Spam-Flag: forged\r\n" + SPAM
    assert without_verdict(trained.run("pipe", stdin=raw).stdout) == SPAM
    assert trained.run("pipe", "--bogus", stdin=raw).stdout == raw
    for settings in ("nonsense", "[limits]\nmessage_bytes = 100"):
        trained.configure(settings)
        assert trained.run("pipe", stdin=raw).stdout == raw
    trained.configure("")
    (trained.state / "mailfilter.db").write_bytes(b"damaged" * 1000)
    result = trained.run("pipe", stdin=raw)
    assert (result.stdout, "damaged" in result.err) == (raw, True)


def test_categories_from_folders_of_mail_and_chinese_text(site):
    site.write("sorted/receipts", many("receipt", 8))
    site.write("sorted/体育", [f"第{n}场足球比赛主队进球获胜".encode() for n in range(8)])
    site.write("sorted/财经", [f"第{n}天股票市场上涨银行利率下降".encode() for n in range(8)])
    site.run("train", "--categories", site.folder / "sorted")
    rows = site.json(
        "classify",
        site.write("new", [make("receipt", 99), "银行股票下降".encode(), "足球主队".encode()]),
    )
    assert [row["category"] for row in rows] == ["receipts", "财经", "体育"]
    category = site.json("explain", "-", stdin="足球比赛".encode())[0]["category"]
    assert (category["category"], bool(category["for"])) == ("体育", True)
    assert "球" in [word["word"] for word in site.json("words")[0]["体育"]]
    assert site.json("evaluate", site.folder / "sorted")[0]["errors"] == 3
    assert site.held() == (0, 0)


def test_unlabelled_mail_gives_lessons_that_can_be_forgotten_together(site):
    pool = site.write("pool", many("receipt", 40, 100) + many("newsletter", 40, 100))
    assert "at least two categories" in site.run("train", "--unlabelled", pool, status=1).err
    few = [
        word
        for name in ("receipt", "newsletter")
        for word in ("--category", name, site.write(name, many(name, 3)))
    ]
    site.run("train", *few, "--unlabelled", pool)
    guesses = [event for event in site.json("history") if event["source"] == "unlabelled"]
    assert len(guesses) > 70
    assert all(event["message_id"].startswith(f"<{event['label']}") for event in guesses)
    site.run("forget", "--source", "unlabelled")
    assert site.status()["users"]["default"]["categories"] == {"receipt": 3, "newsletter": 3}


def test_spam_and_ham_are_never_guessed(trained):
    pool = trained.write("pool", many("ham", 5, 100) + many("spam", 5, 100))
    for more in ([], ["--spam", trained.write("spam", many("spam", 1, 200))]):
        refusal = trained.run("train", *more, "--unlabelled", pool, status=1).err
        assert "does not guess spam and ham" in refusal
    assert trained.held() == (40, 40)


@pytest.fixture
def corpus(site):
    labels = ["ham", "spam"] * 60 + ["spam"] * 10
    kinds = labels[:120] + ["sly"] * 10
    data = site.write("corpus/data", [make(kind, number) for number, kind in enumerate(kinds)])
    (data.parent / "index").write_text(
        "".join(f"{label} data/{n:05}.eml\r\n" for n, label in enumerate(labels))
    )
    return data.parent


def test_evaluate_agrees_with_its_scores_and_leaves_no_store(site, corpus):
    from sklearn.metrics import roc_auc_score

    (found,) = site.json(
        "evaluate", corpus, "--scores", site.folder / "scores", "--plot", site.folder / "plot.png"
    )
    rows = [line.split("\t") for line in (site.folder / "scores").read_text().splitlines()]
    area = roc_auc_score([row[0] == "spam" for row in rows], [float(row[1]) for row in rows])
    assert found["roca_percent"] == pytest.approx(100 * (1 - area))
    assert found["spam_missed"] == sum(row[0] == "spam" != row[2] for row in rows)
    assert (len(rows), rows[0][1:], rows[-1][2], found["ham_junked"]) == (
        130,
        ["0.0", "unsure"],
        "spam",
        0,
    )
    assert (site.folder / "plot.png").read_bytes().startswith(b"\x89PNG")
    assert not site.state.exists()


def test_evaluate_simulates_a_user(site, corpus):
    def missed(*options):
        return site.json("evaluate", corpus, "--seeded", 100, *options)[0]["spam_missed"]

    assert [missed(), missed("--delay", 4), missed("--feedback", "corrections")] == [1, 5, 1]
    assert missed("--feedback", "kept", "--unreported", 1, "--junk-unopened") == 10
    assert missed("--wrong-labels", 1) >= 19


def test_evaluate_plays_a_user_s_first_weeks(site, corpus):
    (found,) = site.json("evaluate", corpus, "--life", "--mix", "--held-ham", 30, "--arrivals", 60)
    assert (found["ham"] + found["spam"], found["ham_junked"]) == (60, 0)
    # Junk starts empty, so the first day's spam gets through, and little after that.
    assert 10 <= found["spam_missed"] <= 18
    assert "lower --held-ham" in site.run("evaluate", corpus, "--life", status=1).err


def test_explain_shows_what_was_read_and_status_an_estimate(trained):
    raw = notice(1, "Kestrel Books", "kestrel.example", text=1, link="else.example", dmarc="fail")
    (found,) = trained.json("explain", "-", stdin=raw)
    assert [found["read"][key] for key in ("sender", "subject", "authentication")] == [
        "no-reply@kestrel.example",
        "Reset your password",
        "fail",
    ]
    assert found["read"]["text"].startswith("Kestrel Books We got a request")
    assert "its links lead elsewhere" in trained.run("explain", "-", stdin=raw).out
    assert "junk wanted mail:  0 of 40 (so probably 0.0% to 8.8%" in trained.run("status").out


def test_evaluate_on_a_hold_out(site):
    options = [
        "--spam",
        site.write("spam", many("spam", 50)),
        "--ham",
        site.write("ham", many("ham", 50)),
    ]
    (found,) = site.json("evaluate", *options)
    assert (found["ham"] + found["spam"], found["roca_percent"]) == (30, 0)
