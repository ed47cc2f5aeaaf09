import numpy as np
import pytest
from quantecon import MarkovChain
from scipy import sparse

from sr_envs import MDP, exact


def tangled(seed):
    """A shuffled chain of up to three closed, often periodic classes, and states that feed them."""
    rng = np.random.default_rng(seed)
    blocks = []
    for period in rng.integers(1, 5, size=rng.integers(1, 4)):
        shift = np.kron(np.roll(np.eye(period), 1, axis=1), np.ones((rng.integers(1, 3),) * 2))
        blocks.append(shift * rng.uniform(0.2, 1, shift.shape))
    closed = sparse.block_diag(blocks).toarray()
    size = len(closed) + rng.integers(4)
    P = rng.uniform(0.2, 1, (size, size)) * (rng.random((size, size)) < 0.4)
    P[:, 0] += 0.2
    P[: len(closed)] = np.pad(closed, ((0, 0), (0, size - len(closed))))
    order = rng.permutation(size)
    return (P / P.sum(axis=1, keepdims=True))[order][:, order]


@pytest.fixture(params=range(25))
def P(request):
    return tangled(request.param)


def birth_death(size, up):
    P = sparse.diags_array([1 - up, up], offsets=[-1, 1], shape=(size, size)).tolil()
    P[0, 0], P[-1, -1] = 1 - up, up
    return MDP(P)


def test_classes_periods_and_stationary_distributions_agree_with_quantecon(P):
    ours, theirs = exact.structure(MDP(P)), MarkovChain(P)
    assert sorted(map(list, theirs.communication_classes)) == list(map(list, ours.classes))
    order = np.argsort([states[0] for states in theirs.recurrent_classes])
    recurrent = [theirs.recurrent_classes[k].tolist() for k in order]
    assert recurrent == list(map(list, ours.recurrent_classes))
    assert ours.periods[ours.recurrent].tolist() == [
        MarkovChain(P[states][:, states]).period for states in recurrent
    ]
    assert ours.converges == theirs.is_aperiodic
    found = exact.stationary_distributions(MDP(P))
    np.testing.assert_allclose(found, theirs.stationary_distributions[order])


def test_property_1_distributions_stay_distributions(P):
    for steps in (0, 1, 5, 1000):
        found = exact.distribution(MDP(P), steps, 0)
        np.testing.assert_allclose(found, np.linalg.matrix_power(P, steps)[0], atol=1e-12)
    assert exact.distribution(MDP(P), 10**18).sum() == pytest.approx(1)


def test_property_2_eigenvalues_lie_in_the_unit_disc(P):
    eigenvalues, chain = exact.spectrum(MDP(P)), exact.structure(MDP(P))
    np.testing.assert_allclose(np.poly(eigenvalues), np.poly(P), atol=1e-9)
    assert eigenvalues[0] == pytest.approx(1)
    assert np.abs(eigenvalues).max() < 1 + 1e-12
    assert np.isclose(np.abs(eigenvalues), 1).sum() == chain.periods[chain.recurrent].sum()


def test_property_3_the_gap_sets_the_rate_of_convergence():
    mdp = MDP([[0.9, 0.1], [0.3, 0.7]], start=0)
    converges, limit, _ = exact.limit(mdp)
    assert converges
    assert limit == pytest.approx([0.75, 0.25])
    assert exact.spectral_gap(mdp) == pytest.approx(0.4)
    assert exact.distribution(mdp, 10)[0] - limit[0] == pytest.approx(0.25 * 0.6**10)


def test_property_4_a_cycle_has_roots_of_unity_and_no_limit(ring):
    mdp = ring(6)
    np.testing.assert_allclose(np.poly(exact.spectrum(mdp)), [1, 0, 0, 0, 0, 0, -1], atol=1e-12)
    assert exact.spectral_gap(mdp) == 0
    assert [exact.limit(mdp, start).period for start in (0, [0, 3], [0, 2, 4], None)] == [
        6,
        3,
        2,
        1,
    ]
    assert not exact.limit(mdp, 0).converges


def test_limits_match_power_iteration(P):
    far = [np.linalg.matrix_power(P, 1200 + t) for t in range(13)]
    for start in range(len(P)):
        found = exact.limit(MDP(P), start)
        rows = np.array(far)[:, start]
        period = next(t for t in range(1, 13) if np.abs(rows[t] - rows[0]).max() < 1e-10)
        assert (found.converges, found.period) == (period == 1, period)
        np.testing.assert_allclose(found.distribution, rows[:12].mean(axis=0), atol=1e-10)
    reached = exact.absorption_probabilities(MDP(P)) @ exact.stationary_distributions(MDP(P))
    np.testing.assert_allclose(reached, np.mean(far[:12], axis=0), atol=1e-10)


def test_a_periodic_class_entered_evenly_in_time_converges():
    mdp = MDP([[0, 0.5, 0.5, 0], [0, 0, 1, 0], [0, 0, 0, 1], [0, 0, 1, 0]])
    assert exact.limit(mdp, 0).converges
    assert not exact.limit(mdp, 1).converges


def test_property_5_the_krylov_subspace_is_invariant(P):
    basis = exact.krylov_subspace(MDP(P), 0)
    powers = np.array([np.linalg.matrix_power(P, t)[0] for t in range(len(P))])
    np.testing.assert_allclose(basis @ basis.T, np.eye(len(basis)), atol=1e-12)
    for rows in (powers, basis @ P):
        np.testing.assert_allclose(rows @ basis.T @ basis, rows, atol=1e-9)


def test_the_krylov_subspace_is_the_least_one(field, ring):
    waves = np.cos(np.pi * np.arange(0, 11, 2) / 11)
    excited = np.unique((waves[:, None] + waves).round(9))
    assert len(exact.krylov_subspace(field(11, goal="."), (5, 5))) == len(excited) == 21
    assert [len(exact.krylov_subspace(ring(6), start)) for start in (0, [0, 3], None)] == [6, 3, 1]


def test_property_6_a_distribution_splits_into_cyclic_subspaces(P):
    parts = exact.cyclic_components(MDP(P), 0)
    np.testing.assert_allclose(sum(p.vector for p in parts), np.eye(len(P))[0], atol=1e-9)
    np.testing.assert_allclose(parts[0].vector, exact.limit(MDP(P), 0).distribution, atol=1e-9)
    together = np.vstack([part.basis for part in parts])
    assert np.linalg.matrix_rank(together) == len(together)
    for _, vector, basis in parts:
        rows = np.vstack([vector, basis @ P])
        np.testing.assert_allclose(rows @ basis.T @ basis, rows, atol=1e-8)


@pytest.mark.parametrize("size", [3, 12])
def test_the_split_needs_no_eigendecomposition(size):
    P = np.eye(size, k=1)
    P[-1, -1] = 1
    lasting, passing = exact.cyclic_components(MDP(P), 0)
    assert (lasting.eigenvalue, passing.eigenvalue) == pytest.approx((1, 0), abs=1e-9)
    np.testing.assert_allclose(lasting.vector, P[-1], atol=1e-9)
    assert len(passing.basis) == size - 1


def test_the_notes_chain(notes):
    for mdp in (notes, notes.with_terminals(["s3"])):
        chain = exact.structure(mdp)
        assert (chain.transient.tolist(), chain.absorbing.tolist()) == ([0, 1], [2])
        assert chain.periods.tolist() == [0, 0, 1]
        assert exact.spectrum(mdp).tolist() == [1, 0, 0]
        assert exact.hitting_times(mdp).tolist() == [2, 1, 0]
        assert exact.hitting_times(mdp, "s2").tolist() == [1, 0, np.inf]


def test_a_stationary_distribution_worked_by_hand():
    mdp = MDP([[0.5, 0, 0.5], [0.25, 0.75, 0], [0.25, 0.75, 0]])
    np.testing.assert_allclose(exact.stationary_distributions(mdp), [[1 / 3, 1 / 2, 1 / 6]])


@pytest.mark.parametrize("size", [400, 2000])
def test_stationary_distributions_with_very_rare_states(size):
    found = exact.stationary_distributions(birth_death(size, 0.9))[0, ::-1]
    np.testing.assert_allclose(found[:200], 8 / 9 * 9.0 ** -np.arange(200), rtol=1e-9)


def test_gamblers_ruin():
    mdp, money = birth_death(11, 0.5).with_terminals([0, 10]), np.arange(11)
    np.testing.assert_allclose(exact.absorption_probabilities(mdp)[:, 1], money / 10)
    np.testing.assert_allclose(exact.hitting_times(mdp), money * (10 - money))
    assert np.isinf(exact.hitting_times(mdp, 10)[:10]).all()


def test_an_outcome_that_ends_the_episode_leaves_the_chain():
    mdp = MDP.from_outcomes([0, 0, 1], 0, [0, 1, 1], [0.25, 0.75, 1], ends=[1, 0, 0], start=0)
    assert exact.absorption_probabilities(mdp).tolist() == [[0.75], [1]]
    assert exact.distribution(mdp, 10**6).tolist() == exact.limit(mdp).distribution.tolist()
    assert exact.hitting_times(mdp).tolist() == [1, 0]
    assert exact.hitting_times(mdp, 1).tolist() == [np.inf, 0]


def test_leading_eigenvalues_of_large_worlds(field, random_world):
    waves = np.cos(np.pi * np.arange(80) / 80)
    expected = np.sort(np.abs(waves[:, None] + waves).ravel() / 2)[::-1][:6]
    np.testing.assert_allclose(np.abs(exact.spectrum(field(80, goal="."), k=6)), expected)
    bipartite = field(25, goal=".", mask_walls=True)
    expected = np.abs(exact.spectrum(bipartite)[:4])
    np.testing.assert_allclose(np.abs(exact.spectrum(bipartite, k=4)), expected)
    assert exact.spectrum(bipartite, k=2) == pytest.approx([1, -1])
    drifting = 1 - 2 * 0.09**0.5 * np.cos(np.pi / 300)
    assert exact.spectral_gap(birth_death(300, 0.9)) == pytest.approx(drifting)


def test_limits_on_size(ring):
    with pytest.raises(ValueError, match="leading few with k="):
        exact.spectrum(ring(6000))
    with pytest.raises(ValueError, match="too many"):
        exact.distribution(ring(6000), 10**12)
    assert exact.limit(ring(50_000), 0).period == 50_000
