import pytest

from mailfilter.message.authentication import Place, Server, authenticate
from mailfilter.message.parse import parse
from mailfilter.milter.mail import Client, Mail

OWN = [Server("example.test", "example.test", Place.ABOVE)]
RESULTS = "Authentication-Results: mx.example.test; "
DKIM_PASS = RESULTS + "dkim=pass header.d=shop.example"
DKIM_FAIL = RESULTS + "dkim=fail header.d=shop.example"
DMARC_PASS = RESULTS + "dmarc=pass header.from=shop.example"
DMARC_FAIL = RESULTS + "dmarc=fail header.from=shop.example"
SPF_PASS = RESULTS + "spf=pass smtp.mailfrom=shop.example"
SIGNED = "DKIM-Signature: v=1; a=rsa-sha256; d=shop.example;\n s=s; h=from; bh=YQ==; b=YQ==;"


def authentication(headers, servers=OWN, helo="out.example"):
    mail = Mail(Client("out.example", "192.0.2.7", {"j": "mx.example.test"}, helo), "a@b", {})
    for header in (*headers, "From: a@shop.example"):
        mail.add_header(*header.encode().split(b": ", 1))
    return authenticate(parse(mail.as_delivered()), servers).overall


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ([DKIM_PASS, SIGNED], "pass"),
        ([DMARC_PASS, SPF_PASS, DKIM_FAIL, SIGNED], "pass"),
        ([DMARC_FAIL], "fail"),
        # The rest have a sender's own results.
        ([DMARC_FAIL, DKIM_FAIL, DMARC_PASS, SIGNED], "fail"),
        ([DKIM_FAIL, SPF_PASS, DMARC_PASS, SIGNED], "none"),
        ([DKIM_PASS], "none"),
        ([DMARC_PASS, "Received: from a ([192.0.2.9]) by mx.example.test"], "none"),
        ([SIGNED, DKIM_PASS], "none"),
        ([DKIM_PASS, SIGNED, "DKIM-Signature: junk"], "none"),
        ([DKIM_PASS, SIGNED + " t=soon"], "none"),
        ([DKIM_PASS, SIGNED + " z=é"], "none"),
        ([DKIM_PASS, SIGNED.replace("v=1", "V=1")], "none"),
    ],
)
def test_only_results_that_the_server_must_have_written_give_a_pass(headers, expected):
    assert authentication(headers) == expected


def test_no_pass_is_believed_on_a_server_that_is_not_known_to_write_results():
    assert authentication([DKIM_PASS, SIGNED], ()) == "none"
    assert authentication([DKIM_PASS, SIGNED], ["mx.example.test"]) == "pass"


def test_a_greeting_cannot_pose_as_the_inside():
    below = [DKIM_PASS, "Received: from a ([192.0.2.9]) by mx.example.test"]
    assert authentication(below, helo="a ([127.0.0.1]) by mx.example.test") == "none"


@pytest.mark.parametrize(
    ("address", "transport", "next_hop", "is_outgoing"),
    [
        ("127.0.0.1", "smtp", "far.example", True),
        ("192.168.1.5", "smtp", "[relay.example]:587", True),
        ("127.0.0.1", "lmtp", "unix:private/dovecot-lmtp", False),
        ("127.0.0.1", "smtp", "[10.0.0.2]:25", False),
        ("2600::1", "smtp", "[mailboxes.example]", False),
    ],
)
def test_mail_from_the_server_s_network_to_the_world_is_outgoing(
    address, transport, next_hop, is_outgoing
):
    mail = Mail(Client("host", address), "a@b", {})
    mail.add_recipient("c@far.example", {"rcpt_mailer": transport, "rcpt_host": next_hop})
    assert mail.is_outgoing == is_outgoing
