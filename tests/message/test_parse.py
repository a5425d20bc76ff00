import base64

import pytest
from hypothesis import given
from hypothesis import strategies as st

from demo.mail import make
from mailfilter.message.digest import Digest
from mailfilter.message.excerpt import collapsed
from mailfilter.message.framing import MAX_BOUNDARIES, READ_LIMIT
from mailfilter.message.parse import MAX_PARTS, parse
from mailfilter.message.wrappers import taught_by
from tests.message.letters import multipart

RAW = make("ham", 1, body="Dear all,\nFrom today the shed is locked.\n")


def test_charsets_encoded_headers_and_attachment_names():
    text = base64.b64encode("你好，发票".encode("gb2312")).decode()
    raw = multipart(
        "mixed",
        f"Content-Type: text/plain; charset=gb2312\nContent-Transfer-Encoding: base64\n\n{text}",
        "Content-Type: application/pdf\nContent-Disposition: attachment;"
        " filename*=utf-8''r%C3%A9sum%C3%A9.pdf\n\nx",
    )
    digest = parse(
        b'Subject: =?iso-8859-1?q?caf=E9?=\nFrom: "a@b.example, Ann" <Ann@X.example>\n' + raw
    )
    assert (digest.subject, digest.sender, digest.text) == ("café", "ann@x.example", "你好，发票")
    assert digest.parts == "text/plain\napplication/pdf résumé.pdf"


def test_of_two_alternatives_the_html_is_what_counts():
    parts = ("\nplain padding", "Content-Type: text/html\n\n<p>shown</p>")
    assert parse(multipart("alternative", *parts)).text == "shown"
    assert parse(multipart("mixed", *parts)).text == "plain padding shown"


def test_plain_text_that_claims_to_be_base64_is_read():
    digest = parse(make("spam", 1, Content_Transfer_Encoding="base64", body="cheap! pills!"))
    assert digest.text == "cheap! pills!"


@pytest.mark.parametrize(
    "variant",
    [
        RAW.replace(b"\r\n", b"\n"),
        RAW.replace(b"\r\n", b"\r"),
        b"\xef\xbb\xbf" + RAW,
        b"X-Spam-Level: *\r\n\xef\xbb\xbf" + RAW,
        b"From someone Sat Jan  2 00:00:00 2027\n"
        + RAW.replace(b"\nFrom today", b"\n>From today")
        + b"\n",
        RAW.replace(b"Subject: ", b"Subject: [SPAM] ***SPAM*** "),
        b"X-Spam-Flag: YES\r\nx-spam-status: Yes,\r\n score=9\r\nX-Bogosity:"
        b" Spam\r\nX-Rspamd-Score: 9\r\n" + RAW,
        b"Status: RO\r\nX-UID: 7\r\nX-Keywords: Junk\r\nX-Mozilla-Status: 0001\r\nX-Gmail-Labels:"
        b" Spam\r\n" + RAW,
    ],
)
def test_the_way_a_message_came_makes_no_difference(variant):
    assert parse(variant) == parse(RAW)


def test_identity_survives_a_re_upload_but_tells_mail_apart():
    identity = parse(RAW).identity
    body = base64.b64encode(RAW.partition(b"\r\n\r\n")[2]).decode()
    rebuilt = make(
        "ham", 1, Content_Transfer_Encoding="base64", X_Added="1", Received="other", body=body
    )
    assert parse(rebuilt).identity == identity
    for old, new in [
        (b"shed is", b"barn is"),
        (b"Subject: ", b"Subject: x"),
        (b"From: ", b"From: x"),
        (b"<ham", b"<x"),
    ]:
        assert parse(RAW.replace(old, new)).identity != identity


def test_identity_is_frozen():
    raw = (
        b"Message-ID: <1@a.example>\nFrom: a@a.example\nDate: today\nSubject: Hello\n\nSome text.\n"
    )
    assert parse(raw).identity == "3a7622e1067d92464caf3090.883fbf182b1cac95"


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        (b"A: b\nB: c\nstray line\nC: d\nSubject: x\n\ntext", "e9b5fc0140bee1be3283d637"),
        (b"A: b\nB: c\n d\nSubject: x\n y\nC: e\n\ntext", "f7ed34250f279af56dc8f71d"),
        (b" A: b\nB : c\nDate: d\n\ntext", "30bcab753eb5a3b5bca4dac7"),
        (b"A: b\nB: c\nContent-Transfer-Encoding: base64\n\ndGV4dA==", "ff1f3ca18a5b700c798c9c5d"),
    ],
)
def test_the_first_half_of_an_identity_is_frozen_for_malformed_headers_too(raw, expected):
    assert parse(raw).identity.partition(".")[0] == expected


def test_the_start_of_a_message_gives_the_same_digest_as_all_of_it():
    attachment = base64.encodebytes(bytes(600_000)).decode()
    raw = multipart(
        "mixed",
        "\nSee the scans.",
        f"Content-Type: image/png\nContent-Transfer-Encoding: base64\n\n{attachment}",
    )
    assert parse(raw[:READ_LIMIT]) == parse(raw.replace(b"\r\n", b"\n"))
    assert (parse(raw).text, parse(raw).defects) == ("See the scans.", "")


def test_parts_past_the_limit_are_read_as_text_of_the_last():
    digest = parse(multipart("mixed", *(f"\npart{n}" for n in range(MAX_BOUNDARIES + 5))))
    assert f"part{MAX_BOUNDARIES + 4}" in digest.text
    assert len(digest.parts.split()) == MAX_PARTS


def test_an_encoded_line_break_cannot_forge_a_header():
    assert (
        parse(make("ham", 1, X_Note="=?utf-8?q?a=0Ain-reply-to_<x@y>?=")).header("in-reply-to")
        == []
    )


def test_spamassassin_s_wrapper_is_taken_off():
    original = "Content-Type: message/rfc822; x-spam-type=original\nContent-Disposition: inline\n\n"
    report = multipart(
        "mixed", "\nSpam detection software found...", original + RAW.decode().replace("\r", "")
    )
    assert taught_by(report) == [parse(RAW)]
    assert taught_by(RAW) == [parse(RAW)]


_PIECES = (
    b"\n|\r\n\r\n|\0|\xff|Subject: |From: <|=?utf-16?b?2AA=?=|--b\n|<frameset>|&#xD800;"
    b"|Content-Type: multipart/mixed; boundary=b\n|Content-Type: text/html; charset=utf-7\n\n"
    b"|Content-Transfer-Encoding: base64\n|<p style=font-size:0>|<a href>|<svg><a href=x>"
    b"|Content-Type: message/rfc822\n\n|Authentication-Results: a; dkim=pass (|Received: from "
    b"|<p style=color:rgb(|calc(|var(--a)|<style>|@media |{|}|\x1b$B|+2AA-"
    b"|; name*=|Content-Type: a/b"
    b"|<style>.a{display:none}</style><html class=a>|<template><b hidden>"
).split(b"|")


@given(
    st.lists(st.sampled_from(_PIECES) | st.binary(max_size=5), max_size=30).map(b"".join),
    st.booleans(),
)
def test_any_bytes_give_a_digest_that_survives_storage(raw, as_html):
    digest = parse(b"Content-Type: text/html\n\n" * as_html + raw)
    assert Digest.unpack(digest.pack()) == digest
    assert digest.authentication != "pass"


def test_every_kind_of_blank_space_is_collapsed():
    blanks = [chr(code) for code in range(0x10000) if chr(code).isspace()]
    assert collapsed("".join(f"{blank}a{blank}" for blank in blanks)) == " ".join("a" * len(blanks))
