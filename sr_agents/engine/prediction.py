"""Actions for someone else's evaluation loop, drawn without disturbing the agent's own run."""

from __future__ import annotations

from typing import Any

import numpy as np

from sr_agents.engine.core import ACTION_VALUES, PROBABILITIES
from sr_agents.engine.learner import Learner
from sr_envs.checks import Array


class Predictor:
    """A stream of its own, and a fixed random order in which each state's ties break."""

    def __init__(self, learner: Learner, rng: np.random.Generator) -> None:
        self.learner, self.rng, self.tie_breaker = learner, rng, int(rng.integers(2**31))

    def greedy(self, states: Array | None = None) -> Array:
        """Return the greedy probabilities of `states`, or of all."""
        Q = self.learner.ask(ACTION_VALUES, states)
        best = Q.max(axis=1, keepdims=True) == Q
        return best / best.sum(axis=1, keepdims=True)

    def actions(self, observations: Any, deterministic: bool) -> Any:
        """Return the action of one observation, or those of a batch."""
        link = self.learner.link
        if self.learner.mdp and (isinstance(observations, str) or type(observations) is tuple):
            observations = link.states.index(observations)
        states = link.observations.numbers(observations)
        if deterministic:
            p = self.greedy(states)
            uniform = np.sin(states.ravel() + float(self.tie_breaker)) * 1e6 % 1
        else:
            p, uniform = self.learner.ask(PROBABILITIES, states), self.rng.random(states.size)
        cumulative = p.cumsum(axis=1)
        actions = (cumulative > uniform[:, None] * cumulative[:, -1:]).argmax(axis=1)
        return link.actions.members(actions.reshape(states.shape)[()])
