"""Which unknown recipient [server] tries next."""

from mailfilter.imap.pool import candidates
from mailfilter.imap.pool.candidates import Candidates


def test_candidates_most_likely_to_be_real_go_first_and_a_flood_is_bounded():
    waiting = Candidates()
    for address in ("twice@own", "twice@own", *(f"{n}@own" for n in range(5000)), "last@far"):
        waiting.note_mail(address, 0)
    assert len(waiting.waiting()) == candidates.MAX_CANDIDATES
    assert waiting.likeliest(0, ["own"]) == "twice@own"
    waiting.refuse("twice@own", 0)
    waiting.note_mail("twice@own", 1)
    assert waiting.likeliest(1, ["own"]) == "4999@own"
    waiting.note_mail("twice@own", candidates.REST_SECONDS)
    assert waiting.likeliest(candidates.REST_SECONDS, ["own"]) == "twice@own"


def test_a_candidate_is_tried_a_few_times_for_mail_that_is_still_in_a_queue():
    waiting, now, tries = Candidates(), 0, []
    waiting.note_mail("ann@own", now)
    while (now := waiting.next_due()) < float("inf"):
        assert (waiting.likeliest(now - 0.1, []), waiting.likeliest(now, [])) == (None, "ann@own")
        tries.append(now)
        waiting.put_off("ann@own", now)
    assert tries == [0, 2, 62]
