"""How much elimination would fill a chain's matrix in, and an order that keeps a maze's sparse."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from sr_envs.checks import Array
from sr_envs.model.mdp import MDP

LARGE = 5000
"""Below this many states, SuperLU's own ordering is quick enough for any graph."""


def width(P: sparse.csr_array) -> int:
    """Estimate the size of the largest dense block that elimination would make."""
    links = P.astype(bool)
    links = links + links.T
    if (busy := hubs(P)).any():
        links = links[~busy][:, ~busy]
    # A tree is wide and yet makes no fill: only independent cycles do.
    parts = csgraph.connected_components(links, connection="strong", return_labels=False)
    cycles = (links.nnz - np.count_nonzero(links.diagonal())) // 2 - links.shape[0] + parts
    if cycles <= P.shape[0] ** 0.5:
        return int(cycles + busy.sum())
    place = np.empty(links.shape[0], np.int32)
    place[csgraph.reverse_cuthill_mckee(links, symmetric_mode=True)] = np.arange(len(place))
    band = np.abs(place.repeat(np.diff(links.indptr)) - place[links.indices]).max()
    return int(min(band, cycles) + busy.sum())


def hubs(P: sparse.csr_array) -> Array:
    """Return which states are linked to very many others, as a state to restart from is."""
    S = P.shape[0]
    return np.diff(P.indptr) + np.bincount(P.indices, minlength=S) > 10 * S**0.5


def dissection(mdp: MDP) -> Array | None:
    """Return the states in nested-dissection order, for a large maze of four plain moves.

    Each region comes before the line that cuts it off. The lines are diagonals, which such moves
    cannot jump and which hold fewer cells than a row of the same length.
    """
    grid = mdp.grid
    if grid is None or grid.neighbours != 4 or mdp.n_states < LARGE:
        return None
    if mdp.rewired is not None or any(grid.wind) or grid.marked("C0123456789").any():
        return None
    rows, columns = grid.cells.T
    bits = sum(grid.shape).bit_length()
    u, v = (
        x + 2 ** (bits - 1) - (x.min() + x.max()) // 2 for x in (rows + columns, rows - columns)
    )
    # Interleaving the bits of u and v numbers the cells box by box. A cell lies on the line of its
    # lowest set bit, and goes to the end of the box that this line cuts.
    spread = sum((np.arange(2**bits) >> bit & 1) << 2 * bit for bit in range(bits))
    line = np.maximum(np.take(spread, u & -u) << 1, np.take(spread, v & -v))
    box_end = np.take(spread, u) << 1 | np.take(spread, v) | (2 * line - 1)
    return np.argsort(box_end << 6 | np.frexp(line)[1], kind="stable")
