"""A table of action values, learnt by TD."""

from __future__ import annotations

import numpy as np

from sr_agents.engine.rule import Step, Task
from sr_agents.parts.rows import flushed
from sr_agents.parts.traces import Traces
from sr_envs.checks import Array, number
from sr_envs.compiled.part import Part


class ActionValues(Part):
    """`Q[s, a]`, with a trace and a visit count for each pair."""

    def __init__(self, task: Task, alpha: float, lam: float, initial_value: float) -> None:
        self.Q: Array = np.full(task.allowed.shape, number(initial_value, "initial_value"))
        self.traces = Traces(task, self.Q.size, alpha, lam)

    def read(self, s: int, Q: Array) -> None:
        """Copy a state's values into `Q`."""
        for a in range(len(Q)):
            Q[a] = self.Q[s, a]

    def learn(self, step: Step, target: float) -> None:
        """Move the step's pair, and every pair with a trace, by the error against `target`."""
        Q, traces, A = self.Q, self.traces, self.Q.shape[1]
        for a in range(A if step.entered else 0):
            Q[step.s_next, a], traces.visits[step.s_next * A + a] = 0.0, 0
        error = target - Q[step.s, step.a]
        traces.visit(step.s * A + step.a)
        for i in range(traces.count):
            pair = traces.rows[i]
            Q.flat[pair] = flushed(Q.flat[pair] + traces.step_size(i) * error)

    def back_up(self, s: int, a: int, target: float) -> None:
        """Move one pair toward `target`, at the rate that its real visits have earned."""
        rate = self.traces.rate(s * self.Q.shape[1] + a)
        self.Q[s, a] = flushed(self.Q[s, a] + rate * (target - self.Q[s, a]))
