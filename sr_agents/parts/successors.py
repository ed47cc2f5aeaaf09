"""A successor matrix with its reward weights, and their product kept up to date cheaply."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sr_agents.engine.rule import Step, Task
from sr_agents.parts.rows import blend, dot, flushed, square
from sr_agents.parts.traces import Traces
from sr_envs.checks import Array, finite_array
from sr_envs.compiled.part import Part, outlined

LOG, HOT = 256, 4
CANCELLED = 1e-6
"""A value that shrinks by this much is recomputed, or it would keep its old rounding error."""


class Successors(Part):
    """`M`, weights `w` and values `M @ w`, over states or over state-action pairs.

    A TD step on a row of M is the same TD step on its value, so no product is needed. A changed
    weight touches a whole column, which is slow to read. The few columns whose weights keep
    changing, those beside a goal, are therefore copied into `hot`. Any other change goes in a short
    log, and a value catches up with the log when it is next needed.
    """

    def __init__(self, task: Task, size: int, alpha: float, lam: float, initial: Any) -> None:
        self.task, self.traces = task, Traces(task, size, alpha, lam)
        self.M = square(size)
        if isinstance(initial, str) and initial == "identity":
            np.fill_diagonal(self.M[:, :size], 1)
        elif initial is not None:
            if isinstance(initial, str) or np.shape(initial) != (size, size):
                raise ValueError(f"initial_M must be 'identity' or have shape {size, size}")
            self.M[:, :size] = finite_array(initial, "initial_M")
        self.w, self.error = np.zeros((2, self.M.shape[1]))
        self.values = np.zeros(size)
        self.clock, self.stamp = 0, np.zeros(size, np.int64)
        self.hot, self.hot_column = np.tile(self.M[:, 0], (HOT, 1)), np.zeros(HOT, np.uint32)
        self.hot_until = np.zeros(HOT, np.int64)
        self.logged, self.change = np.zeros(LOG, np.uint32), np.zeros(LOG)

    def discount(self, step: Step) -> float:
        """Return the weight of the next state's row: a terminal state that is entered counts."""
        return 0.0 if step.terminated and not step.entered else self.task.gamma

    def value(self, i: int) -> float:
        """Return `M[i] @ w`."""
        if (self.stamp[i] == self.clock) & (not self.task.reading):
            return self.values[i]
        return self.caught_up(i)

    def caught_up(self, i: int) -> float:
        """Return a value that is behind the log, or that a user is reading."""
        row, value, behind = self.M[i], self.values[i], self.clock - self.stamp[i]
        if self.task.reading:
            return dot(row, self.w)
        least = CANCELLED * abs(value) if behind <= min(LOG, len(row) >> 4) else math.inf
        time = self.stamp[i] if least < math.inf else self.clock
        while time < self.clock:
            value += row[self.logged[time & (LOG - 1)]] * self.change[time & (LOG - 1)]
            time += 1
        if abs(value) < least:
            value = dot(row, self.w)
        self.values[i], self.stamp[i] = value, self.clock
        return value

    def set_weight(self, j: int, w: float) -> None:
        """Set one weight."""
        if w != self.w[j]:
            self.spread(j, w - self.w[j])
            self.w[j] = w

    @outlined
    def spread(self, j: int, change: float) -> None:
        """Pass the change of a weight on to the values, now or through the log."""
        slot = 0
        for k in range(HOT):
            if self.hot_column[k] == j:
                slot = k
                break
            slot = k if self.hot_until[k] < self.hot_until[slot] else slot
        column, values, stamp = self.hot[slot], self.values, self.stamp
        if self.hot_column[slot] != j:
            if self.hot_until[slot] > self.clock:
                self.logged[self.clock & (LOG - 1)], self.change[self.clock & (LOG - 1)] = j, change
                self.clock += 1
                return
            self.hot_column[slot] = j
            for i in range(len(column)):
                column[i] = self.M[i, j]
        self.hot_until[slot] = self.clock + LOG
        for i in range(len(column)):
            value = values[i] + column[i] * change
            stamp[i] = stamp[i] if abs(value) >= CANCELLED * abs(values[i]) else -LOG - 1
            values[i] = value

    def copy_hot(self, i: int) -> None:
        """Keep the hot columns in step with a row that has changed."""
        for k in range(HOT):
            self.hot[k, i] = self.M[i, self.hot_column[k]]

    def outdate(self) -> None:
        """Note that `w` was changed directly."""
        self.clock += LOG + 1

    @outlined
    def make_terminal(self, i: int) -> None:
        """Give a row its unit vector and no reward, and let it learn afresh if it is ever left."""
        self.set_weight(i, 0.0)
        row = self.M[i]
        for j in range(len(row)):
            row[j] = j == i
        self.copy_hot(i)
        self.values[i], self.stamp[i], self.traces.visits[i] = 0.0, self.clock, 0

    def learn(self, i: int, target: Array, discount: float, target_value: float) -> None:
        """Move row `i`, and every row with a trace, by `e_i + discount * target - M[i]`."""
        traces = self.traces
        if traces.count == 1:
            self.back_up(i, target, discount, target_value, traces.step_size(0))
            return
        value_error = self.w[i] + discount * target_value - self.value(i)
        self.find_error(i, target, discount)
        for k in range(traces.count):
            row, size = traces.rows[k], traces.step_size(k)
            self.values[row] = flushed(self.value(row) + size * value_error)
            blend(self.M[row], 1.0, self.error, size)
            self.copy_hot(row)

    def back_up(
        self, i: int, target: Array, discount: float, target_value: float, rate: float
    ) -> None:
        """Move row `i` alone."""
        goal = self.w[i] + discount * target_value
        self.values[i] = flushed((1 - rate) * self.value(i) + rate * goal)
        blend(self.M[i], 1 - rate, target, rate * discount)
        self.M[i, i] += rate
        self.copy_hot(i)

    @outlined
    def find_error(self, i: int, target: Array, discount: float) -> float:
        """Put the TD error of row `i` in `error`, and return its length."""
        row, error = self.M[i], self.error
        for j in range(len(row)):
            error[j] = discount * target[j] - row[j]
        error[i] += 1
        return math.sqrt(dot(error, error))
