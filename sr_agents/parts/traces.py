"""Eligibility traces, and the learning rates that go with them."""

from __future__ import annotations

import numpy as np

from sr_agents.engine.rule import Task
from sr_agents.parts.rows import rate
from sr_envs.compiled.part import Part

FAINT = 1e-8
"""A fainter trace is dropped, so that a step costs only as much as the traces that matter."""


class Traces(Part):
    """Accumulating traces over `size` rows of a table, each row with its own visit count.

    After `visit`, the first `count` entries of `rows` are the rows to update, by `step_size`.
    """

    def __init__(self, task: Task, size: int, alpha: float, lam: float) -> None:
        self.task, self.alpha, self.lam = task, alpha, lam
        self.visits = np.zeros(size, np.int64)
        self.count, self.newest = 0, 0.0
        self.rows, self.strength = np.zeros(size, np.int32), np.zeros(size)

    def rate(self, row: int) -> float:
        """Return the learning rate of a visited row."""
        return rate(self.alpha, self.task.gamma, max(self.visits[row], 1))

    def visit(self, row: int) -> float:
        """Let all traces fade, add 1 to that of `row`, and return its learning rate."""
        self.visits[row] += 1
        fade, kept, own = self.task.gamma * self.lam, 0, 1.0
        for i in range(self.count if fade else 0):
            strength = fade * self.strength[i]
            if self.rows[i] == row:
                own += strength
            elif strength > FAINT:
                self.rows[kept], self.strength[kept] = self.rows[i], strength
                kept += 1
        self.rows[kept], self.strength[kept] = row, own
        self.count, self.newest = kept + 1, self.rate(row)
        return self.newest

    def step_size(self, i: int) -> float:
        """Return rate times trace for the i-th row; at most 1, as more would overshoot."""
        rate = self.newest if i == self.count - 1 else self.rate(self.rows[i])
        return min(rate * self.strength[i], 1.0)

    def clear(self) -> None:
        """Drop all traces."""
        self.count = 0
