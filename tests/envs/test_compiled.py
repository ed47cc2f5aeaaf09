import copy

import numpy as np
import pytest

from sr_envs.compiled.jit import compiled
from sr_envs.compiled.part import Part


class Counter(Part):
    def __init__(self, rate):
        self.rate, self.count, self.on = rate, 0, False
        self.table, self.rng = np.zeros((2, 3)), np.random.default_rng(0)

    def add(self, row):
        self.count += 1
        self.on = not self.on
        self.table[row, 2] += self.rate * self.rng.random()
        return self.table[row, 2]


def add(counter, row):
    return counter.add(row)


def test_compiled_and_plain_calls_share_one_state():
    fast, slow = Counter(0.5), Counter(0.5)
    kernel = compiled(add, fast, "i8")
    assert kernel(1) == slow.add(1)
    for counter in (fast, slow):
        counter.rate, counter.table = 2, np.ones((5, 3))
    assert kernel(4) == slow.add(4) > 1
    assert (fast.count, fast.on, fast.rate) == (2, False, 2.0)
    assert copy.deepcopy(fast).add(0) == kernel(0)


def test_a_field_keeps_its_type():
    for name, value in (("count", 0.5), ("table", np.zeros(3)), ("rate", None)):
        with pytest.raises(ValueError, match="cannot become"):
            setattr(Counter(0.5), name, value)


def test_users_code_has_its_indices_checked():
    counter = Counter(0.5)
    with pytest.raises(IndexError):
        compiled(add, counter, "i8")(2)


def test_a_float_is_never_truncated_into_an_int():
    class Halves(Counter):
        def add(self, row):
            self.count += 0.5

    with pytest.raises(ValueError, match="count began as an int"):
        compiled(add, Halves(0.5), "i8")
