"""Mail that is unsure whatever its exact score: spam from someone whom the user has written to."""

from demo.mail import RECIPIENT, make

SENDER = "old.friend@far.example"


def write_to_doubtful_sender(person):
    person.receive(make("ham", 999, From=RECIPIENT, To=SENDER), "Sent")


def doubtful(number, **headers):
    return make("spam", number, From=SENDER, **headers)
