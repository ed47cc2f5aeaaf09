import copy
import pickle

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from sr_envs import MDP, Bernoulli, Normal, exact, make_mdp

LINE = [[0, 1, 0], [0, 0, 1], [0, 0, 1]]


@pytest.mark.parametrize(
    "row",
    [
        [0.33] * 3,
        [0.1667] * 6,
        [1 / 9] * 9,
        np.full(7, 1 / 7, np.float32),
        [0.5, 0.499991],
        [0.333, 0.633, 0.0333],
    ],
)
def test_rounded_rows_are_renormalised(row):
    assert_allclose(MDP([row] * len(row)).P.sum(axis=1), 1, atol=1e-12)


@pytest.mark.parametrize(
    ("P", "cause"),
    [
        ([[0.1, 0.9, 0], [0.45, 0.9, 0.45], [0.475, 0.475, 0.05]], "row 1 of P sums to 1.8"),
        ([[0.7, 0.2, 0.2]] * 3, "sums to 1.1"),
        ([[0.501, 0.489]] * 2, "sums to 0.99"),
        ([[0.9, 0.5], [0.1, 0.5]], "columns sum to 1"),
        ([[50, 50], [10, 90]], "percentages"),
        ([[1, 3], [2, 6]], "counts"),
        ([[0, 1], [0, 0]], "terminal="),
        ([[np.nan, 1], [0, 1]], "NaN"),
        ([[-0.5, 1.5], [0, 1]], "negative"),
        ([[1, 0, 0], [0, 1, 0]], "square"),
        ([[1], [0, 1]], "rectangular"),
        (np.full((2, 3, 3), 1 / 3), "axes="),
        (np.zeros((0, 0)), "empty"),
        ("P", "numbers"),
    ],
)
def test_bad_tables_name_their_cause(P, cause):
    with pytest.raises(ValueError, match=cause):
        MDP(P)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"rewards": [1, 2]}, "shape"),
        ({"rewards": [0, np.inf, 0]}, "NaN or infinity"),
        ({"rewards": {"cc": 1}, "labels": ["a", "b", "c"]}, "did you mean 'c'"),
        ({"rewards": {-1: 1}}, "out of range"),
        ({"rewards": {0: 1, (1, 0): 1}}, "mixes"),
        ({"rewards": Bernoulli([0, 0, 2])}, "between 0 and 1"),
        ({"rewards": Normal(0, -1)}, "negative"),
        ({"labels": ["a", "a", "b"]}, "duplicate"),
        ({"labels": ["a"]}, "3 states but 1 labels"),
        ({"start": [0.5, 0.2, 0.1]}, "sum to 0.8"),
        ({"terminal": [3]}, "out of range"),
        ({"reward_on": "arival"}, "did you mean 'arrival'"),
        ({"action_mask": [[1], [0], [1]]}, "allows no action in state 1"),
    ],
)
def test_bad_options_name_their_cause(options, cause):
    with pytest.raises(ValueError, match=cause):
        MDP(LINE, **options)


def test_the_model_is_immutable_and_owns_its_arrays():
    P, rewards = np.array(LINE, float), np.array([0.0, 0, 1])
    mdp = MDP(P, rewards)
    P[:], rewards[:] = 0, 7
    assert_array_equal(mdp.P, LINE)
    assert_array_equal(mdp.rewards, [0, 0, 1])
    assert copy.deepcopy(mdp) is mdp
    with pytest.raises(AttributeError, match="immutable"):
        mdp.reward_on = "arrival"
    for each in (mdp, pickle.loads(pickle.dumps(mdp, protocol=4))):
        for array in (each.rewards, each.terminal, each.start, each.transitions.probability):
            with pytest.raises(ValueError, match="read-only"):
                array[0] = 1


def test_a_crosstab_is_aligned_by_label():
    table = pd.DataFrame([[0.2, 0.8], [1, 0], [0, 1]], index=list("bac"), columns=list("ab"))
    mdp = MDP(table, pd.Series({"c": 3.0}))
    assert mdp.labels == ("b", "a", "c")
    assert_array_equal(mdp.P, [[0.8, 0.2, 0], [0, 1, 0], [1, 0, 0]])
    assert_array_equal(mdp.rewards, [0, 0, 3])


def test_a_large_sparse_ring_needs_no_dense_table():
    n = 100_000
    env = gym.make("SRChain-v0", P=sparse.eye_array(n, k=1) + sparse.eye_array(n, k=1 - n))
    env.reset(options={"state": n - 1})
    assert env.step(0)[0] == 0
    with pytest.raises(MemoryError, match=r"80\.0 GB"):
        _ = env.unwrapped.mdp.P


@pytest.mark.parametrize(
    ("reward_on", "expected"), [("departure", [1, 2, 4]), ("arrival", [2, 4, 0])]
)
def test_a_terminal_has_a_zero_row_whatever_was_given(reward_on, expected):
    mdp = MDP([*LINE[:2], [9, np.nan, 0]], [1, 2, 4], terminal=2, reward_on=reward_on)
    assert not mdp.P[2].any()
    assert_array_equal(mdp.expected_rewards[:, 0], expected)
    assert_array_equal(mdp.start, [0.5, 0.5, 0])


def test_every_form_of_rewards():
    P = np.full((2, 2, 2), 0.5)
    per_outcome = np.arange(8.0).reshape(2, 2, 2)
    cases = [
        ({1: 3}, [[0, 0], [3, 3]]),
        ([[1, 2], [3, 4]], [[1, 2], [3, 4]]),
        ({(0, 1): 2}, [[0, 2], [0, 0]]),
        (per_outcome, [[0.5, 2.5], [4.5, 6.5]]),
        (sparse.csr_array(per_outcome.reshape(4, 2)), [[0.5, 2.5], [4.5, 6.5]]),
        ({(1, 0, 1): 4}, [[0, 0], [2, 0]]),
        (Bernoulli([0.25, 0.5], amount=4), [[1, 1], [2, 2]]),
        ({0: Normal(3, 2), 1: Bernoulli(0.5)}, [[3, 3], [0.5, 0.5]]),
    ]
    for rewards, expected in cases:
        assert_allclose(MDP(P, rewards).expected_rewards, expected)


def test_changed_copies():
    maze = MDP.from_layout("S.D\n..G", step_cost=0.25)
    assert maze.with_rewards({(0, 1): 2}).terminal.tolist() == maze.terminal.tolist()
    assert maze.with_rewards({(0, 1): 2}).expected_rewards[0].tolist() == [
        -0.25,
        1.75,
        -0.25,
        -0.25,
    ]
    moved = maze.with_goal((1, 0))
    assert moved.terminal.nonzero()[0].tolist() == [3] and moved.P[5, 3, 4] == 1
    assert maze.P[1, 1, 1] == 1 and maze.without_walls([(0, 2)]).P[1, 1, 2] == 1
    rewired = maze.with_transitions({((0, 0), "up"): (1, 1)}).with_walls([(0, 1)])
    assert rewired.n_states == 6 and rewired.P[0, 0, 4] == 1 and rewired.P[0, 1, 0] == 1
    with pytest.raises(ValueError, match="every start is walled off"):
        maze.with_walls([(0, 0)])


@pytest.mark.parametrize("layout", [".", ".....", "..\n" * 5])
@pytest.mark.parametrize("neighbours", [4, 6, 8])
def test_small_slippery_grids_are_distributions(layout, neighbours):
    assert_allclose(MDP.from_layout(layout, slip=0.3, neighbours=neighbours).P.sum(axis=2), 1)


def test_slip_is_split_between_the_side_moves():
    assert_allclose(
        MDP.from_layout(["..."] * 3, slip=0.2).P[4, 0], [0, 0.8, 0, 0.1, 0, 0.1, 0, 0, 0]
    )


def lands(mdp, cell):
    return [tuple(mdp.grid.cells[s].tolist()) for s in mdp.P[mdp.index(cell)].argmax(axis=1)]


def test_special_cells_and_neighbourhoods():
    hexagons = MDP.from_layout(["...."] * 4, neighbours=6)
    assert lands(hexagons, (1, 1)) == [(0, 2), (1, 2), (2, 2), (2, 1), (1, 0), (0, 1)]
    assert lands(hexagons, (2, 1)) == [(1, 1), (2, 2), (3, 1), (3, 0), (2, 0), (1, 0)]
    assert lands(MDP.from_layout([".#", ".."], neighbours=8), (0, 0))[3] == (0, 0)
    one_way = MDP.from_layout(".>.")
    assert [lands(one_way, (0, c))[3] for c in (1, 2)] == [(0, 1), (0, 2)]
    assert [lands(one_way, (0, c))[1] for c in (0, 1)] == [(0, 1), (0, 2)]
    assert lands(MDP.from_layout(".1#1."), (0, 0))[1] == (0, 3)
    assert MDP.from_layout("..", mask_walls=True).action_mask.tolist()[0] == [0, 1, 0, 0]


@pytest.mark.parametrize(
    ("layout", "options", "cause"),
    [
        ("...\n..", {}, "ragged: row 1"),
        (".x.", {}, "'x' at row 0, column 1"),
        ("###", {}, "no open cell"),
        ("", {}, "empty"),
        (".1.", {}, "two ends"),
        (".#.", {"rewards": {(0, 1): 1}}, r"\(0, 1\) is a wall"),
        (".#.", {"rewards": {(4, 0): 1}}, "off the 1x3 grid"),
        ("..", {"slip": 1.5}, "slip"),
    ],
)
def test_bad_mazes_name_their_cause(layout, options, cause):
    with pytest.raises(ValueError, match=cause):
        MDP.from_layout(layout, **options)


@pytest.mark.parametrize(
    ("name", "best"),
    [
        ("FrozenLake-v1", 0.542026),
        ("FrozenLake8x8-v1", 0.414640),
        ("CliffWalking", -12.247898),
        ("Taxi", 6.327464),
    ],
)
@pytest.mark.filterwarnings("ignore:.*latest versioned")
def test_toy_text_tables(name, best):
    env = gym.make(name)
    mdp = MDP.from_env(env)
    assert mdp.n_states == env.observation_space.n
    assert mdp.start @ exact.optimal(mdp, 0.99).V == pytest.approx(best, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "n_states", "shortest"),
    [
        ("SRFourRooms-v0", 104, 20),
        ("SRDynaMaze-v0", 47, 14),
        ("SRCliff-v0", 48, 13),
        ("SRWindy-v0", 70, 15),
        ("SRBlockingMaze-v0", 47, 10),
        ("SRShortcutMaze-v0", 47, 16),
        ("SRLatentMaze-v0", 57, 19),
        ("SRDetourMaze-v0", 36, 9),
    ],
)
def test_published_mazes(name, n_states, shortest):
    mdp = make_mdp(name, rewards={}, step_cost=1, reward_on="arrival")
    assert mdp.n_states == n_states
    assert -mdp.start @ exact.optimal(mdp, 1).V == pytest.approx(shortest)


def test_published_chains():
    assert_allclose(exact.values(make_mdp("SRRandomWalk-v0"), 1)[1:6], np.arange(1, 6) / 6)
    river = [6137.931, 7214.762, 8839.453, 10931.797, 13547.105, 16795.559]
    assert_allclose(exact.optimal(make_mdp("SRRiverSwim-v0"), 0.95).V, river, atol=1e-3)
    eigenvalues = np.linalg.eigvalsh(make_mdp("SRCommunity-v0").P)
    assert_allclose(np.unique(eigenvalues.round(4)), [-0.5511, -0.25, 0.1589, 0.8922, 1])
    assert make_mdp("SRCliff-v0").expected_rewards[36].tolist() == [-1, -100, -1, -1]


@pytest.mark.parametrize("size", [3, 8, (5, 30)])
def test_random_mazes_are_connected(size):
    mdp = make_mdp("SRRandomMaze-v0", size=size, seed=3)
    assert (exact.values(mdp, 1)[~mdp.terminal] > 0.999).all()
