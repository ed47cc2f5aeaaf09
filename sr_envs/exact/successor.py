"""The successor matrix M = (I - γP)^-1, and the values V = M r̄ of a policy."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from sr_envs.checks import Array, number, require_memory
from sr_envs.exact.policies import moves, read_policy, require_ending
from sr_envs.model.mdp import MDP


def _chain(mdp: MDP, gamma: float, policy: Any) -> tuple[Array, Any]:
    gamma = number(gamma, "gamma", 0, 1)
    policy = read_policy(mdp, policy)
    P = moves(mdp, policy)
    if gamma == 1:
        require_ending(mdp, policy, P, "under this policy")
    return policy, P


def successor_matrix(mdp: MDP, gamma: float, policy: Any = None) -> Array:
    """Return the dense M."""
    _, P = _chain(mdp, gamma, policy)
    require_memory(8 * mdp.n_states**2, "a dense M", "Use exact.Successor.")
    return np.linalg.inv(np.eye(mdp.n_states) - gamma * P.toarray())


def values(mdp: MDP, gamma: float, policy: Any = None) -> Array:
    """Return the values of a policy."""
    policy, P = _chain(mdp, gamma, policy)
    r_bar = np.vecdot(policy, mdp.expected_rewards)
    if mdp.n_states <= 200:
        return np.linalg.solve(np.eye(mdp.n_states) - gamma * P.toarray(), r_bar)
    return spsolve(sparse.eye_array(mdp.n_states, format="csr") - gamma * P, r_bar)
