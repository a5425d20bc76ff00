"""A second look at spam that may be padded with harmless text.

Anyone can paste a page of ordinary prose around a pitch, and so turn the text's evidence to ham.
But that leaves the headers, subject and sender as they were. Where those say spam, the text is
judged by its worst stretch.
"""

from collections.abc import Sequence
from typing import Final

import numpy as np

from mailfilter.bayes.features import FIELDS, OPENING, TEXT, Features, text_features
from mailfilter.bayes.model import CountModel, Floats
from mailfilter.message.digest import Digest

PADDABLE_CHARS: Final = 800
STRETCH_CHARS: Final = 300
# The second look counts not at all from this score of the other fields, and fully from the next.
SUSPECT: Final = 0.05
PLAINLY_SPAM: Final = 0.3

_WORDS: Final = [TEXT, OPENING]


def parts_despite_padding(
    model: CountModel, digests: Sequence[Digest], features: Features
) -> Floats:
    """As `model.parts`, which it is for all but the default model of spam and ham."""
    if not (model.two_labels and model.part_names == FIELDS):
        return model.parts(features)
    parts, weights = model.parts(features), model.calibration().field_weights
    by_words = parts[:, 1, _WORDS].sum(axis=1)
    others = (parts[:, 1].sum(axis=1) - by_words) / (1 - weights[_WORDS].sum())
    # Text that is already as much like spam as the rest hides nothing.
    suspects = (others > SUSPECT) & (by_words < others * weights[_WORDS].sum())
    for index in suspects.nonzero()[0]:
        if len(text := digests[index].text) > PADDABLE_CHARS:
            starts = range(0, len(text) - STRETCH_CHARS // 2, STRETCH_CHARS // 2)
            stretches = [text[at : at + STRETCH_CHARS] for at in starts]
            worst = model.parts(text_features(stretches))[:, 1, _WORDS].max(axis=0)
            if digests[index].measure("text") > len(text):
                # The pitch may be in what was left out, so the rest is no evidence for ham.
                worst = worst.clip(0)
            share = min((others[index] - SUSPECT) / (PLAINLY_SPAM - SUSPECT), 1)
            parts[index, 1, _WORDS] += share * np.maximum(worst - parts[index, 1, _WORDS], 0)
    return parts
