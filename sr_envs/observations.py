"""What an agent is shown of its state."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from sr_envs.checks import Array, finite_array, one_of, whole
from sr_envs.model.mdp import MDP
from sr_envs.render import Painter

KINDS = ("index", "onehot", "coordinates", "window", "pixels")


class Observer(NamedTuple):
    """A space, and a function from an array of states to a fresh array of their observations."""

    space: spaces.Space[Any]
    observe: Callable[[Array], Array]


def observer(mdp: MDP, kind: Any, radius: int) -> Observer:
    """Return the observer of one of `KINDS`, or of a table with a row of features a state."""
    if not isinstance(kind, str):
        table = finite_array(kind, "the observation table").astype(np.float32)
        if table.ndim != 2 or len(table) != mdp.n_states or not table.size:
            raise ValueError(
                f"an observation table needs shape ({mdp.n_states}, features), not {table.shape}"
            )
        return _from_table(table, min(table.min(), 0), max(table.max(), 1))
    one_of(kind, KINDS, "observation")
    if kind == "index":
        return Observer(spaces.Discrete(mdp.n_states), np.array)
    if kind == "onehot":
        return Observer(spaces.Box(0, 1, (mdp.n_states,)), partial(_one_hot, mdp.n_states))
    if kind == "pixels":
        painter = Painter(mdp, size=64, least=2)
        space: Any = spaces.Box(0, 255, painter.background.shape, np.uint8)
        return Observer(space, lambda states: np.array([painter.paint(s) for s in states.tolist()]))
    if mdp.grid is None:
        raise ValueError(f"{kind} observations need a maze; use 'onehot' or a table of features")
    if kind == "coordinates":
        scale = np.maximum(np.array(mdp.grid.shape) - 1, 1)
        return _from_table((mdp.grid.cells / scale).astype(np.float32), 0, 1)
    return _window(mdp, whole(radius, "window_radius", 0, 100))


def _one_hot(size: int, states: Array) -> Array:
    rows = np.zeros((len(states), size), np.float32)
    rows[np.arange(len(states)), states] = 1
    return rows


def _from_table(table: Array, low: float, high: float) -> Observer:
    return Observer(spaces.Box(low, high, table.shape[1:]), table.__getitem__)


def _window(mdp: MDP, radius: int) -> Observer:
    """The cells around the agent, flattened: walls, then terminals, then the rewards' signs."""
    assert mdp.grid is not None
    cells, side = mdp.grid.cells, 2 * radius + 1
    signs = np.sign(mdp.rewards) if mdp.rewards.ndim == 1 else 0.0
    layers = []
    for values, in_walls in ((0.0, 1), (mdp.terminal, 0), (signs, 0)):
        image = np.pad(mdp.grid.image(values), radius, constant_values=np.nan)
        layers.append(np.nan_to_num(image, nan=in_walls).astype(np.float32))
    windows = np.lib.stride_tricks.sliding_window_view(np.stack(layers), (3, side, side))[0]

    def observe(states: Array) -> Array:
        return windows[cells[states, 0], cells[states, 1]].reshape(len(states), -1)

    return Observer(spaces.Box(-1, 1, (3 * side * side,)), observe)
