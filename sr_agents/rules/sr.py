"""The successor representation, learnt by TD(λ) (Dayan 1993).

δ = e_s + γ M[s'] − M[s],    M += α e δ,    V = M r̄
"""

from __future__ import annotations

from typing import Any

from sr_agents.agent import Agent
from sr_agents.engine.parameters import UNSET
from sr_agents.engine.rule import Step, Task
from sr_agents.engine.told import Told
from sr_agents.parts.habits import Habits
from sr_agents.parts.model import Model
from sr_agents.parts.modelled import ModelledRule
from sr_agents.parts.rows import blend, dot, successor_table
from sr_agents.parts.successors import Successors
from sr_envs.checks import Array
from sr_envs.compiled.part import outlined


class SR(ModelledRule):
    can_be_told = True

    def __init__(
        self,
        task: Task,
        alpha: float = UNSET,
        lam: float = 0.0,
        initial_M: Any = None,
        reward_rate: float = UNSET,
        outcome_rate: float = UNSET,
        true_model: bool = False,
        weights_from_value_error: bool = False,
    ) -> None:
        successors = Successors(task, task.n_states, alpha, lam, initial_M)
        super().__init__(task, Model(task, reward_rate, outcome_rate, true_model))
        self.successors, self.habits = successors, Habits(self.model)
        self.weights_from_value_error = bool(weights_from_value_error)

    def state_value(self, s: int) -> float:
        return self.successors.value(s)

    def update(self, step: Step) -> None:
        s, s_next, table, model = step.s, step.s_next, self.successors, self.model
        if step.entered and (not model.terminal[s_next] or table.M[s_next, s_next] != 1):
            table.make_terminal(s_next)
        model.observe(step)
        self.habits.observe(s, step.a, table.traces.visit(s))
        if not self.weights_from_value_error:
            table.set_weight(s, self.habits.reward(s))
            for i in range(model.n_changed):
                other = model.changed[i] // model.n_actions
                table.set_weight(other, self.habits.reward(other))
        table.learn(s, table.M[s_next], table.discount(step), table.value(s_next))
        if self.weights_from_value_error:
            self.learn_weights(step)

    @outlined
    def learn_weights(self, step: Step) -> None:
        """w += α δ M[s] / (M[s] · M[s]), with δ the error of V (Russek et al. 2017)."""
        table, row = self.successors, self.successors.M[step.s]
        ahead = 0.0 if step.terminated else self.gamma * table.value(step.s_next)
        error = step.r + ahead - table.value(step.s)
        rate = self.model.reward_rate if self.model.reward_rate >= 0 else table.traces.rate(step.s)
        norm = dot(row, row)
        if error != 0 and norm > 0:
            blend(table.w, 1.0, row, rate * error / norm)
            table.outdate()

    def end_episode(self) -> None:
        self.successors.traces.clear()

    def is_sequential(self) -> bool:
        return self.successors.traces.lam > 0

    def tell(self, told: Told) -> None:
        self.model.tell(told)
        for s in range(self.task.n_states):
            self.successors.w[s] = self.habits.reward(s)
        self.successors.outdate()

    def successor_error(self, step: Step) -> float:
        table = self.successors
        return table.find_error(step.s, table.M[step.s_next], table.discount(step))

    def table(self, name: str, policy: Any) -> Array | None:
        return successor_table(name, self.successors.M, self.successors.w)


class SRAgent(Agent):
    """Learns M and r̄ online, and chooses by one step of lookahead on `V = M @ r_bar`.

    A changed reward moves every value at once. They are the values of the policy that M was learnt
    under, which need not be the best one for the new rewards.

    Parameters
    ----------
    alpha : float, optional
        M's learning rate; by default it falls as 1/√n with the visits to a state, and later as 1/n.
    lam : float
        The decay λ of eligibility traces.
    initial_M : "identity" or (S, S) array, optional
        Where M starts; by default at 0.
    reward_rate, outcome_rate : float, optional
        Constant rates for rewards and for the lookahead's outcomes. By default a constant that
        changes is known after one visit, and a noisy one is averaged.
    true_model : bool
        Look ahead on the world's true transitions. Rewards are still learnt.
    weights_from_value_error : bool
        Learn r̄ from the TD error of V, as Russek et al. (2017) do, at `reward_rate` or M's rate.
    """

    rule = SR
