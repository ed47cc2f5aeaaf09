import gymnasium as gym
import numpy as np
import pytest
from quantecon.markov import DiscreteDP
from scipy import sparse

from sr_envs import MDP, exact


def assert_optimal(mdp, gamma, rtol=1e-9):
    """The policy really earns V, and no single change of action earns more."""
    V, Q, policy = exact.optimal(mdp, gamma)
    atol = 1e-11 * np.abs(V).max()
    np.testing.assert_allclose(exact.values(mdp, gamma, policy), V, rtol, atol)
    ahead = mdp.expected_rewards + gamma * (mdp.transition_matrix @ V).reshape(Q.shape)
    np.testing.assert_allclose(np.where(mdp.action_mask, ahead, -np.inf), Q, rtol, atol)
    np.testing.assert_allclose(Q.max(axis=1), V, rtol, atol)
    return V


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("n_states", "branching"), [(7, 1), (30, 3), (300, 1), (300, 2), (300, 6)])
def test_agrees_with_quantecon(random_world, seed, n_states, branching):
    mdp, gamma = random_world(seed, n_states, 3, branching), (0.5, 0.9, 0.99, 0.9999)[seed]
    theirs = DiscreteDP(mdp.expected_rewards.copy(), mdp.P.copy(), gamma).solve("pi")
    np.testing.assert_allclose(assert_optimal(mdp, gamma), theirs.v, 1e-8, 1e-10)


@pytest.mark.parametrize(
    ("name", "published", "undiscounted"),
    [
        ("FrozenLake-v1", 0.542026, 14 / 17),
        ("FrozenLake8x8-v1", 0.414640, 1.0),
        ("CliffWalking-v1", -12.247898, -13.0),
        ("Taxi-v4", 6.327464, 7.93),
    ],
)
def test_toy_text(name, published, undiscounted):
    if name not in gym.registry:
        pytest.skip(f"this Gymnasium has no {name}")
    mdp = MDP.from_env(gym.make(name))
    assert assert_optimal(mdp, 0.99) @ mdp.start == pytest.approx(published, abs=1e-6)
    assert assert_optimal(mdp, 1) @ mdp.start == pytest.approx(undiscounted)


@pytest.mark.parametrize("side", [6, 20])
@pytest.mark.parametrize("gamma", [0, 0.9, 0.999999, 1])
@pytest.mark.parametrize(
    "options",
    [{}, {"slip": 0.3}, {"step_cost": 1}, {"slip": 0.6, "step_cost": 0.1, "mask_walls": True}],
)
def test_ties_in_an_open_grid(field, side, gamma, options):
    assert_optimal(field(side, **options), gamma, rtol=1e-7)


def test_rewards_of_both_signs_everywhere(field):
    mdp = field(25, 0.2, goal=".", slip=0.2)
    assert_optimal(mdp.with_rewards(np.random.default_rng(0).normal(size=mdp.n_states)), 0.99)


def test_large_tangled_world_with_endings(random_world):
    assert_optimal(random_world(0, 3000, 2, terminal=[0, 1]), 0.99)


def test_masked_actions_are_never_chosen():
    mdp = MDP.from_layout("S.G", step_cost=1, mask_walls=True)
    V, Q, policy = exact.optimal(mdp, 1)
    assert V.tolist() == [-1, 0, 0]
    assert policy[:2].tolist() == [1, 1]
    assert np.array_equal(np.isneginf(Q), ~mdp.action_mask)


def test_tiny_values_keep_their_digits():
    V, _, policy = exact.optimal(MDP.from_layout("." * 3000 + "G"), 0.9)
    np.testing.assert_allclose(V[:-1], 0.9 ** np.arange(3000)[::-1], rtol=1e-10)
    assert (policy[:-1] == 1).all()


@pytest.mark.parametrize(("gamma", "step_cost"), [(0.99, 1), (0.5, 0)])
def test_a_short_gamma_is_named_and_the_policy_still_leads_home(gamma, step_cost):
    mdp = MDP.from_layout("." * 3632 + "G", step_cost=step_cost)
    with pytest.warns(RuntimeWarning, match="too short for a reward 3,63"):
        V, _, policy = exact.optimal(mdp, gamma)
    assert V[[0, -2, -1]] == pytest.approx([-step_cost / (1 - gamma), 1 - step_cost, 0])
    assert (policy[:-1] == 1).all()


@pytest.mark.parametrize(
    ("mdp", "cause"),
    [
        (MDP.from_layout(".#.G"), r"every policy it never ends from state \(0, 0\)"),
        (MDP.from_layout("..G", {(0, 0): 1}), "the best policy it never ends"),
        (MDP.from_layout("." * 200 + "G", {(0, 0): 1}), "the best policy it never ends"),
        (MDP.from_layout("..G", {(0, 2): -1}), "the best policy it never ends"),
    ],
)
def test_endless_loops_are_refused_without_discounting(mdp, cause):
    with pytest.raises(ValueError, match=cause):
        exact.optimal(mdp, 1)


def test_a_slowly_mixing_ring():
    size = 400
    forward = sparse.eye_array(size, k=1) + sparse.eye_array(size, k=1 - size)
    P = np.stack([forward.toarray(), forward.T.toarray()], axis=1)
    V = assert_optimal(MDP(P, {0: 1}), 0.999)
    away = np.minimum(np.arange(size), size - np.arange(size))
    np.testing.assert_allclose(V, 0.999**away / (1 - 0.999**2))
