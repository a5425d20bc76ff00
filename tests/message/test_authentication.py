from collections import Counter
from pathlib import Path

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st
from publicsuffixlist import PSLFILE, PublicSuffixList

from mailfilter.message.authentication import (
    MIN_MESSAGES,
    Findings,
    authenticate,
    claim,
    organisation,
    own_servers,
)
from mailfilter.message.digest import Digest
from mailfilter.message.parse import parse

DELIVERY = "Received: from mx.home.example ([127.0.0.1]) by imap.home.example with LMTP"
BORDER = "Received: from out.bank.example (out.bank.example [203.0.113.5]) by mx.home.example"
EARLIER = "Received: from desk ([198.51.100.7]) by out.bank.example"
DKIM = "dkim=pass header.d=bank.example"
SPF = "spf=pass smtp.mailfrom=a@bank.example"
PASS, FAIL = (f"dmarc={outcome} header.from=bank.example" for outcome in ("pass", "fail"))


def by(results, server="mx.home.example"):
    return f"Authentication-Results: {server}; {results}"


def mail(*headers):
    return parse("\n".join([*headers, "From: a@mail.bank.example", "", "x"]).encode())


def learned(*digests):
    return own_servers(Counter(map(claim, digests * MIN_MESSAGES)))


@pytest.mark.parametrize(
    ("results", "expected"),
    [
        (f"{SPF}; dmarc=pass(p=none) header.from=bank.example", "pass"),
        ("dmarc=pass header.from=<a@mail.bank.example>", "pass"),
        (f"{DKIM}; DMARC = Fail", "fail"),
        ("dmarc=pass header.from=other.example", "none"),
        ('dkim=pass header.d="news.bank.example"', "pass"),
        ("dkim=fail header.d=a.example; dkim=pass header.i=@bank.example; dmarc=none", "pass"),
        ("dkim=pass header.d=bank.example.evil.example", "none"),
        ("dkim=pass header.d=evil.example header.i=@bank.example", "none"),
        ("dkim=fail header.d=bank.example", "none"),
        ("dkim=pass", "none"),
        (SPF, "none"),
        ('spf=none (x (y); dmarc=pass) smtp.mailfrom="; dmarc=pass"@x', "none"),
        ('spf=none (of "x); dmarc=pass ("@x)', "none"),
    ],
)
def test_results(results, expected):
    assert mail(by(results), BORDER).authentication == expected


def test_the_findings_hold_each_method_and_the_signers():
    digest = mail(by(f"dkim=pass header.d=esp.example; {DKIM}"), by("spf=softfail"), BORDER)
    expected = Findings("pass", "pass", "softfail", "none", ("esp.example", "bank.example"), True)
    assert authenticate(digest) == expected


LAYOUTS = {
    "above the border": lambda dmarc: (DELIVERY, by(dmarc), by(DKIM), BORDER, EARLIER),
    "below the border": lambda dmarc: (BORDER, by(f"{SPF}; {dmarc}"), EARLIER),
    "appended": lambda dmarc: (BORDER, EARLIER, by(dmarc)),
    "split": lambda dmarc: (BORDER, by("bimi=none"), by(SPF), by(dmarc)),
    "several hosts": lambda dmarc: (by("bimi=x", "a.home.example"), by(dmarc, "b.home.example")),
    "unnamed": lambda dmarc: (
        "Received: from a.outlook.com (2603:10b6::1) by b.outlook.com",
        f"Authentication-Results: {SPF};{dmarc}",
        BORDER.replace("mx.home.example", "c.outlook.com"),
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=list(LAYOUTS))
def test_the_server_is_learned_wherever_it_writes(layout):
    genuine, forged = mail(*layout(PASS)), mail(*layout(FAIL))
    servers = learned(genuine)
    assert [authenticate(d, servers).overall for d in (genuine, forged)] == ["pass", "fail"]


_FORGED = [by(PASS), by(DKIM), by(f"{DKIM}; {PASS}"), by(PASS, "evil.example"), BORDER, DELIVERY]


@given(st.lists(st.sampled_from([*_FORGED, EARLIER]), max_size=6))
def test_nothing_that_a_sender_writes_makes_a_pass(forged):
    above, below = (learned(mail(*LAYOUTS[f"{at} the border"](PASS))) for at in ("above", "below"))
    for own, servers in [
        ((DELIVERY, BORDER), ()),
        ((DELIVERY, BORDER), above),
        ((BORDER.replace("from out.bank.example", "from by"),), above),
        ((BORDER.replace("from out.bank.example", "from [127.0.0.1]"),), above),
        ((by("dkim=none"), BORDER), ["home.example"]),
        ((BORDER, by("spf=none")), below),
        ((BORDER, by("spf=pass smtp.mailfrom=evil.example")), below),
        ((BORDER, by(FAIL)), below),
        ((BORDER.replace("mx.home", "mx.work"),), below),
    ]:
        assert authenticate(mail(*own, *forged), servers).overall != "pass", own


def test_a_server_that_adds_none_is_not_given_one():
    from_senders = mail(BORDER, by(PASS, "bank.example")), mail(BORDER, EARLIER, by(PASS, "x.test"))
    assert learned(mail(BORDER), *from_senders) == learned(from_senders[1]) == frozenset()


def test_with_little_mail_only_a_failure_is_believed():
    genuine = mail(by("bimi=none"), by(PASS))
    assert own_servers({claim(genuine): MIN_MESSAGES - 1}) == frozenset()
    assert (genuine.authentication, mail(by("arc=none"), by(FAIL)).authentication) == (
        "none",
        "fail",
    )


def test_each_account_has_its_own_server():
    work = mail(BORDER.replace("mx.home", "mx.work"), by(PASS, "work.example"))
    servers = learned(work, *[mail(BORDER, by(PASS))] * 9)
    assert authenticate(work, servers).overall == "pass"
    assert authenticate(mail(BORDER, by(PASS, "work.example")), servers).overall == "none"


def test_a_setting_names_the_server():
    digest = mail(by(FAIL, "list.example"), by(PASS))
    assert authenticate(digest, ["MX2.home.example"]).overall == "pass"
    assert authenticate(digest, ["other.example"]) == Findings(is_checked=True)


def test_a_digest_of_the_first_release_still_serves():
    fields = ["id", "", "a@bank.example", *[""] * 8, f"mx.home.example; {PASS}", "text=1"]
    digest = Digest.unpack(zstandard.compress("\0".join(fields).encode()))
    assert (digest.measure("text"), digest.authentication) == (1, "none")
    for servers in (learned(digest), learned(mail(by(PASS), BORDER))):
        assert authenticate(digest, servers).overall == "pass"


@pytest.mark.parametrize(
    ("domain", "expected"),
    [
        ("Mail.Bank.co.uk.", "bank.co.uk"),
        ("a.b.bank.example", "bank.example"),
        ("x.ann.github.io", "ann.github.io"),
        ("www.bücher.de", "xn--bcher-kva.de"),
        ("www.shop.xn--55qx5d.cn", "shop.xn--55qx5d.cn"),
        ("a.b.xn--ib9b", "b.xn--ib9b"),  # half of a surrogate pair
        *((name, name) for name in ("co.uk", "localhost", "192.0.2.1", "")),
    ],
)
def test_organisations(domain, expected):
    assert organisation(domain) == expected


def test_organisations_are_those_of_the_whole_list():
    whole = PublicSuffixList()
    lines = Path(PSLFILE).read_text("utf-8").splitlines()
    rules = [line.split()[0] for line in lines if line.isascii() and line[:1] not in "/ "]
    for rule in rules[::7] + [rule for rule in rules if rule[0] in "*!"]:
        domain = "a.b." + rule.lstrip("!").replace("*", "c")
        assert organisation(domain) == whole.privatesuffix(domain)
