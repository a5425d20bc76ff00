import copy

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from mailfilter.bayes.hashing import SLOT_BITS, SLOTS
from mailfilter.bayes.table import Table

STEPS = ["add", "add", "add", "take back", "reserve", "pack", "widen", "copy"]


@settings(max_examples=40)
@given(st.sampled_from([4, 12, 15]), st.lists(st.sampled_from(STEPS), max_size=30), st.randoms())
def test_it_reads_as_a_row_for_every_slot_would(bits, steps, chance):
    random, unused = np.random.default_rng(chance.getrandbits(32)), SLOT_BITS - bits
    table, plain, added = Table(2, bits), np.zeros((1 << bits, 2), np.int32), []
    every_slot = np.arange(0, SLOTS, 1 << unused, np.uint32)
    for step in steps:
        slots, change = random.integers(SLOTS, size=chance.choice([0, 1, 3000]), dtype="u4"), 1
        if step == "take back" and added:
            slots, change = added.pop(), -1
        elif step == "add":
            added.append(slots)
        else:
            change = 0
        if change:
            places = table.places(slots)
            rows = table.take(places)
            rows[:, 0] += change * ((slots >> unused).astype(np.int32) + 1)
            table.put(places, rows)
            plain[slots >> unused] = rows
        elif step == "reserve":
            table.reserve(slots)
        elif step == "pack":
            table = table.packed()
            assert np.array_equal(table.arrays()[1], plain[plain.any(axis=1)])
        elif step == "widen":
            table.add_columns([1, plain.shape[1]])
            plain = np.insert(plain, [1, plain.shape[1]], 0, axis=1)
        elif step == "copy":
            table = copy.deepcopy(table)
        assert np.array_equal(table.read(every_slot), plain)


@given(st.lists(st.lists(st.integers(-2, 2), min_size=3, max_size=3), min_size=2, max_size=2))
def test_each_row_is_added_at_its_own_places(rows):
    table, slots = Table(3, 12), np.array([5, 1, 4000, 2, 3], np.uint32) << (SLOT_BITS - 12)
    table.put(table.places(slots), np.full((5, 3), 7, np.int32))
    table.add(table.places(slots[:4]), np.array(rows, np.int32), np.array([1, 3]))
    assert (table.read(slots) - 7).tolist() == [rows[0], *[rows[1]] * 3, [0, 0, 0]]


def test_its_size_follows_the_slots_in_use():
    table, random = Table(3), np.random.default_rng(0)
    empty = table.nbytes
    for _ in range(200):
        places = table.places(random.integers(SLOTS, size=500, dtype="u4"))
        table.put(places, np.ones((500, 3), np.int32))
    rows = 200 * 500 * 3 * 4
    assert empty < 2_000_000
    assert table.packed().nbytes - empty <= rows
    assert table.nbytes - empty <= 2.1 * rows
