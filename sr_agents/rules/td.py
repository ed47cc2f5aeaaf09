"""TD(λ) state values (Sutton 1988).

δ = r + γ V(s') − V(s),    V += α δ e
"""

from __future__ import annotations

import numpy as np

from sr_agents.agent import Agent
from sr_agents.engine.parameters import UNSET
from sr_agents.engine.rule import Step, Task
from sr_agents.parts.model import Model
from sr_agents.parts.modelled import ModelledRule
from sr_agents.parts.rows import flushed
from sr_agents.parts.traces import Traces
from sr_envs.checks import number


class TD(ModelledRule):
    def __init__(
        self,
        task: Task,
        alpha: float = UNSET,
        lam: float = 0.0,
        initial_value: float = 0.0,
        reward_rate: float = UNSET,
        outcome_rate: float = UNSET,
        true_model: bool = False,
    ) -> None:
        super().__init__(task, Model(task, reward_rate, outcome_rate, true_model))
        self.V = np.full(task.n_states, number(initial_value, "initial_value"))
        self.traces = Traces(task, task.n_states, alpha, lam)

    def state_value(self, s: int) -> float:
        return self.V[s]

    def update(self, step: Step) -> None:
        V, traces = self.V, self.traces
        self.model.observe(step)
        if step.entered:
            V[step.s_next], traces.visits[step.s_next] = 0.0, 0
        error = step.r + (0.0 if step.terminated else self.gamma * V[step.s_next]) - V[step.s]
        traces.visit(step.s)
        for i in range(traces.count):
            V[traces.rows[i]] = flushed(V[traces.rows[i]] + traces.step_size(i) * error)

    def end_episode(self) -> None:
        self.traces.clear()

    def is_sequential(self) -> bool:
        return self.traces.lam > 0


class TDAgent(Agent):
    """Learns V directly, and chooses by one step of lookahead on a learnt model.

    A changed reward moves only the values of the states that it then visits.

    Parameters
    ----------
    alpha, lam, reward_rate, outcome_rate, true_model
        As for `SRAgent`.
    initial_value : float
        Where V starts.
    """

    rule = TD
