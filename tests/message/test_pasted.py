import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailfilter.errors import InputError
from mailfilter.message.pasted import bare_message_id, list_entries

ANN = "ann@example.org"


@pytest.mark.parametrize(
    "pasted",
    [
        " Ann@Example.ORG\r\n",
        "<ann@example.org>",
        "Ann Lee <ann@example.org>",
        '"Lee, Ann" <ann@example.org>,',
        "Lee, Ann <ann@example.org>",
        "From: Ann <ann@example.org>",
        "Ann Lee (ann@example.org)",
        "Example.com ann@example.org",
        "Ann [mailto:ann@example.org]",
        "ann@example.org<mailto:ann@example.org>",
        "mailto:ann%40example.org?subject=Hello%20there",
        "“ann@example.org”.",
        "'ann@example.org';",
        "\u202aann@example.org\u202c\u00a0\u200b",
        '"info@bank.example" <ann@example.org>',
        "ann@example.org (Bank <info@bank.example>)",
    ],
)
def test_an_address_however_it_is_pasted(pasted):
    assert list_entries(pasted) == [ANN]


@pytest.mark.parametrize(
    ("pasted", "entries"),
    [
        *((form + "Example.org", ["example.org"]) for form in ("", "@", "*@", "*.", ".", "*@*.")),
        ("example.org.", ["example.org"]),
        ("https://www.example.org/shop?a=1,2", ["example.org"]),
        ("*.xyz", ["xyz"]),
        (".co.uk, shop.co.uk, ann@gov.uk", ["co.uk", "shop.co.uk", "ann@gov.uk"]),
        ("Bücher.example", ["xn--bcher-kva.example"]),
        ("o'neil+shop@bu\u0308cher.example", ["o'neil+shop@xn--bcher-kva.example"]),
        ("Ann <ann@example.org>; Bo <bo@example.org>", [ANN, "bo@example.org"]),
        ("ann@example.org, shop.example\nann@example.org", [ANN, "shop.example"]),
        ("Ann <ann@example.org>, shop.example", [ANN, "shop.example"]),
    ],
)
def test_domains_and_several_entries(pasted, entries):
    assert list_entries(pasted) == entries


@pytest.mark.parametrize("pasted", ["co.uk", "@com.au", "https://www.gov.uk/tax", "github.io"])
def test_a_public_suffix_needs_its_first_dot(pasted):
    with pytest.raises(InputError, match="many unrelated domains"):
        list_entries(pasted)


@pytest.mark.parametrize(
    "pasted",
    [
        "",
        "list",
        "Ann Lee",
        "ann@",
        "@",
        "*",
        "a@b@example.org",
        "ann*@example.org",
        "a..b",
        "a/b.c",
    ],
)
def test_anything_else_is_refused(pasted):
    with pytest.raises(InputError, match="neither an address nor a domain"):
        list_entries(pasted)


@given(st.text("aü.@*<>\" ,;\x1b\udcff'(", max_size=14))
def test_an_entry_is_printable_and_can_be_pasted_back(pasted):
    try:
        entries = list_entries(pasted)
    except InputError:
        return
    for entry in entries:
        assert entry.isprintable()
        assert list_entries(entry if "." in entry or "@" in entry else f".{entry}") == [entry]


@pytest.mark.parametrize(
    "pasted", ["<a/1@b>", "a/1@b", "Message-ID: <a/1@b>", "message-id: a/1@b", " <a/1@b> (added)"]
)
def test_a_message_id_however_it_is_pasted(pasted):
    assert bare_message_id(pasted) == "a/1@b"
