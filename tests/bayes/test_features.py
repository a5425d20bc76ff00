import hashlib

from hypothesis import given
from hypothesis import strategies as st

from mailfilter.bayes.features import VERSION, field_features
from mailfilter.message.digest import Digest

LETTER = Digest(
    sender="ann@shop.example",
    sender_name="Shop",
    subject="Café hours",
    headers="from Shop <ann@shop.example>\nreceived by mx 12",
    text="Wе open at nine, nine sharp. 営業時間 extraordinarily",
    links="shop.example/a\nelsewhere.example",
    parts="text/html",
)
TEXTS = st.lists(st.text("ab é,営", max_size=30), min_size=1, max_size=4)


def test_slots_change_only_with_the_version():
    packed = b"".join(field_features([digest]).pack() for digest in (LETTER, Digest()))
    assert (VERSION, hashlib.sha256(packed).hexdigest()[:16]) == (3, "cfbc5970517ba427")


@given(TEXTS)
def test_a_message_has_the_same_features_alone_and_in_a_batch(texts):
    digests = [LETTER._replace(text=text, subject=text) for text in texts]
    batch = field_features(digests)
    for index, digest in enumerate(digests):
        assert batch.message(index).pack() == field_features([digest]).pack()
