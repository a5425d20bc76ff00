"""Much mail that goes into Junk at once: a decision, a slip or an upload."""

import pytest

from mailfilter.imap.plan import bursts
from mailfilter.tracking import (
    Burst,
)


@pytest.mark.parametrize(
    ("latest", "size"),
    [(None, 5), (Burst(0, 95, 30), 35), (Burst(0, 80, 30), 5), (Burst(0, 95, 30, returned=1), 5)],
)
def test_a_pause_or_a_return_ends_a_burst(latest, size):
    assert bursts.joined(latest, Burst(100, 101, 5)).size == size


@pytest.mark.parametrize(
    ("size", "seen", "returned", "slip"),
    [
        (50, 50, 50, False),
        (51, 51, 51, True),
        (60, 60, 2, False),
        (60, 60, 31, True),
        (640, 640, 51, True),
        (640, 20, 20, True),
    ],
)
def test_what_counts_as_a_slip(size, seen, returned, slip):
    assert bursts.was_a_slip(Burst(0, 0, size, seen, returned=returned)) is slip


@pytest.mark.parametrize(
    ("strangers", "unknown", "upload"), [(50, 0, False), (51, 0, True), (300, 5000, False)]
)
def test_what_counts_as_an_upload(strangers, unknown, upload):
    assert bursts.was_an_upload(Burst(0, 0, strangers=strangers), unknown) is upload
