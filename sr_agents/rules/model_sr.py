"""M derived from a learnt model and the agent's own policy: SR-MB (Russek et al. 2017).

T[s, s'] = Σ_a π(a | s) P(s' | s, a),    M = (I − γ T)^-1,    V = M r̄
"""

from __future__ import annotations

from typing import Any

import numpy as np

from sr_agents.agent import Agent
from sr_agents.engine.parameters import UNSET
from sr_agents.engine.rule import Step, Task
from sr_agents.engine.told import Told
from sr_agents.parts.habits import Habits
from sr_agents.parts.inverse import NEARLY_ONE, Inverse
from sr_agents.parts.model import Model
from sr_agents.parts.modelled import DerivedRule
from sr_agents.parts.rows import dot, rate, successor_table
from sr_envs.checks import Array
from sr_envs.compiled.part import outlined


class ModelSR(DerivedRule):
    def __init__(
        self,
        task: Task,
        alpha: float = UNSET,
        reward_rate: float = UNSET,
        outcome_rate: float = UNSET,
        true_model: bool = False,
    ) -> None:
        inverse = Inverse(task.n_states)
        super().__init__(task, Model(task, reward_rate, outcome_rate, true_model))
        self.inverse, self.habits, self.alpha = inverse, Habits(self.model), alpha
        self.r_bar, self.visits = np.zeros(inverse.M.shape[1]), np.zeros(task.n_states, np.int64)

    def state_value(self, s: int) -> float:
        return dot(self.inverse.M[s], self.r_bar)

    def update(self, step: Step) -> None:
        model, was_terminal = self.model, self.model.terminal[step.s_next]
        model.observe(step)
        self.visits[step.s] += 1
        self.habits.observe(step.s, step.a, rate(self.alpha, self.gamma, self.visits[step.s]))
        for i in range(model.n_changed):
            s = model.changed[i] // model.n_actions
            self.r_bar[s] = self.habits.reward(s)
        for i in range(1 + (model.terminal[step.s_next] != was_terminal)):
            self.derive(step.s_next if i else step.s)

    @outlined
    def derive(self, s: int) -> None:
        model = self.model
        self.r_bar[s] = self.habits.reward(s)
        self.inverse.begin(s)
        for a in range(0 if model.terminal[s] else model.n_actions):
            weight = min(self.gamma, NEARLY_ONE) * self.habits.share(s, a)
            k = model.first[s * model.n_actions + a]
            while k >= 0:
                if not model.ends[k]:
                    self.inverse.add(model.next_state[k], weight * model.p[k])
                k = model.sibling[k]
        self.inverse.finish(s)

    def tell(self, told: Told) -> None:
        self.model.tell(told)
        for s in range(self.task.n_states):
            self.r_bar[s] = self.habits.reward(s)

    def table(self, name: str, policy: Any) -> Array | None:
        return successor_table(name, self.inverse.M, self.r_bar)


class ModelSRAgent(Agent):
    """Derives M from a learnt model and its own past choices, so one look at a new wall is enough.

    A step costs S², by a rank-one update.

    Parameters
    ----------
    alpha : float, optional
        The rate at which it tracks its own policy.
    reward_rate, outcome_rate, true_model
        As for `SRAgent`.
    """

    rule = ModelSR
