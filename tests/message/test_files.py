import gzip
import os

import pytest

from demo.mail import make
from mailfilter.message.files import Accept, Mail, Skipped, find_files, read_file
from mailfilter.message.parse import parse

MAIL = [
    make("ham", number, body=f"Note {number}\n\nFrom here on, all is well.\n")
    for number in range(3)
]
DIGESTS = [parse(raw) for raw in MAIL]


def read(path, accept=Accept.MAIL):
    found = find_files([str(path)], accept)
    items = [
        item
        for file in found
        for item in ([file] if isinstance(file, Skipped) else read_file(file))
    ]
    return [parse(item.raw) for item in items if isinstance(item, Mail)], [
        i for i in items if isinstance(i, Skipped)
    ]


def mbox(messages=MAIL, separator=b"From a@b Sat Jan  2 00:00:00 2027\n"):
    return b"".join(separator + raw.replace(b"\r\n", b"\n") + b"\n" for raw in messages)


def put(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


@pytest.mark.parametrize(
    "data",
    [
        mbox(),
        mbox().replace(b"\nFrom here", b"\n>From here"),
        b"\xef\xbb\xbf" + mbox().replace(b"\n", b"\r\n"),
        mbox(separator=b"From - Sat Jan 02 00:00:00 2027\nX-Mozilla-Status: 0001\n"),
        mbox(separator=b"From \n"),
        mbox(
            separator=(
                b"From 17@xxx Sat Jan 02 00:00:00 +0000 2027\nX-GM-THRID: 1\nX-Gmail-Labels:"
                b" Inbox\n"
            )
        ),
        gzip.compress(mbox()),
    ],
    ids=["unquoted", "quoted", "windows", "thunderbird", "bare separator", "takeout", "gzip"],
)
def test_mbox_dialects(tmp_path, data):
    assert read(put(tmp_path / "box", data)) == (DIGESTS, [])


@pytest.mark.parametrize("block", [7, 100, 333])
def test_separators_are_found_across_blocks(tmp_path, monkeypatch, block):
    monkeypatch.setattr("mailfilter.message.mbox.BLOCK_BYTES", block)
    assert read(put(tmp_path / "box", mbox(MAIL * 400)))[0] == DIGESTS * 400


def test_apple_mail(tmp_path):
    put(tmp_path / "A.mbox/mbox", mbox(MAIL[:2]))
    put(tmp_path / "A.mbox/table_of_contents", b"\0\1")
    put(tmp_path / "Messages/7.emlx", b"%d   \n%s<?xml?><plist/>" % (len(MAIL[2]), MAIL[2]))
    assert read(tmp_path) == (DIGESTS, [])


def test_maildir_with_subfolders_and_strays(tmp_path):
    for name, raw in zip([".Work/cur/1:2,S", "cur/2:2,S", "new/3"], MAIL, strict=True):
        put(tmp_path / name, raw)
    for name in (
        "tmp/4",
        "cur/5:2,ST",
        ".DS_Store",
        "dovecot.index",
        "dovecot-uidlist",
        "subscriptions",
        ".git/x",
    ):
        put(tmp_path / name, make("spam", 1))
    assert read(tmp_path) == (DIGESTS, [])


def test_junk_inside_a_ham_export_is_left_out(tmp_path):
    put(tmp_path / "cur/1", MAIL[0])
    put(tmp_path / ".Junk/cur/1", make("spam", 1))
    put(tmp_path / "Trash", mbox([make("spam", 2)]))
    moved_away = b"X-Mozilla-Status: 0009\n" + make("spam", 3)
    put(
        tmp_path / "takeout.mbox",
        mbox([b"X-Gmail-Labels: Spam,Unread\n" + make("spam", 4), moved_away, *MAIL[1:]]),
    )
    assert read(tmp_path, Accept.WANTED_MAIL)[0] == DIGESTS
    assert len(read(tmp_path)[0]) == 6


def test_a_folder_whose_only_message_was_moved_away_is_empty(tmp_path):
    digests, (skipped,) = read(put(tmp_path / "a", mbox([b"X-Mozilla-Status: 0009\n" + MAIL[0]])))
    assert (digests, skipped.reason) == ([], "it is marked as deleted")


def test_only_a_maildir_s_files_are_never_split(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert read(put(tmp_path / "exports/new/box", mbox()))[0] == DIGESTS
    put(tmp_path / "cur/1", mbox())
    assert len(read("cur")[0]) == len(read(tmp_path / "cur")[0]) == 1


def test_one_bad_file_does_not_stop_the_rest(tmp_path):
    put(tmp_path / "1.gz", gzip.compress(mbox())[:-30])
    put(tmp_path / "2", b"")
    put(tmp_path / "3.eml", MAIL[0].decode().encode("utf-16"))
    put(tmp_path / "4", b"Shopping: eggs\n")
    put(tmp_path / "5", MAIL[0])
    digests, skipped = read(tmp_path)
    assert digests == DIGESTS[:1]
    assert [item.is_error for item in skipped] == [True, False, False, False]


def test_plain_text_is_read_as_utf_8_or_refused(tmp_path):
    text = "Note: 你好，这是发票\n"
    assert (
        read(put(tmp_path / "a", text.encode("utf-8-sig")), Accept.ANY_TEXT)[0][0].text
        == text.strip()
    )
    assert "UTF-8" in read(put(tmp_path / "b", text.encode("gbk")), Accept.ANY_TEXT)[1][0].reason


@pytest.mark.parametrize("newline", [b"\n", b"\r", b"\r\n"])
@pytest.mark.parametrize("second", [b"", b">From - Sat Jan 02 2027 00:00:00\n"])
def test_mac_exports(tmp_path, newline, second):
    deleted = b"X-Mozilla-Status: 0009\n" + make("spam", 1)
    data = mbox([*MAIL, deleted], b"From a@b Sat Jan  2 00:00:00 2027\n" + second)
    assert read(put(tmp_path / "box", data.replace(b"\n", newline))) == (DIGESTS, [])


@pytest.mark.parametrize("start", [b" stray\n", b"stray line\n", b"From  : a@b.example\n"])
def test_a_message_with_a_sloppy_first_line_is_mail(tmp_path, start):
    (digest,), _ = read(put(tmp_path / "a", start + MAIL[0]))
    assert digest.subject == DIGESTS[0].subject


@pytest.mark.parametrize(
    "folder",
    [
        ".&BCEEPwQwBDw-",
        ".INBOX.Gel&APY-schte Elemente",
        ".&j,dg0TDhMPww6w-",
        ".Ko&AWE-.2024",
        "Inde\u0301sirables.mbox",
        "[Gmail].İstenmeyen",
        "Junk%20Mail",
        "휴지통.sbd",
        os.fsdecode("Courrier indésirable".encode("latin-1")),
    ],
    ids=ascii,
)
def test_junk_and_trash_in_any_language_and_encoding(tmp_path, folder):
    put(tmp_path / ".B&APw-ro/cur/1", MAIL[0])
    put(tmp_path / folder / "cur/1", make("spam", 1))
    assert read(tmp_path, Accept.WANTED_MAIL)[0] == DIGESTS[:1]


@pytest.mark.parametrize(
    "labels",
    [
        "=?UTF-8?Q?Ge=C3=B6ffnet,Papierkorb?=",
        "=?UTF-8?B?0KHQvw==?=\n =?UTF-8?B?0LDQvA==?=",
        "Opened,\n Corbeille,2024",
        "迷惑メール",
        "[Imap]/Trash",
    ],
)
@pytest.mark.parametrize("wanted", [0, 1])
def test_takeout_labels(tmp_path, labels, wanted):
    junk = f"X-Gmail-Labels: {labels}\n".encode() + make("spam", 1)
    good = b'X-Gmail-Labels: Inbox,"Ham, spam, eggs"\n' + MAIL[0]
    path = put(tmp_path / "all.mbox", mbox([junk] + [good] * wanted))
    assert read(path, Accept.WANTED_MAIL)[0] == DIGESTS[:wanted]
