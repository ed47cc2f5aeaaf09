import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.backend_bases import MouseEvent
from matplotlib.patches import FancyArrowPatch

from sr_agents import plotting
from sr_envs import MDP, exact

LAYOUT = ["S..#.", ".#...", "...#G"]
CHAIN = MDP([[0.5, 0.5, 0], [0, 0, 1], [0, 0, 1]], terminal=[2], labels=["$x^$", "b", "c"])


@pytest.fixture(autouse=True)
def figures():
    plt.switch_backend("Agg")
    yield
    plt.close("all")


def click(explorer, row, column, button):
    canvas = explorer.ax.figure.canvas
    canvas.draw()
    x, y = explorer.ax.transData.transform((column, row))
    canvas.callbacks.process(
        "button_press_event", MouseEvent("button_press_event", canvas, x, y, button)
    )


def test_values_and_policy_over_a_maze():
    mdp = MDP.from_layout(LAYOUT)
    V, _, policy = exact.optimal(mdp, 0.9)
    _, given = plt.subplots()
    ax = plotting.values(mdp, V, policy, given, vmin=-1, vmax=2, colorbar=False)
    assert ax is given
    assert not ax.child_axes
    np.testing.assert_array_equal(ax.images[0].get_array().filled(np.nan), mdp.grid.image(V))
    assert ax.images[0].get_clim() == (-1, 2)
    assert {t.get_text(): t.get_position() for t in ax.texts} == {"S": (0, 0), "G": (4, 2)}
    (arrows,) = ax.collections
    above_goal = mdp.index((1, 4))
    assert len(arrows.U) == mdp.n_states - 1
    assert arrows.U[above_goal] == 0
    assert arrows.V[above_goal] > 0


def test_hexagons_shift_odd_rows():
    mdp = MDP.from_layout(LAYOUT, neighbours=6)
    tiles = plotting.values(mdp, np.arange(mdp.n_states)).collections[0]
    assert tiles.get_paths()[5].vertices[:6].mean(axis=0) == pytest.approx([0.5, 1])
    assert tiles.get_array()[5] == mdp.index((1, 0))


@pytest.mark.parametrize("log", [False, True])
def test_all_zero_values_take_the_lowest_colour(log):
    image = plotting.values(MDP.from_layout(".."), [0, 0], log=log).images[0]
    assert image.norm(image.get_array()).tolist() == [[0, 0]]


def test_labels_stay_text():
    M = exact.successor_matrix(CHAIN, 0.9)
    _, axes = plt.subplots(1, 5)
    plotting.values(CHAIN, [1, 2, 3], ax=axes[0], title="$x^$", label="$x^$")
    plotting.matrix(CHAIN, M, axes[1], label="$x^$")
    plotting.graph(CHAIN, [1, 2, 3], ax=axes[2])
    plotting.trajectories(CHAIN, [["$x^$", "b"]], axes[3])
    plotting.fields(CHAIN, M, [0], axes[4:])
    axes[0].figure.canvas.draw()
    assert [bar.get_height() for bar in axes[0].patches] == [1, 2, 3]
    assert [label.get_text() for label in axes[1].get_yticklabels()] == list(CHAIN.labels)
    assert axes[1].texts[0].get_text() == "1.82"
    assert sum(isinstance(patch, FancyArrowPatch) for patch in axes[2].patches) == 3


def test_fields_and_eigenvectors():
    mdp = MDP.from_layout(LAYOUT)
    sr = exact.Successor(mdp, 0.9)
    _, second = plotting.fields(mdp, sr, [(0, 0), (1, 2)])
    assert second.get_title() == "(1, 2)"
    np.testing.assert_allclose(second.images[0].get_array().compressed(), sr.column((1, 2)))
    axes = plotting.eigenvectors(mdp, exact.maps.eigenvectors(mdp, sr, 5).vectors)
    assert [sum(ax.images[0].get_clim()) for ax in axes] == [0] * 5


def test_spectrum_and_trajectories():
    assert plotting.spectrum([1, 0.5j]).collections[0].get_offsets().tolist() == [[1, 0], [0, 0.5]]
    ax = plotting.trajectories(MDP.from_layout(LAYOUT), [[(0, 0), (1, 0), (2, 0), (2, 1)]])
    assert ax.lines[0].get_xydata().tolist() == [[0, 0], [0, 1], [0, 2], [1, 2]]


@pytest.mark.parametrize(
    ("draw", "cause"),
    [
        (lambda: plotting.values(CHAIN, [1, 2]), "shape"),
        (lambda: plotting.values(CHAIN, [1, 2, -1], log=True), "negative"),
        (lambda: plotting.values(CHAIN, [1, 2, 3], vmin=2, vmax=1), "vmin"),
        (lambda: plotting.matrix(CHAIN, np.eye(2)), "shape"),
        (lambda: plotting.maze(CHAIN), "not a maze"),
        (lambda: plotting.graph(MDP(np.eye(61))), "limit is 60"),
        (lambda: plotting.trajectories(CHAIN, [0, 1]), "list of lists"),
        (lambda: plotting.fields(CHAIN, np.eye(2), [0]), "shape"),
    ],
)
def test_bad_input_opens_no_figure(draw, cause):
    with pytest.raises(ValueError, match=cause):
        draw()
    assert not plt.get_fignums()


def test_clicks_move_the_reward_and_toggle_walls():
    explorer = plotting.Explorer(MDP.from_layout(LAYOUT), 0.9, log=False)

    def assert_shows(layout, reward):
        mdp = MDP.from_layout(layout, {reward: 1})
        shown = explorer.ax.images[0].get_array().filled(np.nan)
        np.testing.assert_allclose(shown, mdp.grid.image(exact.values(mdp, 0.9)))

    assert_shows(["...#.", ".#...", "...#."], (2, 4))
    before = explorer.successor
    click(explorer, 0.3, 1.8, 1)
    assert explorer.successor is before
    click(explorer, 1, 3, 3)
    assert_shows(["...#.", ".#.#.", "...#."], (0, 2))
    click(explorer, 0, 3, 3)
    for refused, cause in [((0, 2, 3), "holds the reward"), ((1, 1, 1), "is a wall")]:
        click(explorer, *refused)
        assert cause in explorer.ax.get_title()
    click(explorer, -1, -1, 1)
    assert_shows([".....", ".#.#.", "...#."], (0, 2))


def test_clicks_find_hexagons():
    explorer = plotting.Explorer(MDP.from_layout(LAYOUT, neighbours=6))
    click(explorer, 1, 2.9, 1)
    assert explorer.mdp.rewards[explorer.mdp.index((1, 2))] == 1
