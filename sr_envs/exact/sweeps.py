"""Cheap ways to get close to the optimal values of a large world, before any linear solve."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from sr_envs.checks import Array
from sr_envs.compiled.part import Part
from sr_envs.exact.solvers import TINY

SETTLED = 2e-14
"""The change, relative to a value's own size, below which iteration stops."""

MAX_SWEEPS = 16
"""About as many sweeps as cost one factorisation."""


def extrapolate(P: sparse.csr_array, R: Array, gamma: float) -> Array | None:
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
        V, spread = Q[pairs], np.ptp(change)
        # Evaluate a policy only as exactly as it is likely to last.
        final = switched <= S / 1000
        enough = SETTLED * np.abs(V).mean() if final else spread * (switched / S) ** 2 / 10
        for step in range(200):
            change = moves @ change
            change *= gamma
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
    """Gauss-Seidel value iteration, which changes `V` and `policy` in place.

    Taken best state first, one sweep carries a reward along a path of any length.
    """

    def __init__(
        self, P: sparse.csr_array, R: Array, gamma: float, V: Array, policy: Array
    ) -> None:
        self.first, self.next_state, self.probability = P.indptr, P.indices, P.data
        self.R, self.gamma, self.V, self.policy = R, gamma, V, policy
        self.order, self.switches = np.arange(len(V)), 0

    def run(self, order: Array, tolerance: float) -> None:
        """Sweep until the values settle, or until a linear solve would finish the job sooner."""
        from sr_envs.compiled.jit import compiled

        sweep = compiled(Sweeper.sweep, self, "f8")
        self.order, changes, quiet = order, [np.inf], 0
        for count in range(1, MAX_SWEEPS + 1):
            changes.append(sweep(tolerance))
            quiet = 0 if self.switches else quiet + 1
            if changes[-1] < SETTLED or (quiet > 5 and changes[-1] > changes[-6] / 2):
                return
            if count in (2, 6):
                self.order = self.order[np.argsort(-self.V[self.order], kind="stable")]

    def sweep(self, tolerance: float) -> float:
        """Update every state once, and return the largest relative change."""
        largest, switches = 0.0, 0
        for s in self.order:
            best, best_a, best_size, kept = -np.inf, 0, 0.0, -np.inf
            for a in range(self.R.shape[1]):
                pair = s * self.R.shape[1] + a
                ahead, size, leave = 0.0, 0.0, 1.0
                for entry in range(self.first[pair], self.first[pair + 1]):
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
                    best, best_a, best_size = q, a, size + abs(self.R[s, a]) + TINY
            if best > kept + tolerance * best_size:
                self.policy[s] = best_a
                switches += 1
            if best > -np.inf:
                largest = max(largest, abs(best - self.V[s]) / best_size)
                self.V[s] = best
        self.switches = switches
        return largest
