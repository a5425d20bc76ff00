"""The digest as a message: text from mail stays text."""

import email
import email.policy
from html.parser import HTMLParser

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from linkify_it import LinkifyIt

from mailfilter.filter import Outcome
from mailfilter.filter.doubts import Case, Sender
from mailfilter.message.parse import parse
from mailfilter.message.seal import is_review_mail, sealed_message_id
from mailfilter.review.choice import Figures, Kind, Section, choose
from mailfilter.review.inert import PLAIN_ADDRESS, inert
from mailfilter.review.letter import compose

NOW = 1_800_000_000
LINKS = LinkifyIt(options={"fuzzy_ip": True})
PIECES = (
    'http https ftp mailto tel www evil com example 10 0 1 é рф : :// // \\\\ . @ / ( ) < > " &'
    " <a href=x> </bdi> <img src=x> &#46; {{7*7}} =?utf-8?q?=2E?= \u202e \u200b \ud800 \x00 。"
).split()
hostile = st.lists(st.sampled_from([*PIECES, " ", "\r\n", "\r\n* forged"]), max_size=12).map(
    "".join
)


def letter(text="Hello", warnings=(), addresses=("me@example.test",), count=1):
    case = Case(Outcome(1, NOW, "spam", 6.0, None, text or "a", text))
    ((item,),) = (one.items for one in choose([case], 1, lambda _: Sender(text, None, text[:100])))
    sections = [Section(kind, [item] * count, count, text) for kind in Kind]
    figures = Figures(1234, 2, 3, 4, 5, 6)
    return compose(sections, figures, warnings, addresses=addresses, began=NOW - 9999, now=NOW).raw


def read(raw):
    """The plain part, the HTML part's text, and its tags and attributes."""
    mail = email.message_from_bytes(raw, policy=email.policy.default)
    plain, html = (part.get_content() for part in mail.iter_parts())
    parser, tags, texts = HTMLParser(), set(), []
    parser.handle_starttag = lambda tag, attributes: tags.update([tag, *dict(attributes)])
    parser.handle_data = texts.append
    parser.feed(html)
    return plain, "".join(texts), tags


@settings(max_examples=60)
@given(hostile)
@example('<script>x</script><a href="https://evil.com/a">www.evil.com</a> bob@evil.com 10.0.0.1')
def test_nothing_from_mail_becomes_markup_a_line_or_a_link(text):
    raw, is_address = letter(text, [text]), PLAIN_ADDRESS.fullmatch(text)
    plain, shown, tags = read(raw)
    assert tags <= read(letter(warnings=["A warning."]))[2] - {"a", "img", "link", "href", "src"}
    for part in (plain, shown):
        assert {link.schema for link in LINKS.match(part) or ()} <= (
            {"mailto:"} if is_address else set()
        )
    assert plain.count("\n  From ") == len(Kind)
    assert raw.isascii()
    assert is_review_mail(parse(raw))


@settings(max_examples=500)
@given(hostile)
def test_no_link_is_found_in_inert_text(text):
    assert not LINKS.test(inert(text))


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("See https://pay.example/a", "See https: / /pay·example/a"),
        ("ann.lee@shop.example", "ann·lee at shop·example"),
        ("\\\\host\\share", "\\ \\host\\share"),
        ("evil。com", "evil·com"),
        ("skype:pest", "skype: pest"),
        ("192.0.2.1", "192·0·2·1"),
        ("Call +1 555-0100", "Call " + "\u2060".join("+1 555-0100")),
        ("Re: $12.50 at 9:30. Code 48291734... Thanks.", None),
        ("お知らせ。ご確認ください", None),
    ],
)
def test_what_is_changed_and_what_is_not(text, shown):
    assert inert(text) == (shown or text)


def test_the_sender_s_address_can_be_copied():
    for part in read(letter("ann.lee@shop.example"))[:2]:
        assert part.count("ann.lee@shop.example") == len(Kind)
    assert "evil.com" not in "".join(read(letter("www.evil.com@shop.example"))[:2])


def test_warnings_are_in_both_parts():
    warning = "No wanted mail has been learned for 40 days."
    for part in read(letter(warnings=[warning]))[:2]:
        assert part.index(warning) < part.index("Hello")
    assert "attention" not in "".join(read(letter())[:2]).lower()


@pytest.mark.parametrize(
    ("addresses", "sender"),
    [
        (["bob", "bob@example.test"], "bob@example.test"),
        (["bob", "é@example.test", "a\r\nBcc: b@example.test"], "digest@mailfilter.invalid"),
    ],
)
def test_it_is_from_the_reader_s_own_address(addresses, sender):
    assert parse(letter(addresses=addresses)).sender == sender


def test_it_is_recognised_at_its_longest_and_when_a_server_has_rebuilt_it():
    raw = letter("🎁" * 300, count=15)
    mail = email.message_from_bytes(raw, policy=email.policy.default)
    for part in mail.iter_parts():
        text = part.get_content().replace("<head>", "<head>\n<meta name=generator>")
        part.set_content(text, part.get_content_subtype(), "utf-8", "base64")
    mail.set_boundary("another")
    assert is_review_mail(parse(b"X-Store: 1\n" + mail.as_bytes()))
    assert is_review_mail(parse(raw))


def test_the_seal_never_changes_or_old_digests_would_be_learned():
    mail = parse(b"From: a@b.example\nSubject: s\nContent-Type: text/html\n\n<p>t<p><bdi>u</bdi>")
    assert sealed_message_id(mail, "1") == "<1.a3cf02e37c5e034e40d1@digest.mailfilter.invalid>"
