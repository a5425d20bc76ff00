"""history, report, backup, restore and rebuild."""

from html.parser import HTMLParser

from demo.mail import make
from tests.support.programs import free_port

HOSTILE = '</bdi><script>alert(1)</script><img src="http://x.example/a"> \x1b]0;title\x07\u202e'


def test_history_filters(trained):
    trained.run("pipe", stdin=make("spam", 100, From="Pest@x.example"))
    trained.run("pipe", stdin=make("ham", 100))
    (entry,) = trained.json("history", "--sender", "PEST@")
    assert (entry["event"], entry["label"], entry["via"]) == ("verdict", "spam", "pipe")
    assert trained.json("history", "--verdict", "spam", "--since", "5 minutes ago") == [entry]
    assert trained.json("history", "--until", "2020-01-01") == []
    trained.run("pipe", "--user", "ann", stdin=make("ham", 101))
    assert [event["user"] for event in trained.json("history", "--user", "ann")] == ["ann"]
    assert [event["label"] for event in trained.json("history", "--last", 2)] == ["ham", "unsure"]
    assert "is not a time" in trained.run("history", "--since", "01/02/2027", status=2).err


def test_hostile_text_stays_text_on_the_page_and_the_terminal(trained):
    raw = make("spam", 100, X_Note=HOSTILE).replace(
        b"Subject: ", b"Subject: You have WON " + HOSTILE.encode()
    )
    trained.configure('[senders]\nblock = ["example"]')
    trained.run("pipe", stdin=raw)
    trained.run("report", trained.folder / "page.html")
    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.extend([tag, *dict(attributes)])
    parser.handle_data = texts.append
    parser.feed((trained.folder / "page.html").read_text())
    assert "<script>alert(1)</script>" in "".join(texts)
    assert not {"script", "img", "link", "src", "href"} & set(tags)
    named = trained.write("odd", [raw])
    (named / "00000.eml").rename(named / "a\x1b[2J\nb")
    for command in (["history"], ["explain", named, "--top", 999], ["classify", named]):
        assert not set(trained.run(*command).out) & set("\x1b\x07\u202e")


def test_backup_while_running_and_restore(trained):
    backup, probe = trained.folder / "backup.db", make("sly", 1)
    trained.configure(f'[spamd]\nlisten = "127.0.0.1:{free_port()}"')
    trained.start().run("backup", backup)
    before = trained.json("classify", "-", stdin=probe)
    assert backup.stat().st_mode & 0o777 == 0o600
    assert "exists already" in trained.run("backup", backup, status=1).err
    trained.run("train", "--spam", "-", stdin=probe)
    assert "stop it" in trained.run("restore", backup, status=1).err
    trained.stop()
    assert "not a mailfilter backup" in trained.run("restore", trained.config, status=1).err
    assert trained.held() == (41, 40)
    assert "before-restore" in trained.run("restore", backup).out
    assert trained.json("classify", "-", stdin=probe) == before
    assert "from 80 lessons" in trained.run("rebuild").out
    assert trained.json("classify", "-", stdin=probe) == before
