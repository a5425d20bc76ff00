from demo.mail import make
from tests.support.person import SEEN


def test_ten_wanted_messages_dragged_to_junk_do_not_junk_the_rest(rig):
    slips = [rig.receive(make("ham", 100 + number), flags=[SEEN]) for number in range(10)]
    rig.sync()
    for raw in slips:
        rig.move(raw, "INBOX", "Junk")
    assert rig.held()[0] == 50
    for start in (200, 300):
        before = rig.count("Junk")
        for number in range(start, start + 100):
            # Of the same people, but about something else.
            rig.receive(make("ham", number, Subject=f"Note {number}"))
        rig.sync()
        assert rig.count("Junk") - before <= 2
        rig.wait(4)
    spam = rig.deliver(make("spam", 500))
    assert rig.places(spam) == ["Junk"]
