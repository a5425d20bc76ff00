"""One message for several recipients."""

from itertools import cycle

import pytest

from demo.mail import make
from tests.support.proxy import PROTOCOLS, TWO_USERS
from tests.support.rig import teach_basics


def send_as_a_mail_server_does(client, raw, recipients, tries):
    """Each try is a transaction for those still waiting. Returns each one's last code."""
    codes = dict.fromkeys(recipients, 400)
    for _ in range(tries):
        assert client.code("MAIL FROM:<a@b>") == 250
        heard = {to: client.code(f"RCPT TO:<{to}>") for to in codes if codes[to] // 100 == 4}
        if not (accepted := [to for to in heard if heard[to] == 250]):
            break
        assert client.code("DATA") == 354
        client.send(raw + b".\r\n")
        replies = [
            client.getreply()[0] for _ in accepted[: None if client.protocol == "lmtp" else 1]
        ]
        codes |= heard | dict(zip(accepted, cycle(replies)))
    return codes


@PROTOCOLS
@pytest.mark.parametrize("hop_protocol", ["smtp", "lmtp"])
def test_each_recipient_is_judged_by_their_own_model(bench, protocol, hop_protocol):
    client = bench.start(protocol, hop_protocol, more=TWO_USERS)
    teach_basics(bench.filter, user="ann")
    bench.filter.teach(make("spam", 99), "ham", "bob")
    recipients = ["Ann+shop@Example.Test", "bob@example.test", "ann@example.test", "other@x"]
    codes = send_as_a_mail_server_does(client, make("spam", 100), recipients, 4)
    assert set(codes.values()) == {250}
    flagged = [
        (to.decode(), b"X-Spam-Flag" in raw)
        for all_to, raw in bench.hop.deliveries
        for to in all_to
    ]
    assert sorted(flagged) == sorted(zip(recipients, [True, False, True, True], strict=True))
    assert len(bench.hop.deliveries) == (4 if (protocol, hop_protocol) == ("smtp", "lmtp") else 3)


@PROTOCOLS
@pytest.mark.parametrize("refusal", [452, 552])
@pytest.mark.parametrize(("hop_protocol", "users"), [("lmtp", ""), ("smtp", TWO_USERS)], ids=[1, 2])
def test_one_recipient_s_refusal_gives_no_other_a_second_copy(
    bench, protocol, refusal, hop_protocol, users
):
    client = bench.start(protocol, hop_protocol, more=users)
    bench.hop.replies = {b".bob": b"%d 4.2.2 Over quota" % refusal}
    ann, bob = "ann@example.test", "bob@example.test"
    codes = send_as_a_mail_server_does(client, make("ham", 100), [ann, bob], 5)
    shares_reply = protocol == hop_protocol == "smtp"
    assert codes == {ann: refusal if shares_reply else 250, bob: refusal}
    assert sum(ann.encode() in all_to for all_to, _ in bench.hop.deliveries) == 1


def test_a_retry_reaches_only_those_without_a_copy_and_other_mail_is_no_retry(bench):
    client = bench.start(more=TWO_USERS)
    both, raw = ["ann@example.test", "bob@example.test"], make("ham", 100) + b"more\r\n" * 99_000

    def reached(raw, code, recipients=both):
        bench.hop.deliveries.clear()
        assert client.submit(raw, recipients) == [code]
        return [to[:3] for all_to, _ in bench.hop.deliveries for to in all_to]

    bench.hop.replies = {b".bob": b"452 Full"}
    assert reached(b"Received: first try\r\n" + raw, 452) == [b"ann", b"bob"]
    assert reached(b"Received: second try\r\n" + raw, 452) == [b"bob"]
    assert reached(raw + b"postscript\r\n", 452) == [b"ann", b"bob"]
    assert reached(raw + b"postscript\r\n", 250, both[:1]) == []
    bench.hop.replies = {}
    assert reached(raw, 250) == [b"bob"]
    assert reached(raw, 250) == [b"ann", b"bob"]


def test_an_lmtp_client_hears_of_one_copy_while_the_next_is_stuck(bench):
    client = bench.start("lmtp", "lmtp", more=TWO_USERS)
    bench.hop.replies = {b".bob": None}
    client.send(b"MAIL FROM:<a@b>\r\nRCPT TO:<ann@example.test>\r\nRCPT TO:<bob@example.test>\r\n")
    client.send(b"DATA\r\n" + make("ham", 100) + b".\r\n")
    assert [client.getreply()[0] for _ in range(5)] == [250, 250, 250, 354, 250]
    client.close()
