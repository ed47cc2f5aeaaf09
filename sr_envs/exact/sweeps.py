"""Cheap ways to get close to the optimal values of a large world, before any linear solve."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from sr_envs.checks import Array
from sr_envs.compiled.part import Part
from sr_envs.exact.solvers import TINY

SETTLED = 2e-14
"""The change, relative to a value's own size, below which iteration stops."""

MAX_SWEEPS, FOLLOW = 24, 20
"""Improvements before a linear solve takes over, and the cheap sweeps after each."""


def extrapolate(P: Any, R: Array, gamma: float) -> Array | None:
    """Run modified policy iteration on a world without endings; give up unless it mixes fast.

    Once a policy has mixed, every state's change is the same, and the rest of the geometric series
    can be added in one step (MacQueen 1966).
    """
    S, A = R.shape
    V, last, spread = np.zeros(S), np.full(S, -1), np.inf
    for attempt in range(40):
        Q = R.ravel() + P @ (gamma * V) if attempt else R.ravel()
        pairs = Q.reshape(S, A).argmax(axis=1) + np.arange(0, S * A, A)
        change, switched = Q[pairs] - V, np.count_nonzero(pairs != last)
        if attempt > 2 and np.ptp(change) > spread / 2:
            return None
        if switched:
            moves, last = P[pairs], pairs
            moves *= gamma
        V, spread = Q[pairs], np.ptp(change)
        # Evaluate a policy only as exactly as it is likely to last.
        final = switched <= S / 1000
        enough = SETTLED * np.abs(V).mean() if final else spread * (switched / S) ** 2 / 10
        for step in range(0, 200, 3):
            for _ in range(3):
                change = moves @ change
                V += change
            if (left := np.ptp(change)) <= enough:
                break
            if left > 10 * spread * 0.85**step:
                return None
        V += (change.max() + change.min()) / 2 * gamma / (1 - gamma)
        if final and not switched:
            return V
    return None


class Sweeper(Part):
    """Gauss-Seidel modified policy iteration, which changes `V` and `policy` in place.

    Taken best state first, one sweep carries a reward along a path of any length.
    """

    def __init__(
        self, P: sparse.csr_array, R: Array, gamma: float, V: Array, policy: Array
    ) -> None:
        # Unsigned indices spare compiled code its checks for negative ones.
        self.first, self.next_state = P.indptr.astype(np.uint64), P.indices.astype(np.uint32)
        self.probability, self.R, self.gamma, self.V, self.policy = P.data, R, gamma, V, policy
        self.order, self.switches = np.empty(0, np.uint32), 0
        # The rows that the last sweep chose, packed in its order: far cheaper to go through again.
        self.packed_end, self.packed_reward = np.empty(len(V), np.uint64), np.empty(len(V))
        self.packed_next, self.packed_weight = np.empty(P.nnz, np.uint32), np.empty(P.nnz)

    def run(self, rank: Array, tolerance: float) -> None:
        """Sweep from the lowest `rank` until values settle, or a linear solve would be sooner."""
        from sr_envs.compiled.jit import compiled

        improve, follow = compiled(Sweeper.improve, self, "f8"), compiled(Sweeper.follow, self)
        self.order, change = np.argsort(rank, kind="stable").astype(np.uint32), np.inf
        for count in range(1, MAX_SWEEPS + 1):
            before, change = change, improve(tolerance)
            if change < SETTLED or (not self.switches and change > before / 2):
                return
            for _ in range(FOLLOW * (count > 1)):
                follow()
            if count in (2, 4):
                self.order = self.order[np.argsort(-self.V[self.order], kind="stable")]

    def improve(self, tolerance: float) -> float:
        """Give every state its best action, and return the largest relative change of value."""
        largest, switches, packed, A = 0.0, 0, 0, self.R.shape[1]
        for place, s in enumerate(self.order):
            best, best_a, best_size, best_leave, kept = -np.inf, 0, 0.0, 1.0, -np.inf
            for a in range(A):
                ahead, size, leave = 0.0, 0.0, 1.0
                for entry in range(self.first[s * A + a], self.first[s * A + a + 1]):
                    weight, s_next = self.gamma * self.probability[entry], self.next_state[entry]
                    size += weight * abs(self.V[s_next])
                    if s_next == s:
                        leave -= weight
                    else:
                        ahead += weight * self.V[s_next]
                # Staying in place is solved for, where iterating would converge only as γ^t.
                q = (self.R[s, a] + ahead) / leave if leave > 1e-12 else -np.inf
                if a == self.policy[s]:
                    kept = q
                if q > best:
                    best, best_a, best_leave = q, a, leave
                    best_size = size + abs(self.R[s, a]) + TINY
            if best > kept + tolerance * best_size:
                self.policy[s] = best_a
                switches += 1
            self.packed_reward[place] = self.V[s]
            if best > -np.inf:
                largest = max(largest, abs(best - self.V[s]) / best_size)
                self.V[s], self.packed_reward[place] = best, self.R[s, best_a] / best_leave
                for entry in range(self.first[s * A + best_a], self.first[s * A + best_a + 1]):
                    if self.next_state[entry] != s:
                        weight = self.gamma * self.probability[entry] / best_leave
                        self.packed_next[packed] = self.next_state[entry]
                        self.packed_weight[packed] = weight
                        packed += 1
            self.packed_end[place] = packed
        self.switches = switches
        return largest

    def follow(self) -> None:
        """Update every state once under the actions that `improve` last chose."""
        start = np.uint64(0)
        for place, s in enumerate(self.order):
            value = self.packed_reward[place]
            for entry in range(start, self.packed_end[place]):
                value += self.packed_weight[entry] * self.V[self.packed_next[entry]]
            self.V[s], start = value, self.packed_end[place]
