"""What a probe can measure. None of it takes a step, so probing never disturbs a run."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from sr_envs import MDP, exact
from sr_envs.checks import Array
from sr_envs.env import default_time_limit
from sr_envs.exact.policies import moves, steps_to_end

LONG_HORIZON = 0.999
"""Stands for γ = 1 in the errors of a policy that never ends, and so has no exact values."""
RECOVERED = 0.9
"""An agent has recovered once its return is this far from a random policy's to the optimum."""


@dataclass
class Subject:
    """An agent in its environment, and the rows measured so far."""

    agent: Any
    env: Any
    seed: int
    keeps_baseline: bool
    told: bool = False
    reward_before: float = 0.0
    baseline: tuple[MDP, Array, Array] | None = None  # The world, V and Q at the last change.
    rows: list[tuple[Any, ...]] = field(default_factory=list)

    def record(self, phase: str, at: int, measure: str, value: Any) -> None:
        """Add a row, or one for each state."""
        head = phase, at, self.agent.num_timesteps, self.told, measure
        if np.ndim(value):
            self.rows += [(*head, state, float(item)) for state, item in enumerate(value)]
        elif value is not None:
            self.rows.append((*head, None, float(value)))


class View:
    """An agent and its world at one moment. Measures share what it has worked out."""

    def __init__(self, subject: Subject, probe: Any) -> None:
        self.subject, self.probe, self.agent = subject, probe, subject.agent
        self.mdp: MDP = subject.env.unwrapped.drifted()
        self.gamma: float = self.agent.gamma

    @cached_property
    def worth(self) -> float:
        """The exact discounted return of the greedy policy, from the start."""
        mdp, policy = self.mdp, self.agent.greedy_policy
        if not self._ends(policy):  # Then only the time limit makes the return finite.
            P, r, V = moves(mdp, policy), (policy * mdp.expected_rewards).sum(axis=1), 0 * mdp.start
            for _ in range(self.subject.env.spec.max_episode_steps or default_time_limit(mdp)):
                V = r + P @ V
            return float(mdp.start @ V)
        return float(mdp.start @ exact.values(mdp, self.gamma, policy))

    def _ends(self, policy: Array) -> bool:
        return self.gamma < 1 or bool(np.isfinite(steps_to_end(self.mdp, policy)).all())

    @property
    def best(self) -> float:
        """The exact optimal return."""
        return float(self.mdp.start @ optimum(self.mdp, self.gamma).V)

    @property
    def has_recovered(self) -> bool:
        """Whether the greedy policy is nearly optimal."""
        chance = _chance(self.mdp, self.gamma)
        return self.worth >= chance + RECOVERED * (self.best - chance) - 1e-9 * abs(self.best)

    @cached_property
    def _truth(self) -> tuple[exact.Successor, Array]:
        """The exact SR of the policy that the agent's values are of, and where that policy goes."""
        policy = self.agent.policy if self.agent.on_policy else self.agent.greedy_policy
        successor = exact.Successor(
            self.mdp, self.gamma if self._ends(policy) else LONG_HORIZON, policy
        )
        visits = successor.occupancy(self.mdp.start)
        return successor, visits / visits.sum()

    def value_error(self) -> float:
        """The root mean square error of V, over the states as the agent's policy visits them."""
        successor, visits = self._truth
        return math.sqrt(visits @ (self.agent.V - successor.values()) ** 2)

    def matrix_error(self) -> float | None:
        """The error of M relative to its size, with rows weighted in the same way."""
        if (M := getattr(self.agent, "M", None)) is None:
            return None
        successor, visits = self._truth
        truth = exact.successor_matrix(self.mdp, self.gamma, successor.policy)
        return math.sqrt(
            visits @ ((M - truth) ** 2).sum(axis=1) / (visits @ (truth**2).sum(axis=1))
        )

    def preference(self, V: Array, Q: Array) -> float:
        """From 0, all for the first of `between`, to 1, all for the second."""
        first, second = (Q[key] if len(key) == 2 else V[key] for key in self.probe.keys(self.mdp))
        return 0.5 + 0.5 * (second - first) / ((abs(first) + abs(second)) or 1)

    def revaluation(self) -> float | None:
        """The change in preference since the last `Change`, positive the way the optimum moved.

        Where the optimum did not move, it is positive toward the option that was worse.
        """
        if self.subject.baseline is None:
            return None
        old_world, *old_values = self.subject.baseline
        before, after = (
            self.preference(*_best_values(m, self.gamma)) for m in (old_world, self.mdp)
        )
        shift = after - before if abs(after - before) > 1e-9 else 0.5 - before
        moved = self.preference(self.agent.V, self.agent.Q) - self.preference(*old_values)
        return math.copysign(1, shift) * moved

    def choice(self) -> float:
        """The probability that the greedy policy makes `choice`."""
        state, action = self.probe.choice
        return self.agent.greedy_policy[self.mdp.index(state), self.mdp.actions.index(action)]


MEASURES: dict[str, Callable[[View], Any]] = {
    "return": lambda view: view.worth,
    "regret": lambda view: max(view.best - view.worth, 0.0),
    "reward": lambda view: view.agent.total_reward - view.subject.reward_before,
    "V_error": View.value_error,
    "M_error": View.matrix_error,
    "preference": lambda view: view.preference(view.agent.V, view.agent.Q),
    "revaluation": View.revaluation,
    "choice": View.choice,
    "V": lambda view: view.agent.V,
    "max_Q": lambda view: view.agent.Q.max(axis=1),
}


@lru_cache(maxsize=16)
def optimum(mdp: MDP, gamma: float) -> exact.Optimal:
    """Solve a world once for all the runs that meet it."""
    return exact.optimal(mdp, gamma)


def _best_values(mdp: MDP, gamma: float) -> tuple[Array, Array]:
    return optimum(mdp, gamma).V, optimum(mdp, gamma).Q


@lru_cache(maxsize=16)
def _chance(mdp: MDP, gamma: float) -> float:
    return float(mdp.start @ exact.values(mdp, gamma))
