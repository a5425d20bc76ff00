"""Who sent a message: first messages, forgeries, look-alikes, and providers' verdicts."""

import pytest

from demo.mail import make
from mailfilter import Filter
from mailfilter.config.load import parse_settings
from mailfilter.config.settings import Account, Settings
from mailfilter.message.names import name_fit
from mailfilter.message.parse import parse
from tests.support.firms import FIRMS, SERVER, letter, notice, phish, results

SHOP = ("Kestrel Books", "kestrel.example")


@pytest.fixture
def filter_():
    with Filter(Settings()) as opened:
        for number in range(80):
            opened.teach(letter(number), "ham")
            opened.teach(phish(number), "spam")
        yield opened


def explained(filter_, raw):
    return filter_.explainer.explain(parse(raw), "default", 3)


def send(filter_, **headers):
    store = filter_.account_store(Account("", "", "home", user="default"))
    with store.unit_of_work():
        store.note_sent([parse(make("ham", 900, From="me@example.test", **headers))])


def test_first_messages_from_self_consistent_senders_survive_the_phishing_that_copies_them(filter_):
    firsts = [filter_.judge(notice(500 + number, *firm)) for number, firm in enumerate(FIRMS)]
    assert [one.verdict for one in firsts].count("spam") == 0
    assert "its name, signed domain and links agree" in {one.rule for one in firsts}
    assert [filter_.judge(phish(n)).verdict for n in range(600, 700)].count("spam") >= 90


@pytest.mark.parametrize(
    "flaw", [{"dmarc": "none"}, {"dmarc": "fail"}, {"link": "login.example"}], ids=str
)
def test_a_first_message_whose_parts_disagree_has_no_protection(filter_, flaw):
    assert filter_.judge(notice(500, *SHOP, **flaw)).verdict == "spam"


@pytest.mark.parametrize(
    ("name", "domain", "verdict"),
    [
        ("Outlook Team", "outlook.com", "spam"),
        ("Proton", "notify.proton.me", "unsure"),
        ("Kestrel", "kestrel.top", "spam"),
        ("Kestrel", "kestrel.de", "unsure"),
        ("Kestrel Support", "kestrelsupport.example", "spam"),
        ("Kestrelwood", "kestrelwood.example", "unsure"),
    ],
)
def test_a_domain_that_anyone_could_get_does_not_make_a_firm(filter_, name, domain, verdict):
    filter_.teach(letter(400, From="Kestrel <shop@kestrel.example>"), "ham")
    assert filter_.judge(notice(500, name, domain)).verdict == verdict


def test_a_mailing_service_s_link_counter_is_no_disagreement(filter_):
    assert filter_.judge(notice(500, *SHOP, link="u1.ct.sendgrid.net")).verdict == "unsure"
    assert filter_.judge(notice(500, *SHOP, link="notsendgrid.net")).verdict == "spam"


def test_junking_a_firm_s_real_mail_ends_the_protection_of_all_its_addresses(filter_):
    filter_.teach(notice(500, *SHOP), "spam")
    assert filter_.judge(notice(501, SHOP[0], f"offers.{SHOP[1]}")).verdict == "spam"


@pytest.mark.parametrize("kept", [0, 1, 5])
@pytest.mark.parametrize(
    "forgery", [{"domain": "kestre1.example"}, {"dmarc": "fail"}, {"dmarc": "none"}], ids=str
)
def test_junking_a_forgery_does_not_junk_the_real_mail(filter_, kept, forgery):
    for number in range(kept):
        filter_.teach(notice(400 + number, *SHOP, text=2), "ham")
    filter_.teach(notice(499, SHOP[0], text=2, **{"domain": SHOP[1]} | forgery), "spam")
    assert "spam" not in {filter_.judge(notice(500 + n, *SHOP, text=2)).verdict for n in range(10)}


@pytest.mark.parametrize(
    ("dmarc", "reason"), [("fail", "fails authentication"), ("none", "is not authenticated")]
)
def test_a_forgery_of_a_known_address_is_at_best_unsure(filter_, dmarc, reason):
    aunt = {"From": "family@home.example"}
    real = letter(500, **aunt, Authentication_Results=results("home.example"))
    forged = letter(500, **aunt, Authentication_Results=results("home.example", dmarc))
    assert [filter_.judge(raw).verdict for raw in (real, forged)] == ["ham", "unsure"]
    assert reason in explained(filter_, forged).sender_notes[0]


@pytest.mark.parametrize(
    ("name", "domain", "note"),
    [
        ("Kestrel Books", "parcels.example", "calls itself Kestrel Books, but comes from another"),
        ("Orders", "kestrel-billing.example", "looks like kestrel.example"),
        ("Orders", "kestre1.example", "looks like kestrel.example"),
        ("Orders", "ketsrel.example", "looks like kestrel.example"),
        ("Orders", "xn--kstrel-3of.example", "looks like kestrel.example"),
        ("Orders", "kestrel.example.parcels.example", "looks like kestrel.example"),
        ("Aunt May", "rnayfield.example", "looks like mayfield.example"),
        ("Uncle Joe", "rnayfield.example", None),
        ("Orders", "orchestral.example", None),
        ("Kestrel Books", "mayfield.example", "calls itself Kestrel Books, but comes from another"),
        ("Kestrel Jones", "parcels.example", None),
        ("Kestrelwood", "kestrelwood.example", None),
        ("Hotel Sonne", "kestrel.hotelsonne.example", None),
    ],
)
def test_a_known_name_from_another_domain_is_at_best_unsure(filter_, name, domain, note):
    filter_.teach(notice(400, *SHOP), "ham")
    filter_.teach(letter(400, From="Aunt May <may@mayfield.example>"), "ham")
    found = explained(filter_, letter(500, From=f"{name} <may@{domain}>"))
    assert found.judgement.verdict == ("unsure" if note else "ham")
    assert not note or note in found.sender_notes[0]


@pytest.mark.parametrize(
    ("to", "is_protected"),
    [
        ("ann@friends.example", True),
        ("birds@lists.society.example", False),
        ("birds@society.example", False),
    ],
)
def test_citing_the_user_s_message_protects_a_stranger_only_if_it_was_private(
    filter_, to, is_protected
):
    send(filter_, To=to, Message_ID="<mine@example.test>")
    filter_.teach(letter(400, List_Post="<mailto:birds@society.example>"), "ham")
    citing = phish(600).replace(b"From:", b"In-Reply-To: <mine@example.test>\r\nFrom:")
    assert filter_.judge(citing).verdict == ("unsure" if is_protected else "spam")


def test_spam_cannot_pass_a_friend_s_address_off_as_a_list_s(filter_):
    sender = parse(phish(600)).sender
    send(filter_, To=sender)
    filter_.teach(make("spam", 400, List_Post=f"<mailto:{sender}>"), "spam")
    assert filter_.judge(phish(600)).rule == "you have written to this sender"


def test_forgetting_a_message_leaves_nothing_of_its_sender_s_name_or_list(tmp_path):
    secret = letter(2, From="Wren Nightjar <a@b.example>", List_Post="<mailto:coven@c.example>")
    with Filter.open(tmp_path) as filter_:
        filter_.teach(letter(1, From="Ann <a@b.example>"), "ham")
        for label in ("spam", "ham"):
            filter_.teach(secret, label)
        filter_.forget(secret)
    stored = (tmp_path / "mailfilter.db").read_bytes()
    assert [word in stored for word in (b"Ann", b"Nightjar", b"coven")] == [True, False, False]


def test_asking_to_be_unsubscribed_protects_nobody(filter_):
    sender = parse(phish(600)).sender
    send(filter_, To=sender, Subject="Unsubscribe")
    assert filter_.judge(phish(600)).verdict == "spam"
    send(filter_, To=sender)
    assert filter_.judge(phish(600)).rule == "you have written to this sender"


@pytest.mark.parametrize("header", ["X-Apple-Action", "X-Never-Heard-Of", "Verdict"])
@pytest.mark.parametrize("on_top", [True, False])
def test_a_provider_s_verdict_is_no_feature_whatever_it_is_called(header, on_top):
    raw, line = make("spam", 1), f"{header}: MOVE_TO_JUNK\r\n".encode()
    stamped = line + raw if on_top else raw.replace(b"\r\n\r\n", b"\r\n" + line + b"\r\n", 1)
    assert parse(stamped) == parse(raw)


def below_the_border(raw, verdict):
    """As a server writes that puts its results under its own Received line."""
    line = f"Authentication-Results: {verdict}\r\nFrom:".encode()
    return raw.replace(b"From:", line, 1)


@pytest.mark.parametrize(
    ("setting", "server_checks", "expected"),
    [
        ("", True, "pass"),
        ("", False, "none"),
        (f'authentication_servers = ["{SERVER}"]', False, "pass"),
        ('authentication_servers = ["none"]', True, "none"),
    ],
)
def test_only_the_user_s_own_server_is_believed(tmp_path, setting, server_checks, expected):
    def mail(number, checked):
        raw = letter(number, From="ann@friends.example", Authentication_Results=None)
        return below_the_border(raw, results("friends.example")) if checked else raw

    text = f'state_dir = "state"\n[senders]\n{setting}'
    with Filter(parse_settings(text, tmp_path / "config.toml")) as filter_:
        for number in range(6):
            filter_.teach(mail(number, server_checks), "ham")
        # Spam cannot vote a header in.
        for number in range(10, 30):
            filter_.teach(mail(number, True), "spam")
        assert explained(filter_, mail(99, True)).authentication == expected
        assert filter_.records.authentication_servers("default")[1] == bool(setting)


def test_junk_shows_the_user_s_new_server_before_any_ham_has_come_through_it():
    def checked(raw, domain):
        return below_the_border(raw, results(domain))

    old = "from friends.example ([203.0.113.9]) by mx.former.example"
    with Filter(Settings()) as filter_:
        for number in range(40):
            filter_.teach(letter(number, Received=old, Authentication_Results=None), "ham")
            domain = f"verify{number}.example"
            filter_.teach(checked(notice(number, "Atlas", domain, dmarc=None), domain), "spam")
        code = checked(notice(500, *SHOP, dmarc=None), SHOP[1])
        assert filter_.judge(code).rule == "its name, signed domain and links agree"


@pytest.mark.parametrize(
    ("name", "owner", "fit"),
    [
        ("", "kestrel.example", "none"),
        ("KESTREL", "kestrel.co.uk", "fits"),
        ("Kestrel Support", "support.example", "partly"),
        ("Kestrel", "kestrel-secure.example", "partly"),
        ("Kestrel", "parcels.example", "other"),
    ],
)
def test_whether_a_name_fits_its_domain(name, owner, fit):
    assert name_fit(name, owner) == fit
