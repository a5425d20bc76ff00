"""Guess labels by expectation-maximisation over naive Bayes, after Nigam and others (2000)."""

from collections.abc import Sequence
from typing import Final

import numpy as np

from mailfilter.bayes.hashing import Slots
from mailfilter.bayes.model import Floats, softmax

# More rounds drift from the labels toward whatever clusters the mail has, and measured worse.
ROUNDS: Final = 3
SMOOTHING: Final = 0.1
# Words are not independent, so a long message is no surer than one of this many words.
EFFECTIVE_WORDS: Final = 12
# A word in fewer messages cannot link the unlabelled mail to the labelled.
MIN_MESSAGES: Final = 3


def guess_labels(documents: Sequence[Slots], labels: Sequence[int], classes: int) -> Floats:
    """The first documents have the given `labels`. Returns the others' class probabilities."""
    distinct = [np.unique(slots) for slots in documents]
    word = np.concatenate(distinct)
    document = np.arange(len(distinct), dtype=np.int32).repeat([len(slots) for slots in distinct])
    is_common = np.bincount(word) >= MIN_MESSAGES
    document, word = document[is_common[word]], (is_common.cumsum() - 1)[word[is_common[word]]]
    vocabulary = int(is_common.sum())
    # Every message carries the same total weight, however long it is.
    weight = EFFECTIVE_WORDS / np.bincount(document, minlength=len(distinct))[document]

    known = len(labels)
    beliefs = np.zeros((len(distinct), classes))
    beliefs[np.arange(known), labels] = 1
    for _ in range(ROUNDS):
        log_joint = np.empty_like(beliefs)
        for label, belief in enumerate(beliefs.T):
            counts = np.bincount(word, belief[document] * weight, vocabulary).astype(np.float64)
            counts += SMOOTHING * (counts.mean() if counts.any() else 1)
            evidence = np.log(counts / counts.sum())[word] * weight
            log_joint[:, label] = np.bincount(document, evidence, len(distinct)) + np.log(
                belief.sum() + 1
            )
        beliefs[known:] = softmax(log_joint[known:])
    return beliefs[known:]
