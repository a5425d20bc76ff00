import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailfilter.message.stamp import header_block, stamp, stamped, tagged_subject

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
    assert [tagged_subject(value) for value in (b"Hi", b" [spam] Hi")] == [
        b"[SPAM] Hi",
        b" [spam] Hi",
    ]


def cut(raw, size):
    return [raw[start : start + size] for start in range(0, len(raw), size)]


@pytest.mark.parametrize("size", [1, 2, 3, 100])
def test_header_block(size):
    blocks = [header_block(cut(raw, size)) for raw in (b"A: 1\r\n\r\nb\r\n", b"A: 1\n", b"\nb\n\n")]
    assert list(map(b"".join, blocks)) == [b"A: 1\r\n\r\n", b"A: 1\n", b"\n"]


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
    result = stamp(b"".join(line + end for line in lines) + end + body, OURS)
    assert (
        re.sub(rb"X-Spam-Status: No\r?\n", b"", result, count=1)
        == b"".join(line + end for line in kept) + end + body
    )
    assert b"X-Spam-Status: No" in next(header_block([result]))


_LONG_LINES = [b"B: " + b"x" * 5000, b"X-Spam-Flag: " + b"x" * 5000, b"X-Spam-Flag" + b" " * 5000]


@given(
    st.lists(st.sampled_from([*_LINES, *_LONG_LINES, b"Subject: Hi", b""]), max_size=12),
    st.sampled_from([b"\n", b"\r\n"]),
    st.sampled_from([1, 2, 7, 999, 3000]),
)
def test_where_the_chunks_end_makes_no_difference(lines, end, size):
    start, rest = b"A: 1" + end, b"".join(line + end for line in lines)
    chunks = list(stamped(start, cut(rest, size), OURS, tag_subject=True))
    assert b"".join(chunks) == stamp(start + rest, OURS, tag_subject=True)
    assert 0 < min(map(len, chunks)) <= max(map(len, chunks)) < size + 2100
