"""To compare and slice models' tables."""

import numpy as np

from mailfilter.bayes.hashing import SLOT_BITS, SLOTS


def dense(model):
    return model.table.read(np.arange(0, SLOTS, 1 << (SLOT_BITS - model.table.bits), np.uint32))


def same_tables(one, other):
    return all(map(np.array_equal, one.table.packed().arrays(), other.table.packed().arrays()))
