"""Deal corpora out to the users of one server, so that each gets mail of their own kind."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Final

from mailfilter.filter.batch import spread_evenly
from mailfilter.message.digest import Digest
from mailfilter.message.domains import organisation

Mail = list[tuple[str, Digest]]

MOST_USERS: Final = 6
FEWEST_USERS: Final = 3
SPAM_A_USER: Final = 120
LESSONS_A_USER: Final = 500


def mailboxes(name: str, mail: Sequence[tuple[str, Digest]]) -> dict[str, Mail]:
    """No two users share a sender's organisation or, if the corpus has many, a mailing list.

    Spam is dealt in turns, since spammers write to everyone. No message goes to two users.
    """
    ham, spam = ([d for label, d in mail if label == wanted] for wanted in ("ham", "spam"))
    users = min(max(len(spam) // SPAM_A_USER, FEWEST_USERS), MOST_USERS)
    has_many_lists = len({digest.first_header("list-id") for digest in ham}) > 2 * users
    kinds = defaultdict(list)
    for number, digest in enumerate(ham):
        of_list = digest.first_header("list-id") if has_many_lists else ""
        kinds[of_list or organisation(digest.sender_domain)].append(number)
    dealt: list[list[int]] = [[] for _ in range(users)]
    for kind in sorted(kinds.values(), key=len, reverse=True):
        min(dealt, key=len).extend(kind)
    boxes = {}
    for user, numbers in enumerate(dealt):
        own = [("ham", ham[number]) for number in sorted(numbers)[: LESSONS_A_USER * 3 // 4]]
        own += [("spam", digest) for digest in spam[user::users][:: len(spam) // 1000 + 1]]
        boxes[f"{name}-{user + 1}@example.test"] = spread_evenly(own)[:LESSONS_A_USER]
    return boxes
