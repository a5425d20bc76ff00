import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailfilter.message.stamp import header_block, stamp

OURS = ["X-Spam-Status: No"]


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        (b"A: 1\n\nbody", b"X-Spam-Status: No\nA: 1\n\nbody"),
        (b"From a b\nA: 1\r\n\r\n", b"From a b\nX-Spam-Status: No\r\nA: 1\r\n\r\n"),
        (b"\r\nX-Spam-Flag: YES\r\n", b"X-Spam-Status: No\r\n\r\nX-Spam-Flag: YES\r\n"),
        (
            b"A: 1\nx-spam-flag : YES\n\tmore\nX-Spam-Flagged: 1\n\n",
            b"X-Spam-Status: No\nA: 1\nX-Spam-Flagged: 1\n\n",
        ),
        (b"\xef\xbb\xbfA: 1\n", b"X-Spam-Status: No\n\xef\xbb\xbfA: 1\n"),
        (b" stray\nA: 1\n", b" stray\nX-Spam-Status: No\nA: 1\n"),
    ],
)
def test_stamp(raw, expected):
    assert stamp(raw, OURS) == expected


def test_the_subject_is_tagged_once():
    once = stamp(b"subject: Hi\n\nSubject: body", [], tag_subject=True)
    assert once == stamp(once, [], tag_subject=True) == b"subject: [SPAM] Hi\n\nSubject: body"


def test_header_block():
    assert [header_block(raw) for raw in (b"A: 1\r\n\r\nb\r\n", b"A: 1\n")] == [
        b"A: 1\r\n\r\n",
        b"A: 1\n",
    ]


_LINES = [
    b"A: 1",
    b"X-Spam-Flag: YES",
    b"x-SPAM-level\t: *",
    b" folded",
    b"From x",
    b"\0\xff",
    b"no colon",
]


@given(st.lists(st.sampled_from(_LINES)), st.sampled_from([b"\n", b"\r\n"]), st.binary())
def test_forgeries_go_and_everything_else_stays_in_order(lines, end, body):
    kept, dropping = [], False
    for line in lines:
        dropping = dropping if line.startswith(b" ") else line.lower().startswith(b"x-spam")
        kept += [line] * (not dropping)
    stamped = stamp(b"".join(line + end for line in lines) + end + body, OURS)
    assert (
        re.sub(rb"X-Spam-Status: No\r?\n", b"", stamped, count=1)
        == b"".join(line + end for line in kept) + end + body
    )
    assert b"X-Spam-Status: No" in header_block(stamped)
