import base64

import pytest
from hypothesis import given
from hypothesis import strategies as st

from demo.mail import make
from mailfilter.message.digest import Digest
from mailfilter.message.parse import MAX_PARTS, READ_LIMIT, parse
from mailfilter.message.wrappers import unwrap

RAW = make("ham", 1, body="Dear all,\nFrom today the shed is locked.\n")


def html(source):
    return parse(make("ham", 1, Content_Type="text/html; charset=utf-8", body=source))


def multipart(kind, *parts):
    body = "".join(f"--b\n{part}\n" for part in parts) + "--b--\n"
    return make("ham", 1, Content_Type=f"multipart/{kind}; boundary=b", body=body)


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


def test_html_becomes_visible_text_and_links():
    digest = html(
        "<title>t</title><style>p{}</style><script>s</script><p>pi<b>ll</b>s&amp;<!-- c"
        ' -->more</p><p>next<a href="https://shop.example/x">here</a><img'
        ' src="http://img.example/1.png">'
    )
    assert digest.text == "pills&more nexthere"
    assert digest.links == "shop.example/x\nimg.example/1.png"


@pytest.mark.parametrize(
    "hiding",
    [
        '<div style="DISPLAY : none"><p style="display:none">x</p>{}</div>',
        '<span style="font-size:0px">{}</span>',
        '<span style="opacity:0">{}</span>',
        '<div style="max-height:0;overflow:hidden">{}</div>',
        '<p hidden style="margin:0">{}</p>',
        '<font color="#FFFFFF">{}</font>',
        '<style>.a, #b {{ visibility: hidden }}</style><p class="a">{}</p>',
    ],
)
def test_hidden_text_is_kept_apart(hiding):
    digest = html("<p>shown</p>" + hiding.format("padding " * 50))
    assert digest.text == "shown"
    assert "padding" in digest.hidden


@pytest.mark.parametrize(
    "layout",
    [
        '<table><tr><td style="font-size:0px"><div style="font-size:14px">{}</div></table>',
        '<div style="background:#003"><p style="color:#fff">{}</p></div>',
        '<style>@media (max-width:600px) {{ .a {{ display:none }} }}</style><p class="a">{}</p>',
        '<p style="font-size:0.9em;opacity:0.8;line-height:0">{}</p>',
    ],
)
def test_ordinary_layout_hides_nothing(layout):
    assert html(layout.format("news " * 50)).text.count("news") == 50


def test_of_two_alternatives_the_html_is_what_counts():
    parts = ("\nplain padding", "Content-Type: text/html\n\n<p>shown</p>")
    assert parse(multipart("alternative", *parts)).text == "shown"
    assert parse(multipart("mixed", *parts)).text == "plain padding shown"


def test_what_cannot_be_decoded_is_read_raw_and_named():
    digest = parse(make("spam", 1, Content_Transfer_Encoding="base64", body="cheap! pills!"))
    assert (digest.text, digest.defects, digest.message_id) == (
        "cheap! pills!",
        "undecodable",
        "<spam.1@" + digest.sender_domain + ">",
    )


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
    assert parse(raw).identity == "3a7622e1067d92464caf3090"


def test_the_start_of_a_message_gives_the_same_digest_as_all_of_it():
    attachment = base64.encodebytes(bytes(600_000)).decode()
    raw = multipart(
        "mixed",
        "\nSee the scans.",
        f"Content-Type: image/png\nContent-Transfer-Encoding: base64\n\n{attachment}",
    )
    assert parse(raw[:READ_LIMIT]) == parse(raw.replace(b"\r\n", b"\n"))
    assert (parse(raw).text, parse(raw).defects) == ("See the scans.", "")


def test_parts_past_the_limit_are_not_read():
    digest = parse(
        multipart("mixed", *(f"Content-Type: text/plain\n\npart{n}" for n in range(MAX_PARTS + 5)))
    )
    assert digest.text.endswith(f"part{MAX_PARTS - 1}")


@pytest.mark.parametrize(
    ("results", "expected"),
    [
        ("mx; spf=pass; dmarc=pass (p=none) header.from=bank.example", "pass"),
        ("mx; DMARC=fail header.from=bank.example", "fail"),
        ("mx; dmarc=pass header.from=other.example", "none"),
        ('mx; spf=none (x; dmarc=pass) smtp.mailfrom="; dmarc=pass"@x', "none"),
    ],
)
def test_dmarc_results(results, expected):
    assert (
        parse(make("ham", 1, From="a@bank.example", Authentication_Results=results)).authentication
        == expected
    )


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
    assert parse(unwrap(report)) == parse(RAW)
    assert unwrap(RAW) is RAW


_PIECES = (
    b"\n|\r\n\r\n|\0|\xff|Subject: |From: <|=?utf-16?b?2AA=?=|--b\n|<frameset>|&#xD800;"
    b"|Content-Type: multipart/mixed; boundary=b\n|Content-Type: text/html; charset=utf-7\n\n"
    b"|Content-Transfer-Encoding: base64\n|<p style=font-size:0>|<a href>|<svg><a href=x>"
    b"|<style>.a{display:none}</style><html class=a>|<template><b hidden>"
).split(b"|")


@given(
    st.lists(st.sampled_from(_PIECES) | st.binary(max_size=5), max_size=30).map(b"".join),
    st.booleans(),
)
def test_any_bytes_give_a_digest_that_survives_storage(raw, as_html):
    digest = parse(b"Content-Type: text/html\n\n" * as_html + raw)
    assert Digest.unpack(digest.pack()) == digest
