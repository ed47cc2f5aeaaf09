"""The successor representation over state-action pairs (Russek et al. 2017).

δ = e_sa + γ H[s', a'] − H[s, a],    H += α e δ,    Q = H R
"""

from __future__ import annotations

from typing import Any

import numpy as np

from sr_agents.agent import Agent
from sr_agents.engine.parameters import UNSET
from sr_agents.engine.rule import Step, Task
from sr_agents.engine.told import Told
from sr_agents.parts.habits import Habits
from sr_agents.parts.model import Model
from sr_agents.parts.modelled import ModelledRule
from sr_agents.parts.on_policy import EXPECTED, OnPolicyRule
from sr_agents.parts.rows import blend, rate
from sr_agents.parts.successors import Successors
from sr_envs.checks import Array
from sr_envs.compiled.part import outlined


class ActionSR(OnPolicyRule):
    can_be_told = True
    # The model here only keeps the rewards; nothing looks ahead on it.
    ready, prepare = ModelledRule.ready, ModelledRule.prepare
    world_changed = ModelledRule.world_changed

    def __init__(
        self,
        task: Task,
        alpha: float = UNSET,
        lam: float = 0.0,
        initial_M: Any = None,
        reward_rate: float = UNSET,
    ) -> None:
        super().__init__(task)
        self.successors = Successors(task, task.allowed.size, alpha, lam, initial_M)
        self.model = Model(task, reward_rate)
        self.habits, self.visits = Habits(self.model), np.zeros(task.n_states, np.int64)
        self.mixed = np.zeros(len(self.successors.w))

    def action_values(self, s: int, Q: Array) -> None:
        for a in range(len(Q)):
            Q[a] = self.successors.value(s * len(Q) + a)

    def update(self, step: Step) -> None:
        model, table, A = self.model, self.successors, self.task.n_actions
        for a in range(A if step.entered and not model.terminal[step.s_next] else 0):
            table.make_terminal(step.s_next * A + a)
        reopened = model.terminal[step.s]
        model.observe(step)
        for a in range(A if reopened else 0):
            self.weigh(step.s * A + a)
        for i in range(model.n_changed):
            self.weigh(model.changed[i])
        self.visits[step.s] += 1
        self.habits.observe(
            step.s, step.a, rate(table.traces.alpha, self.gamma, self.visits[step.s])
        )
        self.hold(step)

    def weigh(self, pair: int) -> None:
        is_terminal = self.model.terminal[pair // self.task.n_actions]
        self.successors.set_weight(pair, 0.0 if is_terminal else self.model.R[pair])

    @outlined
    def finish(self, step: Step, a_next: int) -> None:
        table, A = self.successors, self.task.n_actions
        ahead = step.s_next * A + a_next
        value = self.mix(step.s_next) if a_next == EXPECTED else table.value(ahead)
        target = self.mixed if a_next == EXPECTED else table.M[ahead]
        table.traces.visit(step.s * A + step.a)
        table.learn(step.s * A + step.a, target, table.discount(step), value)

    @outlined
    def mix(self, s: int) -> float:
        """Put the policy's mean row of `s` in `mixed`, and return its value."""
        value, p = self.state_value(s), self.task.policy.p
        for a in range(len(p)):
            blend(self.mixed, 1.0 if a else 0.0, self.successors.M[s * len(p) + a], p[a])
        return value

    def rehearse(self, step: Step) -> None:
        """Replay bootstraps on the greedy action, which is how it changes the policy."""
        table, policy, A = self.successors, self.task.policy, self.task.n_actions
        self.action_values(step.s_next, self.scratch)
        best = policy.pick(policy.greedy(step.s_next, self.scratch, 0.0), self.task.rng.random())
        pair, ahead = step.s * A + step.a, table.M[step.s_next * A + best]
        table.back_up(
            pair, ahead, table.discount(step), self.scratch[best], table.traces.rate(pair)
        )

    def end_episode(self) -> None:
        self.release(EXPECTED)
        self.successors.traces.clear()

    def tell(self, told: Told) -> None:
        self.model.tell(told)
        for pair in range(len(self.model.R)):
            self.weigh(pair)

    def successor_error(self, step: Step) -> float:
        table, A = self.successors, self.task.n_actions
        self.mix(step.s_next)
        return table.find_error(step.s * A + step.a, self.mixed, table.discount(step))

    def table(self, name: str, policy: Any) -> Array | None:
        def followed() -> Array:
            return np.where(self.habits.mass[:, None] > 0, self.habits.frequency, policy())

        return self.summed(name, followed)

    def summed(self, name: str, policy: Any) -> Array | None:
        """M sums H over the actions of `policy()`; r̄ weights R by how often H expects each."""
        S, A = self.task.allowed.shape
        H, R = self.successors.M[:, : S * A], self.successors.w[: S * A].reshape(S, A)
        if name == "H":
            return H.copy()
        if name not in ("M", "r_bar", "V"):
            return None
        visits = np.einsum("sa,saj->sj", policy(), H.reshape(S, A, -1)).reshape(S, S, A)
        shares = visits.sum(axis=0)
        shares = np.where(shares.any(axis=1, keepdims=True), shares, self.task.allowed)
        M, r_bar = visits.sum(axis=2), (shares * R).sum(axis=1) / shares.sum(axis=1)
        return M if name == "M" else r_bar if name == "r_bar" else M @ r_bar


class ActionSRAgent(Agent):
    """Learns the SR of state-action pairs, `H`, and so needs no lookahead: `Q = H @ R`.

    `M` and `r_bar` are `H` and `R` summed over actions. Parameters are `SRAgent`'s; `initial_M` is
    where `H` starts.
    """

    rule = ActionSR

    @property
    def H(self) -> Array:
        """A copy of the (S * A, S * A) successor matrix; pair (s, a) is `s * A + a`."""
        return self._required("H")
