"""Optimal values and policies, by policy iteration.

Values in one maze can span hundreds of orders of magnitude, so every comparison is relative to the
size of the terms that made that state's value. An action is given up only for a clearly better
one: ties cannot cycle, and at γ = 1 cannot lead into a loop.
"""

from __future__ import annotations

import itertools
import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csgraph

from sr_envs.checks import Array, number
from sr_envs.exact import policies, sweeps
from sr_envs.exact.solvers import DENSE_STATES, TINY, Iterative, solver_for
from sr_envs.model.mdp import MDP

TIE = 2e-13


class Optimal(NamedTuple):
    """Optimal values `V` (S,) and `Q` (S, A), and an (S,) `policy` of actions that attains them."""

    V: Array
    Q: Array
    policy: Array


def optimal(mdp: MDP, gamma: float) -> Optimal:
    """Return the optimal values and an optimal policy, to the accuracy of float64.

    `Q` is -inf at masked actions. `gamma` may be 1 where every state can reach an end and no loop
    is better than ending; the policy then always ends.

    Warns
    -----
    RuntimeWarning
        If `gamma` is too short for V and Q to tell a distant state's neighbours apart.
    """
    gamma = number(gamma, "gamma", 0, 1)
    policies.require_mdp(mdp)
    R = mdp.expected_rewards
    # Far from a goal, V is the endless sum of step costs plus a term too small to add to it.
    # Solving for that term alone keeps the policy right.
    fades = gamma > 0 and gamma**mdp.n_states < 1e-8
    offset = _usual_reward(mdp) / (1 - gamma) if fades else 0.0
    if offset:
        outcomes = mdp.outcomes
        unusual = outcomes.reward - _usual_reward(mdp)
        R = policies.per_pair(mdp, unusual - gamma * offset * outcomes.ends)
    R = np.where(mdp.action_mask, R, -np.inf)
    V, Q, policy = solution = _iterate(mdp, R, gamma)
    if gamma == 1:
        _refuse_free_loops(mdp, solution)
    if fades:
        _mind_the_horizon(mdp, R, gamma, solution, offset)
    if offset:
        Q = np.where(mdp.action_mask, mdp.expected_rewards, -np.inf)
        Q += gamma * (mdp.transition_matrix @ (V + offset)).reshape(Q.shape)
    return Optimal(Q[np.arange(len(V)), policy], Q, policy)


def _iterate(mdp: MDP, R: Array, gamma: float) -> Optimal:
    (S, A), small = R.shape, mdp.n_states <= DENSE_STATES
    P: Any = mdp.transition_matrix
    P = P.toarray() if small and S * S * A < 1e7 else P
    rows, rewards = np.arange(0, S * A, A), R.ravel()
    policy, tolerance, noise = R.argmax(axis=1), TIE, TINY

    def evaluate(policy: Array) -> tuple[Array, float]:
        if gamma == 1:
            chosen = policies.read_policy(mdp, policy)
            policies.require_ending(mdp, chosen, policies.moves(mdp, chosen), "the best policy")
        solver = solver_for(P[rows + policy], gamma)
        V = solver.solve(rewards[rows + policy])
        # Iteration is accurate only relative to the largest value.
        return V, np.abs(V).max() if isinstance(solver, Iterative) else TINY

    def sweep(V: Array, nearness: Array) -> Array:
        sweeps.Sweeper(P, R, gamma, V, policy).run(np.argsort(nearness, kind="stable"), tolerance)
        return V

    if gamma == 1:
        uniform = policies.read_policy(mdp, None)
        steps = policies.require_ending(mdp, uniform, policies.moves(mdp, uniform), "every policy")
        policy = _toward(mdp, steps)
        V, noise = evaluate(policy)
        V = V if small else sweep(V, steps)
    elif small:
        V = _explore(mdp, R, gamma) if mdp.grid else evaluate(policy)[0]
    elif mdp.grid or mdp.outcomes.ends.any() or (mixed := sweeps.extrapolate(P, R, gamma)) is None:
        best = np.where(mdp.terminal, 0, rewards[rows + policy])
        steps = _steps_to(mdp, rewards[rows + policy] >= best.max() if best.max() > 0 else None)
        V = sweep(np.full(S, min(best.min(), 0) / (1 - gamma)), steps)
    else:
        V = mixed

    for attempt in itertools.count():
        Q = (rewards + P @ (gamma * V)).reshape(S, A)
        greedy = Q.argmax(axis=1)
        best, sizes = Q.take(rows + greedy), np.abs(V)
        if V.min() < 0 < V.max():
            sizes = np.maximum(sizes, (P @ sizes)[rows + greedy])
        slack = tolerance * (sizes + np.abs(rewards[rows + greedy]) + noise)
        policy = np.where(best > Q.take(rows + policy) + slack, greedy, policy)
        if (np.abs(best - V) <= slack).all():
            break
        before, (V, noise) = V, evaluate(policy)
        # Exact evaluations only rise. Once they do not, the tolerance is below their rounding.
        if attempt > 3 and ((before - slack > V).any() or (before + slack >= V).all()):
            tolerance *= 4
        if not small and np.any(np.abs(V - before) > 1e6 * slack):
            V = sweep(V, -V)
    return Optimal(V, Q, policy)


def _explore(mdp: MDP, R: Array, gamma: float) -> Array:
    """Return a random walk's values, whose slope already points to distant rewards."""
    uniform = policies.read_policy(mdp, None)
    r_bar = np.vecdot(uniform, np.where(mdp.action_mask, R, 0))
    return solver_for(policies.moves(mdp, uniform), gamma).solve(r_bar)


def _usual_reward(mdp: MDP) -> float:
    """Return the reward that most steps pay, if there is one, judging by a sample."""
    rewards = mdp.outcomes.reward
    sample = np.sort(rewards[:: len(rewards) // 100 | 1])
    middle = sample[len(sample) // 2]
    return float(middle) if np.count_nonzero(sample == middle) > len(sample) / 2 else 0.0


def _steps_to(mdp: MDP, targets: Array | None) -> Array:
    """Return the fewest moves to the mask `targets`, or else to an end."""
    uniform = policies.read_policy(mdp, None)
    targets = policies.ending(mdp, uniform) > 0 if targets is None else targets
    return policies.steps_to(policies.moves(mdp, uniform), targets)


def _toward(mdp: MDP, steps: Array) -> Array:
    """Return the actions likeliest to lower `steps`, or to end the episode."""
    outcomes = mdp.outcomes
    nearer = outcomes.ends | (steps[outcomes.next_state] < mdp.transitions.from_state(steps))
    return np.where(mdp.action_mask, policies.per_pair(mdp, nearer), -1).argmax(axis=1)


def _refuse_free_loops(mdp: MDP, solution: Optimal) -> None:
    """Raise if circling for ever at no cost beats every way to end."""
    V, Q, _ = solution
    slack = 1e-10 * np.abs(V).max()
    kept = (-slack > V)[:, None] & (V[:, None] - slack <= Q)
    kept &= policies.per_pair(mdp, mdp.outcomes.ends) == 0
    # Such a loop gains nothing on average, so not all of its steps can cost.
    while (kept & (mdp.expected_rewards >= 0)).any():
        part = csgraph.connected_components(policies.moves(mdp, 1.0 * kept), connection="strong")[1]
        crossing = part[mdp.outcomes.next_state] != mdp.transitions.from_state(part)
        leaving = kept & (policies.per_pair(mdp, crossing) > 0)
        if not leaving.any():
            raise policies.endless(mdp, kept.any(axis=1), "the best policy")
        kept &= ~leaving


def _mind_the_horizon(mdp: MDP, R: Array, gamma: float, solution: Optimal, offset: float) -> None:
    """Warn of states so far from any gain that their values, less `offset`, are lost."""
    V, _, policy = solution
    faint = np.abs(V) <= max(TINY, 1e-15 * abs(offset))
    if not faint.any():
        return
    steps = _steps_to(mdp, (R > 0).any(axis=1))
    faint &= np.isfinite(steps) & (steps * np.log(gamma) < np.log(1e-10))
    if faint.any():
        np.copyto(policy, _toward(mdp, steps), where=faint & (np.abs(V) <= TINY))
        farthest = int(steps[faint].max())
        warnings.warn(
            f"gamma = {gamma:g} is too short for a reward {farthest:,} steps away: in float64, V "
            f"and Q cannot tell the neighbours of {faint.sum():,} states apart, though the policy "
            f"still leads there. Use gamma of at least 1 - {10 / farthest:.1g}",
            RuntimeWarning,
            stacklevel=3,
        )
