import base64
import email
import quopri
import re

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from mailfilter.message.excerpt import MAX_TEXT_CHARS
from mailfilter.message.framing import frame
from mailfilter.message.mime import MAX_STATUS_BLOCKS, read_mime
from mailfilter.message.parameters import read_parameters
from mailfilter.message.parse import parse
from mailfilter.message.wrappers import taught_by, unwrap_report
from tests.message.letters import HEAD, HTML, PITCH, b64, letter, multipart, nest

BASE64 = "Content-Type: text/html\nContent-Transfer-Encoding: base64\n\n"
ENCODED = b64(f"<p>{PITCH}</p>" + " " * 70)
ORIGINAL = HEAD + "Message-ID: <1@shop.example>\n" + nest("alternative", "\nx", HTML, boundary="i")
ATTACHED = "Content-Type: message/rfc822\n\n" + ORIGINAL
RUSSIAN, JAPANESE = "Дешёвые часы отправим сегодня вечером", "激安の腕時計を今夜お届けします"
CHINESE, KOREAN = "便宜的手表今晚发货，请立即购买", "저렴한 시계를 오늘 밤에 보내 드립니다"
MIXED = nest("mixed", BASE64 + ENCODED)


@pytest.mark.parametrize(
    "rest",
    [
        BASE64 + ENCODED.replace("=", ""),
        BASE64 + ENCODED.replace("=", "")[:-2],
        BASE64 + "!".join(ENCODED),
        BASE64 + " ".join(ENCODED),
        BASE64 + ENCODED.replace("\n", "\n\n"),
        BASE64 + b64(PITCH[:4]) + b64(PITCH[4:]),
        BASE64.replace("base64", '"BASE64" (x) ') + ENCODED,
        BASE64.replace("base64", "quoted-printable") + "Cheap wat= \nches=20ship tonight",
        "Content-Transfer-Encoding: x-uuencode\n\nbegin 644 a\n"
        ":0VAE87 @=V%T8VAE<R!S:&EP('1O;FEG:'0 \n`\nend",
        MIXED.replace("--b--", " --b--"),
        MIXED.replace("\n--b", "\n\t--b"),
        MIXED.replace("--b--", ""),
        MIXED.replace("--b\n", "--b  \n"),
        MIXED.replace("; boundary", " boundary"),
        MIXED.replace("; boundary", ";\nboundary"),
        MIXED.replace("boundary=b", 'BOUNDARY = "b'),
        MIXED.replace("boundary=b", "boundary=b (parts)"),
        MIXED.replace("boundary=b", "boundary*0=b"),
        MIXED.replace("text/html\n", "text/html\nstray line\n"),
        MIXED.replace("Content-Type:", "Content-Type :"),
        "Content-Type: text/plain\n" + MIXED,
        MIXED.replace("\n\n", "\nContent-Type: text/plain\n\n", 1),
        "stray line\n" + HTML,
        HTML.replace("text/html", "Text / HTML charset=utf-8"),
        f"Content-Type: multipart/mixed; boundary=lost\n\n{PITCH}",
        f"Content-Type: nonsense\n\n{PITCH}",
        "Content-Type: text/plain; format=flowed; delsp=yes\n\nCheap wat \nches ship tonight",
        PITCH,
    ],
)
def test_sloppy_mime_is_forgiven(rest):
    digest = letter(rest)
    assert (digest.text, digest.subject, digest.sender) == (PITCH, "Offer", "vera@shop.example")


_LINES = (
    "|||text|--b|--b|--b |--b--|--bb|--c|--c--|From x|: x| more|A: b"
    "|Content-Type: multipart/mixed; boundary=c;|Content-Type: multipart/mixed"
).split("|")


def _outline(part):
    return sorted(set(part.defects)), [*map(_outline, part.children)] or part.content.split()


def _outline_by_python(part):
    defects = {type(defect).__name__.removesuffix("Defect") for defect in part.defects}
    inner = part.get_payload()
    children = [*map(_outline_by_python, inner)] if part.is_multipart() else inner.encode().split()
    return sorted(defects), children


@given(st.lists(st.sampled_from(_LINES), max_size=25))
def test_parts_and_their_defects_are_those_of_python_s_parser(lines):
    raw = "\n".join(["Content-Type: multipart/mixed; boundary=b\n\n--b", *lines, "end"]).encode()
    # Python forgives less, and believes the first of several types.
    head, body, _ = frame(raw)
    assume(not re.search(rb"mixed\n(.+\n)*Content-Type", body))
    mended = email.message_from_bytes(head[1:] + b"\n" + body)
    assert _outline(read_mime(raw)) == _outline_by_python(mended)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('; A = "x;y" ;b=z;a=again', {"a": "x;y", "b": "z"}),
        (r'; name="a\";b"; c=d', {"name": 'a";b', "c": "d"}),
        ('; name="never; closed=x', {"name": "never; closed=x"}),
        (" charset=a (note) name=b", {"charset": "a", "name": "b"}),
        ("; name*1=b; name*0=a", {"name": "ab"}),
        ("; name*=iso-8859-1'fr'%E9", {"name": "\xc3\xa9"}),
        ("; name*=utf-8''a; name=b", {"name": "b"}),
    ],
)
def test_parameters(text, expected):
    assert read_parameters(text) == expected


def test_each_block_of_a_delivery_status_is_a_part():
    status = "Content-Type: message/delivery-status\n\nA: b\n\nC: d\nmailbox full\n"
    digest = letter(nest("report", status))
    assert (digest.parts, digest.text) == ("text/plain\ntext/plain", "mailbox full")


def test_blocks_past_the_limit_are_no_parts_and_hide_none():
    status = "Content-Type: message/delivery-status\n\n" + "A: b\n\n" * (MAX_STATUS_BLOCKS + 1)
    digest = letter(nest("report", status, HTML))
    assert (digest.parts, digest.text) == ("message/delivery-status\ntext/html", PITCH)


def test_a_footer_below_base64_is_text():
    encoded = b64(PITCH + " ")
    assert "=" not in encoded
    assert letter(f"{BASE64}{encoded}\n-- \nHikers list").text == f"{PITCH} -- Hikers list"


@pytest.mark.parametrize("width", [76, 1_000_000])
def test_the_size_limit_does_not_break_base64(width):
    encoded = base64.b64encode(f"{PITCH} ".encode() * 20_000).decode()
    lines = (encoded[at : at + width] for at in range(0, len(encoded), width))
    assert letter(BASE64 + "\n".join(lines)).text.startswith(PITCH)


@pytest.mark.parametrize(
    "head",
    [
        " stray\n" + HEAD,
        "stray line\n" + HEAD,
        HEAD.replace("From:", "From  :").replace("Subject:", "Subject\t:"),
        HEAD.replace("\n", "\nGrüße: x\n", 1),
        "From x Sat Jan  2 00:00:00 2027\n>From - Sat Jan 02 2027 00:00:00\n" + HEAD,
    ],
)
def test_sloppy_headers_lose_nothing(head):
    digest = parse((head + HTML).encode())
    assert (digest.text, digest.subject, digest.sender) == (PITCH, "Offer", "vera@shop.example")


@pytest.mark.parametrize(
    ("text", "codec", "label"),
    [
        *((JAPANESE, codec, "") for codec in ("iso2022_jp", "shift_jis", "euc_jp", "utf-8")),
        *((RUSSIAN, codec, "") for codec in ("koi8-r", "cp1251", "utf-8", "utf-16")),
        *((RUSSIAN, "utf-8", label) for label in ("us-ascii", "unknown-8bit", "UTF8", "default")),
        (JAPANESE + "①", "cp932", "cp932"),
        (JAPANESE + "①", "cp932", "shift_jis"),
        (CHINESE, "gbk", ""),
        (CHINESE, "gbk", "cp936"),
        (CHINESE + "們😀", "gb18030", "gb2312"),
        (KOREAN, "cp949", "cp949"),
        (KOREAN, "cp949", "ks_c_5601-1987"),
        (RUSSIAN, "utf-7", "utf-7"),
        ("5 € café", "cp1252", "iso-8859-1"),
        (PITCH, "ascii", "cp037"),
    ],
)
def test_charsets(text, codec, label):
    data = text.encode(codec)
    word = f"=?{label}?B?{base64.b64encode(data).decode().rstrip('=')}?="
    kind = f"Content-Type: text/plain; charset={label}\nContent-Transfer-Encoding: base64"
    digest = parse(f"Subject: {word}\n{kind}\n\n{b64(data)}".encode())
    assert (digest.text, digest.subject) == (text, text)


def test_html_may_name_its_own_charset():
    page = '<meta charset="koi8-r"><p>Да'.encode("koi8-r")
    assert parse(b"Content-Type: text/html\n\n" + page).text == "Да"


@pytest.mark.parametrize(
    ("subject", "expected"),
    [
        (b"=?utf-8?q?caf=C3?=\n =?UTF-8?B?qQ?= au lait", "café au lait"),
        (b"a=?utf-8*fr?q?caf=C3=A9 noir?=b", "acafé noirb"),
        (b"=?utf-8?q?a?= =?iso-8859-1?q?=E9?=", "aé"),
        ("=?utf-8?Q?voilà_5_€?= né".encode(), "voilà 5 € né"),
        ("=?koi8-r?q?Да?=".encode("koi8-r"), "Да"),
        (RUSSIAN.encode(), RUSSIAN),
        (RUSSIAN.encode("cp1251"), RUSSIAN),
        (b"***SPAM***=?utf-8?q?caf=C3=A9?=", "café"),
        (b"Re: [SPAM] Lunch", "Re: Lunch"),
        (b"[SPAM] AW: Fwd: *** SPAM *** Re[2]: {Spam?} Lunch", "AW: Fwd: Re[2]: Lunch"),
        ("回复：[hikers] [Possible SPAM] Lunch".encode(), "回复：[hikers] Lunch"),
        (b"Re: what is (spam) made of", "Re: what is (spam) made of"),
    ],
)
def test_subjects(subject, expected):
    assert parse(b"Subject: " + subject + b"\n\nx").subject == expected


IMAGE = "Content-Type: text/html\n\n<img src=http://a.example/x>"


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        (nest("ALTERNATIVE", "\npadding", HTML), PITCH),
        (nest("alternative", HTML, "\npadding"), PITCH),
        (nest("alternative", HTML.replace(PITCH, "padding"), HTML), PITCH),
        (nest("alternative", HTML, "Content-Type: text/x-other\n\npadding"), PITCH),
        (nest("alternative", "\npadding", IMAGE), ""),
        (nest("alternative", "\npadding", nest("related", IMAGE, boundary="c")), ""),
        (nest("alternative", f"\n{PITCH}", "Content-Type: text/html\n\n"), PITCH),
        (nest("related", HTML, "Content-ID: <a>\n\npadding"), PITCH),
        (nest("mixed", nest("alternative", "\nx", HTML, boundary="c"), "\nPS"), f"{PITCH} PS"),
        (nest("mixed", HTML.replace(f"{PITCH}</p>", "<div hidden>"), HTML), PITCH),
        (nest("mixed", "\nmultipart/alternative", HTML), f"multipart/alternative {PITCH}"),
        (nest("mixed", "\nSee:", ATTACHED), f"See: Offer {PITCH}"),
        (nest("digest", "\n" + ORIGINAL), f"Offer {PITCH}"),
        (
            nest("mixed", BASE64.replace("text/html", "message/rfc822") + b64(ORIGINAL)),
            f"Offer {PITCH}",
        ),
        (
            nest("report", "Content-Type: message/delivery-status\n\nA: b", ATTACHED),
            f"Offer {PITCH}",
        ),
        (nest("mixed", f"Content-Disposition: attachment\n\n{PITCH}", "\nHi"), f"Hi {PITCH}"),
        (nest("mixed", HTML.replace("text/html", "application/octet-stream; name=a.HTM")), PITCH),
        (nest("mixed", f"Content-Type: application/pdf; name=a.pdf\n\n{PITCH}"), ""),
        (
            'Content-Type: text/calendar\n\nBEGIN:VEVENT\nUID:1\nSUMMARY;X="a:b":Cheap wat\n ches'
            "\nDESCRIPTION:ship\\ntonight\nEND:VEVENT",
            PITCH,
        ),
    ],
)
def test_the_parts_that_are_shown(rest, expected):
    assert letter(rest).text == expected


def test_alternatives_within_alternatives_are_each_looked_at_once():
    rest = HTML
    for level in range(90):
        rest = nest("alternative", rest, "\npadding", boundary=f"b{level}.")
    assert letter(rest).text == PITCH


@pytest.mark.parametrize(
    "attachment",
    [
        ATTACHED,
        BASE64.replace("text/html", "application/octet-stream; name=a.eml") + b64(ORIGINAL),
        'Content-Type: application/octet-stream; name="=?utf-8?b?w6kuZW1s?="\n\n' + ORIGINAL,
    ],
)
def test_a_bare_forward_teaches_what_it_holds(attachment):
    raw = multipart("mixed", "\nThis got through.\n-- \nAnn, https://ann.example", attachment)
    assert taught_by(raw) == [parse(ORIGINAL.encode())._replace(wrapper=parse(raw).identity)]
    assert unwrap_report(raw) is raw


def test_a_forward_of_several_teaches_each():
    raw = multipart("mixed", ATTACHED, ATTACHED.replace("Offer", "Again"))
    assert [one.subject for one in taught_by(raw)] == ["Offer", "Again"]


@pytest.mark.parametrize(
    "raw",
    [
        multipart("mixed", "\n" + "We should talk about this on Monday. " * 5, ATTACHED),
        multipart("mixed", "\nBuy at http://watch.example", ATTACHED),
        multipart("mixed", ATTACHED, "Content-Type: application/pdf\n\nx"),
        multipart("mixed", "Content-Type: application/x-mimearchive; name=a.MHT\n\n" + ORIGINAL),
        multipart("report", "\nUndelivered.", ATTACHED),
        multipart("mixed", "\nUndelivered.", ATTACHED, From="MAILER-DAEMON@mx.example"),
        multipart("mixed", "\nUndelivered.", ATTACHED, Return_Path="<>"),
        multipart("mixed", "Content-Type: message/delivery-status; name=a.txt\n\nA: b", ATTACHED),
    ],
)
def test_letters_and_bounces_teach_themselves(raw):
    assert taught_by(raw) == [parse(raw)]


@pytest.mark.parametrize("other", ["<p>Other", f"<p>{PITCH}</p><a href=http://evil.example>"])
def test_other_html_under_the_same_headers_is_another_message(other):
    one, two = (
        letter(nest("alternative", "\nsame", part)).identity.split(".")
        for part in (HTML, f"Content-Type: text/html\n\n{other}")
    )
    assert (one[0] == two[0], one[1] == two[1]) == (True, False)


@given(st.lists(st.sampled_from(["\nFrom x", "\n>From y", "é", "=", " ", "<b>", "word" * 30])))
def test_the_contents_half_of_an_identity_survives_re_encoding(pieces):
    page = "<p>" + "".join(pieces) + "."
    kind = "Content-Type: text/html; charset=utf-8\nContent-Transfer-Encoding: "
    parts = (
        f"{kind}8bit\n\n{page}",
        f"{kind}base64\n\n{b64(page)}",
        f"{kind}quoted-printable\n\n{quopri.encodestring(page.encode()).decode()}",
    )
    assert len({letter(nest("alternative", "\nsame", part)).identity for part in parts}) == 1


def test_a_message_past_the_size_limit_keeps_its_identity_when_re_encoded():
    page = "".join(f"<p>line {n}\n" for n in range(40_000))
    parts = (f"Content-Type: text/html\n\n{page}", BASE64 + b64(page))
    assert len({letter(nest("alternative", "\nsame", part)).identity for part in parts}) == 1


@pytest.mark.parametrize("count", [1000, 1001, 30_000])
def test_a_long_text_keeps_its_start_and_its_end(count):
    text = " ".join(f"w{n:05}" for n in range(count))
    digest = letter("\n" + text)
    assert digest.measure("text") == len(text)
    assert (digest.text[:4000], digest.text[-3000:]) == (text[:4000], text[-3000:])
    assert digest.text == text or len(digest.text) <= MAX_TEXT_CHARS < len(text)


def test_the_headers_that_tell_of_the_sender_outlast_any_others():
    names = ("return-path", "reply-to", "message-id", "list-unsubscribe", "list-id", "list-post")
    heap = "".join(f"X-{n}: {'x' * 100}\n" for n in range(400))
    digest = letter(heap + "".join(f"{name}: <a@b.example>\n" for name in names) + "\nx")
    assert {digest.first_header(name) for name in names} == {"<a@b.example>"}
    assert digest.reply_to == "a@b.example"
