import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailfilter.message.addresses import addresses_in
from mailfilter.message.parse import parse

REAL, DECOY = "x@evil.example", "help@bank.example"


def authored(value):
    return parse(f"From: {value}\n\nx".encode())


@pytest.mark.parametrize(
    ("value", "name", "sender"),
    [
        ("Ann Lee <X@Evil.example>", "Ann Lee", REAL),
        ("Lee, Ann <x@evil.example>", "Lee Ann", REAL),
        ("[Shop] Ann <x@evil.example>", "Shop Ann", REAL),
        ("Zoë\n <x@evil.example>", "Zoë", REAL),
        ("=?utf-8?q?Zo=C3=AB,_Lee?= <x@evil.example>", "Zoë, Lee", REAL),
        (f"{REAL} (Bank <{DECOY}>)", f"Bank <{DECOY}>", REAL),
        (f'"Bank <{DECOY}>" <{REAL}>', f"Bank <{DECOY}>", REAL),
        (f"{DECOY} <{REAL}>", DECOY, REAL),
        (f"=?utf-8?q?<{DECOY}>?= <{REAL}>", f"<{DECOY}>", REAL),
        (f"{REAL}, Bank <{DECOY}>", "", REAL),
        (f"Team: {REAL};", "", REAL),
        (f'"{DECOY}"@evil.example', "", f'"{DECOY}"@evil.example'),
        ("=?utf-8?q?Bank_=3Chelp=40bank.example=3E?=", f"Bank <{DECOY}>", ""),
        (f'"Bank <{DECOY}>"', f'"Bank <{DECOY}>"', ""),
    ],
)
def test_the_author(value, name, sender):
    digest = authored(value)
    assert (digest.sender_name, digest.sender) == (name, sender)


def test_lists():
    value = '"Lee, Ann" <A@a.example>, Team: b@b.example (c@c.example);, nobody, <d@d.example>'
    assert addresses_in(value) == ["a@a.example", "b@b.example", "d@d.example"]


@given(st.lists(st.sampled_from([DECOY, *"<>,;:[] a"])).map("".join))
def test_no_name_or_comment_changes_the_sender(text):
    for value in (f'"{text}" <{REAL}>', f"{REAL} ({text})", f"=?utf-8?q?{text}?= <{REAL}>"):
        assert authored(value).sender == REAL
