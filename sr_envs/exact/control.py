"""Optimal values and policies."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sr_envs.checks import Array, number
from sr_envs.exact.policies import moves, per_pair, read_policy, require_ending
from sr_envs.exact.successor import values
from sr_envs.model.mdp import MDP


class Optimal(NamedTuple):
    """Optimal values `V` (S,) and `Q` (S, A), and an (S,) `policy` that attains them."""

    V: Array
    Q: Array
    policy: Array


def optimal(mdp: MDP, gamma: float) -> Optimal:
    """Solve an MDP by policy iteration."""
    gamma = number(gamma, "gamma", 0, 1)
    uniform = read_policy(mdp, None)
    R = np.where(mdp.action_mask, mdp.expected_rewards, -np.inf)
    policy = R.argmax(axis=1)
    if gamma == 1:
        steps = require_ending(mdp, uniform, moves(mdp, uniform), "under any policy")
        outcomes = mdp.outcomes
        nearer = outcomes.ends | (steps[outcomes.next_state] < mdp.transitions.from_state(steps))
        policy = (per_pair(mdp, nearer) * mdp.action_mask).argmax(axis=1)
    while True:
        V = values(mdp, gamma, policy)
        Q = R + gamma * (mdp.transition_matrix @ V).reshape(R.shape)
        better = Q.max(axis=1) > Q[np.arange(len(V)), policy] + 1e-12 * np.abs(V).max()
        if not better.any():
            return Optimal(V, Q, policy)
        policy = np.where(better, Q.argmax(axis=1), policy)
