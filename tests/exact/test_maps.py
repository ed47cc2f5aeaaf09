import networkx
import numpy as np
import pytest
from scipy.linalg import subspace_angles

from sr_envs import MDP, exact
from sr_envs.exact import maps

TWO_ROOMS = ["....#.....", "....#.....", "..........", "....#.....", "....#....."]


@pytest.fixture
def communities():
    """Schapiro's graph: three cliques of five, whose boundary nodes link to the next."""
    graph = networkx.disjoint_union_all([networkx.complete_graph(5)] * 3)
    graph.remove_edges_from([(0, 4), (5, 9), (10, 14)])
    graph.add_edges_from([(4, 5), (9, 10), (14, 0)])
    return MDP.from_graph(graph)


def test_fields_are_columns_and_maps_are_rows(notes):
    for M in (exact.successor_matrix(notes, 0.9), exact.Successor(notes, 0.9)):
        assert maps.place_field(notes, M, "s2") == pytest.approx([0.9, 1, 0])
        assert maps.successor_map(notes, M, "s2") == pytest.approx([0, 1, 9])


def test_fields_do_not_cross_barriers():
    mdp = MDP.from_layout(TWO_ROOMS)
    field = mdp.grid.image(maps.place_field(mdp, exact.Successor(mdp, 0.9), (0, 3)))
    assert field[0, 1] > 20 * field[0, 5]


@pytest.mark.parametrize("p", [0.9, 0.5, 0.2])
def test_fields_skew_against_travel(ring, p):
    mdp = ring(600, p)
    skew = maps.field_skew(mdp, exact.Successor(mdp, 0.9), 3, ring=True)
    assert skew == pytest.approx(-0.9 * (2 * p - 1) / 0.1, abs=1e-9)


def test_skew_in_a_maze_is_in_rows_and_columns():
    mdp = MDP.from_layout("....")
    M = exact.successor_matrix(mdp, 0.5, [1] * 4)
    assert maps.field_skew(mdp, M, (0, 1)) == pytest.approx([0, -1 / 3])


def test_communities(communities):
    walk = np.repeat([1, 0.8922, 0.1589, -0.25, -0.5511], [1, 2, 2, 8, 2])
    np.testing.assert_allclose(np.sort(exact.spectrum(communities).real)[::-1], walk, atol=5e-5)
    M = exact.successor_matrix(communities, 0.9)
    same = np.arange(15)[:, None] // 5 == np.arange(15) // 5
    assert M[same & ~np.eye(15, dtype=bool)].mean() == pytest.approx(1.1484, abs=5e-5)
    assert M[~same].mean() == pytest.approx(0.3383, abs=5e-5)
    found = maps.eigenvectors(communities, M, 15).values
    np.testing.assert_allclose(found, 1 / (1 - 0.9 * walk), rtol=5e-4)
    assert set(maps.bottlenecks(communities, M, 2)) == {0, 4, 5, 9, 10, 14}


def test_the_door_is_the_bottleneck():
    mdp = MDP.from_layout(TWO_ROOMS)
    found = mdp.grid.cells[maps.bottlenecks(mdp, exact.Successor(mdp, 0.95))]
    assert found.tolist() == [[2, 4], [2, 5]]


def test_signs_survive_noise_and_the_choice_of_solver(field):
    mdp = field(26, 0.1, goal=".", mask_walls=True)
    M = exact.successor_matrix(mdp, 0.99)
    values, vectors = maps.eigenvectors(mdp, exact.Successor(mdp, 0.99), 5)
    np.testing.assert_allclose(M @ vectors, vectors * values, atol=1e-8)
    np.testing.assert_allclose(maps.eigenvectors(mdp, M, 5).vectors, vectors, atol=1e-7)
    np.testing.assert_allclose(maps.eigenvectors(mdp, M, 100).vectors[:, :5], vectors, atol=1e-7)
    noisy = M * np.random.default_rng(0).normal(1, 0.01, M.shape)
    assert np.vecdot(maps.eigenvectors(mdp, noisy, 5).vectors, vectors, axis=0).min() > 0.99


def test_a_square_gives_products_of_cosines(field):
    mdp = field(40, goal=".")
    vectors = maps.eigenvectors(mdp, exact.Successor(mdp, 0.9), 3).vectors
    waves = np.cos(np.pi * (mdp.grid.cells + 0.5) / 40)
    assert subspace_angles(vectors[:, 1:], waves).max() < 1e-6


def test_a_complex_pair_becomes_a_cosine_and_a_sine(ring):
    mdp, angles = ring(20, 0.9), 2 * np.pi * np.arange(20) / 20
    vectors = maps.eigenvectors(mdp, exact.successor_matrix(mdp, 0.9), 3).vectors
    np.testing.assert_allclose(
        vectors[:, 1:] * 10**0.5, np.c_[np.cos(angles), np.sin(angles)], atol=1e-9
    )


def test_distance(notes):
    M = exact.successor_matrix(notes, 0.9)
    assert maps.distance(notes, 0.97 * M, 0.9) == pytest.approx(0.03)
    M[0] = 0
    assert maps.distance(notes, M, 0.9, states=["s2", "s3"]) == pytest.approx(0)


def test_bad_input(notes):
    with pytest.raises(ValueError, match="shape"):
        maps.place_field(notes, np.eye(4), 0)
    with pytest.raises(ValueError, match="NaN"):
        maps.eigenvectors(notes, np.full((3, 3), np.nan))
    with pytest.raises(ValueError, match="never visited"):
        maps.field_skew(notes, np.zeros((3, 3)), 0)
