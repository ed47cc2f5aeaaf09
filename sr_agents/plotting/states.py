"""Pictures of one number for each state: over a maze, or as bars for any other world."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.patheffects import withStroke

from sr_agents.plotting import canvas
from sr_envs import MDP
from sr_envs.checks import Array, float_array
from sr_envs.exact.maps import place_field
from sr_envs.exact.policies import read_policy, require_mdp
from sr_envs.model.grid import MOVES, Grid

MAX_PANELS = 100
MAX_MARKS = 200


def values(
    mdp: MDP,
    V: Any,
    policy: Any = None,
    ax: Axes | None = None,
    *,
    vmin: float | None = None,
    vmax: float | None = None,
    colorbar: bool = True,
    cmap: Any = "viridis",
    log: bool = False,
    marks: bool = True,
    label: str = "value",
    title: str | None = None,
) -> Axes:
    """Draw one number for each state: colours over a maze, and bars for any other world.

    Parameters
    ----------
    V : (S,) array
    policy : (S,) actions or (S, A) probabilities, optional
        Drawn over a maze as arrows, the likeliest move of each cell at full length.
    vmin, vmax : float, optional
        The ends of the scale. Give several panels the same ones to compare them.
    log : bool
        Use a log scale, which shows values far from a reward.
    marks : bool
        Letter the starts S, the terminal states that pay G, other terminal states ×, and other
        states that pay R.
    label : str
        What the numbers are, written on the colour bar.
    """
    V = canvas.per_state(mdp, V)
    policy = None if policy is None else read_policy(mdp, policy)
    shown = V if mdp.grid is None else mdp.grid.image(V)
    scale = canvas.colour_scale(shown, vmin, vmax, log)
    ax = canvas.axes_for(ax)
    if mdp.grid is None:
        if mdp.n_states <= canvas.MAX_LABELS:
            ax.bar(range(mdp.n_states), V)
        else:
            ax.plot(V, drawstyle="steps-mid")
        ax.set(yscale="log" if log else "linear", xlabel="state")
        ax.set_ylim(vmin, vmax)
        ax.set_ylabel(label, parse_math=False)
        ax.spines[["top", "right"]].set_visible(False)
        canvas.name_states(ax.xaxis, mdp, slant=True)
    else:
        artist = canvas.paint(ax, mdp.grid, shown, cmap, scale)
        lettered = _letter(ax, mdp, mdp.grid) if marks else np.zeros(mdp.n_states, bool)
        if policy is not None:
            _arrows(ax, mdp.grid, policy * ~(mdp.terminal | mdp.grid.closed)[:, None], lettered)
        if colorbar:
            canvas.add_colorbar(ax, artist, label)
    if title is not None:
        ax.set_title(title, parse_math=False)
    return ax


def maze(mdp: MDP, ax: Axes | None = None) -> Axes:
    """Draw a maze's walls, starts, terminal states and rewards."""
    grid = canvas.grid_of(mdp)
    ax = canvas.axes_for(ax)
    canvas.paint(ax, grid, grid.image(0.0), "Greys", Normalize(0, 1))
    _letter(ax, mdp, grid)
    return ax


def trajectories(
    mdp: MDP, paths: Iterable[Iterable[Any]], ax: Axes | None = None, **style: Any
) -> Axes:
    """Draw sequences of states: through a maze, or against time in any other world.

    Axes that already hold a picture, of values for instance, are drawn over. A dot marks where
    each path begins, and `style` goes to `Axes.plot`.
    """
    require_mdp(mdp)
    paths = list(paths)
    if any(isinstance(path, str) or not isinstance(path, Iterable) for path in paths):
        raise ValueError("paths must be a list of lists of states; put a single one in [ ]")
    numbered = [np.array([mdp.index(state) for state in path], int) for path in paths]
    ax = canvas.axes_for(ax)
    if mdp.grid is None:
        ax.set(xlabel="step", ylabel="state")
        ax.locator_params("x", integer=True)
        canvas.name_states(ax.yaxis, mdp)
    elif not ax.has_data():
        maze(mdp, ax)
    style = {"marker": "o", "markevery": [0], "markersize": 5, "alpha": 0.85, **style}
    # Each path keeps to its own lane, so that shared stretches stay visible.
    lanes = np.linspace(-0.25, 0.25, len(numbered) + 2)[1:-1]
    for path, lane in zip(numbered, lanes, strict=True):
        if path.size and mdp.grid is None:
            ax.plot(path + lane / 2, **style)
        elif path.size and mdp.grid:
            ax.plot(*(canvas.centres(mdp.grid, mdp.grid.cells[path]) + lane).T, **style)
    return ax


def fields(mdp: MDP, M: Any, states: Iterable[Any], axes: Any = None, **options: Any) -> Array:
    """Draw the place field, a column of `M`, of each of `states`. Return the array of axes.

    `M` is a matrix or an `exact.Successor`, and `options` go to `values`.
    """
    require_mdp(mdp)
    chosen = [mdp.index(state) for state in ([states] if mdp.states.is_single(states) else states)]
    found = [place_field(mdp, M, state) for state in chosen[:MAX_PANELS]]
    axes = _panels(mdp, len(chosen), axes)
    options = {"cmap": "magma", "colorbar": False, "marks": False, "label": "visits", **options}
    for ax, state, field in zip(axes, chosen, found, strict=True):
        values(mdp, field, ax=ax, **{"title": mdp.states.label(state), **options})
    return axes


def eigenvectors(mdp: MDP, vectors: Any, axes: Any = None, **options: Any) -> Array:
    """Draw each column of the (S, k) `vectors`, with zero as white. Return the array of axes.

    `options` go to `values`.
    """
    require_mdp(mdp)
    vectors = float_array(getattr(vectors, "vectors", vectors), "vectors")
    if vectors.ndim != 2 or len(vectors) != mdp.n_states:
        raise ValueError(f"vectors must have shape ({mdp.n_states}, k), not {vectors.shape}")
    axes = _panels(mdp, vectors.shape[1], axes)
    options = {"cmap": "RdBu_r", "colorbar": False, "marks": False, "label": "", **options}
    for rank, (ax, vector) in enumerate(zip(axes, vectors.T, strict=True)):
        reach = np.abs(vector).max() or 1.0
        panel = {"vmin": -reach, "vmax": reach, "title": f"eigenvector {rank}", **options}
        values(mdp, vector, ax=ax, **panel)
    return axes


def _panels(mdp: MDP, count: int, axes: Any) -> Array:
    if not 1 <= count <= MAX_PANELS:
        raise ValueError(f"a figure holds 1 to {MAX_PANELS} panels, not {count}")
    if axes is not None:
        if np.size(axes) != count:
            raise ValueError(f"{count} panels need as many axes, not {np.size(axes)}")
        return np.ravel(axes)
    columns = min(count, max(4, math.isqrt(count)))
    rows = math.ceil(count / columns)
    height = np.clip(mdp.grid.shape[0] / mdp.grid.shape[1], 0.2, 2) if mdp.grid else 0.9
    size = 2.2 * columns, (2.1 * height + 0.35) * rows
    figure = plt.figure(figsize=size, layout="constrained")
    return np.array([figure.add_subplot(rows, columns, panel + 1) for panel in range(count)])


def _letter(ax: Axes, mdp: MDP, grid: Grid) -> Array:
    """Letter the special cells, and return which those are."""
    pays = mdp.rewards > 0 if mdp.payments.per == "state" else np.zeros(mdp.n_states, bool)
    letters = {
        "G": mdp.terminal & pays,
        "×": mdp.terminal,
        "R": pays,
        "S": (mdp.start > 0) & (mdp.given_start is not None),
    }
    size = np.clip(160 / max(grid.shape), 6, 11)
    style = {"color": "white", "weight": "bold", "ha": "center", "va": "center_baseline"}
    outline = [withStroke(linewidth=size / 5, foreground="black")]
    lettered = np.zeros(mdp.n_states, bool)
    for letter, states in letters.items():
        states = states & ~lettered & ~grid.closed
        # Letters on most of the cells would hide the picture.
        if states.sum() <= min(MAX_MARKS, max(4, mdp.n_states // 3)):
            for x, y in canvas.centres(grid, grid.cells[states]):
                ax.text(x, y, letter, style, size=size, path_effects=outline)
            lettered |= states
    return lettered


def _arrows(ax: Axes, grid: Grid, policy: Array, lettered: Array) -> None:
    steps = np.array(list(MOVES[grid.neighbours].values()), float)[:, ::-1]
    if grid.neighbours == 6:
        steps[:, 0] /= 2
    else:
        steps /= np.hypot(*steps.T)[:, None]
    share = policy / np.maximum(policy.max(axis=1, keepdims=True), 1e-300)
    state, action = np.nonzero(share > 0.2)
    if not state.size:
        return
    direction = steps[action]
    # A lone arrow is centred on its cell, several fan out from the middle, and none hides a letter.
    lone = np.bincount(state)[state] == 1
    begin = np.where(lettered[state], 0.25, np.where(lone, -0.3, 0.0))
    end = np.where(lettered[state], 0.55, np.where(lone, 0.3, 0.45 * share[state, action]))
    tails = canvas.centres(grid, grid.cells[state]) + begin[:, None] * direction
    geometry: Any = {"angles": "xy", "scale_units": "xy", "scale": 1, "units": "x", "width": 0.08}
    head: Any = {"headwidth": 3.5, "headlength": 3, "headaxislength": 2.8}
    ink: Any = {"color": "white", "edgecolor": "black", "linewidth": min(0.4, 6 / max(grid.shape))}
    ax.quiver(*tails.T, *((end - begin)[:, None] * direction).T, **geometry, **head, **ink)
